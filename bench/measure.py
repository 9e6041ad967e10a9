"""Runs the program, and times whole commands side by side."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parent.parent
WORK = Path(os.environ.get("WORK", ROOT / "build" / "bench")).absolute()
SAMPLES = ROOT.parent / "shared" / "samples"
PROGRAM = Path(os.environ.get("PROGRAM", Path(sys.executable).parent / "stepscope")).absolute()
RELEASE = "1744e80"  # The build that today's is compared with.


def await_cache_task() -> None:
    """One command's background work must not slow the next."""
    processes = psutil.process_iter(["cmdline"])
    tasks = [each for each in processes if (each.info["cmdline"] or [])[1:] == ["cache-task"]]
    psutil.wait_procs(tasks, timeout=60)


@dataclass
class Contender:
    name: str
    command: Sequence[str | Path]
    runs: int
    before_each: Callable[[], None] = lambda: None
    cache: Path | None = None  # Without it, each run has an empty one.
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0
    output: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run_once(self) -> None:
        """GNU time reports the memory: a child of this process would inherit our own peak."""
        self.before_each()
        with tempfile.TemporaryDirectory() as scratch:
            usage = Path(scratch) / "usage"
            started = time.perf_counter()
            run = subprocess.run(
                ["/usr/bin/time", "--format=%M %U %S", f"--output={usage}", *self.command],
                capture_output=True,
                text=True,
                env=os.environ | {"TMPDIR": scratch, "XDG_CACHE_HOME": str(self.cache or scratch)},
            )
            self.seconds.append(time.perf_counter() - started)
            await_cache_task()
            if run.returncode != 0:
                sys.exit(f"{self.name} failed:\n{run.stderr[-2000:]}")
            peak_kib, user, system = map(float, usage.read_text().split())
            self.peak_mib = max(self.peak_mib, peak_kib / 1024)
            self.cpu_seconds.append(user + system)
        self.output = run.stdout


def race(title: str, contenders: list[Contender], pause: float = 0, shuffled: bool = False) -> None:
    """Takes turns, so that a change in the machine's load affects all alike. During a pause, a
    virtual machine hands idle memory back to its host, and it is then slow to touch it again. So
    a command gains from following one that used much memory, and shuffling evens that out."""
    for turn in range(max(contender.runs for contender in contenders)):
        mixed = random.Random(turn).sample(contenders, len(contenders))
        for contender in mixed if shuffled else contenders:
            if turn < contender.runs:
                time.sleep(pause)
                contender.run_once()
    print(f"\n{title}\n")
    print(f"| Command | Runs | Median | Range | Times {contenders[0].name} | Peak RSS |")
    print("|---|---|---|---|---|---|")
    for c in contenders:
        print(
            f"| {c.name} | {c.runs} | {c.median:.3f} s "
            f"| {min(c.seconds):.3f} to {max(c.seconds):.3f} s "
            f"| {c.median / contenders[0].median:.2f} | {c.peak_mib:.0f} MiB |"
        )
    print()


def check(what: str, value: float, limit: float) -> bool:
    print(f"{'met' if value <= limit else 'MISSED'}: {what} {value:.3g}, at most {limit:g}")
    return value <= limit


def install_peer(requirement: str, *pins: str) -> Path:
    """Returns the bin folder of an environment that holds this package alone."""
    home = WORK / "peers" / requirement
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", requirement, *pins], check=True)
        (home / "installed").touch()
    return home / "bin"


def released_program() -> Path:
    """Builds the last release from the project's history."""
    home = WORK / "peers" / RELEASE
    program = home / ".venv" / "bin" / "stepscope"
    if not program.exists():
        home.mkdir(parents=True, exist_ok=True)
        source = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=source, cwd=home, check=True)
        subprocess.run(["make", "program"], cwd=home, check=True, stdout=subprocess.DEVNULL)
    return program


def ask(analysis: str, *arguments: str | Path) -> dict[str, list[dict[str, Any]]]:
    """Returns the tables of the program's answer, or none if it could not answer."""
    command = [PROGRAM, analysis, *arguments, "--json", "--no-cache"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode != 0:
        print(f"  {analysis} {arguments[0]}: status {answer.returncode}, {answer.stderr.strip()}")
        return defaultdict(list)
    return defaultdict(list, json.loads(answer.stdout)["tables"])
