"""Runs clang-tidy on every compiled file, skipping those that passed and have not changed."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def dependencies(build: Path) -> dict[str, list[str]]:
    """What each object file was compiled from, as the last build recorded it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines() for block in listing.split("\n\n") if block.strip())
    return {head.split(":")[0]: [line.strip() for line in lines] for head, *lines in blocks}


def fingerprint(tidy: str, command: str, files: list[Path]) -> str:
    digest = hashlib.sha256(f"{tidy} {command}".encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main() -> int:
    tidy, build = sys.argv[1], Path(sys.argv[2])
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    inputs = dependencies(build)
    settings = [Path(".clang-tidy"), *Path("tests").rglob(".clang-tidy")]

    def check(entry: dict[str, str]) -> bool:
        output = entry["command"].split(" -o ")[1].split()[0]
        files = [*settings, *(build / name for name in inputs[output])]
        stamp = passed / fingerprint(tidy, entry["command"], files)
        if stamp.exists():
            return True
        run = subprocess.run(
            [tidy, "--quiet", "-p", build, entry["file"]], capture_output=True, text=True
        )
        if run.returncode == 0:
            stamp.touch()
        else:
            print(run.stdout or run.stderr, flush=True)
        return run.returncode == 0

    entries = json.loads((build / "compile_commands.json").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(check, entries)).count(False)
    print(f"clang-tidy: {failures} of {len(entries)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
