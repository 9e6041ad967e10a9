"""Compares a run's goodput and its slow steps with what the job itself timed or planted."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from captures import TORCH
from measure import PROGRAM, ROOT, WORK, check
from whole_runs.timers import KILLED_AT, SAVE_EVERY

DOWNTIME_SECONDS = 15
CAUSES = ["compilation", "garbage-collection", "checkpoint", "data-wait", "other"]
PAUSES_OF_A_CAUSE = 6


def run_job(python: Path | str, module: str, folder: Path, *arguments: str) -> int:
    settings = {"LAUNCHED": str(time.time()), "JAX_PLATFORMS": "cpu", "HF_HUB_OFFLINE": "1"}
    settings["PYTHONPATH"] = f"{ROOT / 'python'}:{ROOT / 'bench'}"
    with (folder / "log").open("a") as log:
        command = [python, "-m", f"whole_runs.{module}", folder, *arguments]
        return subprocess.run(command, env=os.environ | settings, stdout=log, stderr=log).returncode


def account_of(folder: Path) -> Any:
    command: list[str | Path] = [PROGRAM, "runs", "goodput", folder / "job", "--json"]
    return json.loads(subprocess.check_output(command))["tables"]


def new_folder(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name


def timed_classes(python: Path | str, module: str, folder: Path) -> dict[str, float]:
    """Runs the job until it kills itself and then to its end, and returns its own timers' sums."""
    run_job(python, module, folder)
    before_kill = len((folder / "timers.jsonl").read_text().splitlines())
    time.sleep(DOWNTIME_SECONDS)
    totals = {"downtime": time.time() - float((folder / "killed").read_text())}
    if run_job(python, module, folder):
        sys.exit(f"The job failed; see {folder / 'log'}")
    steps: dict[tuple[bool, int], float] = defaultdict(float)
    for i, line in enumerate((folder / "timers.jsonl").read_text().splitlines()):
        name, step, seconds = json.loads(line)
        if name == "productive":
            steps[i < before_kill, step] += seconds
        if name == "productive" and i < before_kill and step > KILLED_AT // SAVE_EVERY * SAVE_EVERY:
            name = "lost-steps"
        totals[name] = totals.get(name, 0) + seconds
    # What an attempt's first step takes beyond the usual is start-up, which no timer can tell.
    for attempt in (True, False):
        warming = steps[min(key for key in steps if key[0] == attempt)] - median(steps.values())
        totals["start-up"] += warming
        totals["productive"] -= warming
    return totals


def goodput() -> bool:
    worst = 0.0
    for python, module in (sys.executable, "jax_job"), (TORCH, "trainer_job"):
        folder = new_folder(module)
        timed = timed_classes(python, module, folder)
        print(f"\nGoodput of {module}\n")
        print("| Class | Its timers | Stepscope | Error |\n|---|---|---|---|")
        for row in account_of(folder)["goodput"]:
            own = timed.get(row["class"])
            error = row["seconds"] / own - 1 if own else 0
            worst = max(worst, abs(error))
            print(f"| {row['class']} | {own or 0:.2f} s | {row['seconds']:.2f} s | {error:+.1%} |")
    return check("% error of the worst class", 100 * worst, 5)


def pauses() -> bool:
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    choose, tried, right = random.Random(seed), Counter[str](), Counter[str]()
    print(f"\nOne-off pauses, named from the run alone (SEED={seed})")
    for python, framework in (sys.executable, "jax"), (TORCH, "torch"):
        causes = choose.sample(CAUSES * PAUSES_OF_A_CAUSE, len(CAUSES) * PAUSES_OF_A_CAUSE)
        plan = {
            30 + 25 * i + choose.randrange(10): (cause, choose.uniform(0.1, 0.4))
            for i, cause in enumerate(causes)
        }
        folder = new_folder(f"pauses-{framework}")
        if run_job(python, "paused_job", folder, framework, json.dumps(plan)):
            sys.exit(f"The job failed; see {folder / 'log'}")
        slow = {row["step"]: row for row in account_of(folder)["slow_steps"]}
        for step, (cause, _) in plan.items():
            row = slow.get(step, {})
            is_named = cause != "other" or "upload_report" in (row.get("name") or "")
            tried[cause] += 1
            right[cause] += row.get("cause") == cause and is_named
            if row.get("cause") != cause or not is_named:
                print(f"  {framework}, step {step}: {cause}, but the run says {row}")
    for cause in CAUSES:
        print(f"  {cause:20} {right[cause]} of {tried[cause]}")
    return check("% of pauses not named", 100 * (1 - right.total() / tried.total()), 5)
