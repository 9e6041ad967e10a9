"""Runs clang-tidy on every compiled file, skipping those that passed and have not changed.

Most of its time goes to the standard headers, so files with the same flags are first checked as
one. Only if that fails are they checked in halves, down to the file at fault.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FILES_AT_ONCE = 16
PRIVATE_PART = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED_NAME = re.compile(
    r"^(?:(?:struct|class|enum(?: class)?|using(?= \w+ =)) (\w+)"
    r"|(?!template|namespace|using)[\w\[][^=({\n]*?[ &*](k?[A-Z]\w*)(?:[({;]| =))",
    re.MULTILINE,
)


@dataclass
class Unit:
    file: Path
    flags: tuple[str, ...]
    stamp: Path


def dependencies(build: Path) -> dict[str, list[str]]:
    """What each object file was compiled from, as the last build recorded it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines() for block in listing.split("\n\n") if block.strip())
    return {head.split(":")[0]: [line.strip() for line in lines] for head, *lines in blocks}


def list_units(tidy: str, build: Path) -> list[Unit]:
    inputs = dependencies(build)
    settings = [Path(".clang-tidy"), *Path("tests").rglob(".clang-tidy")]
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        digest = hashlib.sha256(f"{tidy} {entry['command']}".encode())
        for file in [*settings, *(build / name for name in inputs[words[output + 1]])]:
            digest.update(file.read_bytes())
        stamp = build / "tidy" / digest.hexdigest()
        units.append(Unit(Path(entry["file"]), tuple(words[1:output]), stamp))
    return units


def with_own_names(source: str, number: int) -> str:
    """Renames what is private to a file, so that it can stand beside others."""
    parts = PRIVATE_PART.findall(source)
    names = {kind or other for part in parts for kind, other in DECLARED_NAME.findall(part)}
    for name in names:
        if not re.search(rf"(\.|->|::){name}\b", source):
            source = re.sub(rf"\b{name}\b", f"{name}{number}_", source)
    return source


def count_failures(tidy: str, build: Path, units: list[Unit]) -> int:
    file = units[0].file
    if len(units) > 1:
        file = units[0].stamp.with_suffix(".cc")
        file.write_text("".join(with_own_names(u.file.read_text(), i) for i, u in enumerate(units)))
    command: list[str | Path] = [tidy, "--quiet", file, "--", *units[0].flags]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode == 0:
        for unit in units:
            unit.stamp.touch()
        return 0
    if len(units) == 1:
        print(run.stdout or run.stderr, flush=True)
        return 1
    half = len(units) // 2
    return count_failures(tidy, build, units[:half]) + count_failures(tidy, build, units[half:])


def main() -> int:
    tidy, build = sys.argv[1], Path(sys.argv[2]).resolve()
    (build / "tidy").mkdir(exist_ok=True)
    units = list_units(tidy, build)
    alike: dict[object, list[Unit]] = {}
    for unit in units:
        # A folder with settings of its own keeps them only for files that lie in it.
        apart = (unit.file.parent / ".clang-tidy").exists()
        if not unit.stamp.exists():
            alike.setdefault(unit.file if apart else unit.flags, []).append(unit)
    batches = [
        group[first : first + FILES_AT_ONCE]
        for group in alike.values()
        for first in range(0, len(group), FILES_AT_ONCE)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = sum(pool.map(lambda batch: count_failures(tidy, build, batch), batches))
    print(f"clang-tidy: {failures} of {len(units)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
