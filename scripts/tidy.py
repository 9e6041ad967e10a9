"""Runs clang-tidy on every C++ file, skipping those that passed and have not changed.

Usage: tidy.py CLANG_TIDY BUILD, where BUILD holds a compile_commands.json.

Much of clang-tidy's time goes to parsing headers, so files with the same flags are joined and
checked as one. If that fails, they are checked in halves, down to the file at fault.
"""

import functools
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

ROOT = Path(__file__).resolve().parent.parent
FILES_AT_ONCE = 20
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
PRIVATE_PART = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED_NAME = re.compile(
    r"^(?:(?:struct|class|enum(?: class)?|using(?= \w+ =)) (\w+)"
    r"|(?!template|namespace|using)[\w\[][^=({\n]*?[ &*](k?[A-Z]\w*)(?:[({;]| =))",
    re.MULTILINE,
)


@dataclass
class Source:
    file: Path
    options: tuple[str, ...]  # What follows the file's name in clang-tidy's command.
    stamp: Path  # It exists once the file has passed with this content and these options.


@functools.cache
def with_headers(file: Path) -> frozenset[Path]:
    """The file, and the project's headers that it includes directly or through others."""
    names = INCLUDE.findall(file.read_text())
    candidates = (folder / name for name in names for folder in (file.parent, ROOT / "src"))
    return frozenset([file]).union(*(with_headers(path) for path in candidates if path.exists()))


def list_sources(tidy: str, build: Path) -> list[Source]:
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        if file.is_relative_to(build):
            continue
        # A joined file lies in the build folder, so its sources' settings and folder are named.
        settings = [path for folder in file.parents if (path := folder / ".clang-tidy").exists()]
        options = [f"--config-file={settings[0]}", "--", *words[1 : words.index("-o")]]
        options += [f"-iquote{file.parent}"] if file.is_relative_to(ROOT / "tests") else []
        digest = hashlib.sha256(f"{tidy} {file} {options}".encode())
        for path in [*settings, *sorted(with_headers(file))]:
            digest.update(path.read_bytes())
        sources.append(Source(file, tuple(options), build / "tidy" / digest.hexdigest()))
    return sources


def with_unique_names(text: str, number: int) -> str:
    """Adds the number to the names in a file's anonymous namespace, which others may also use."""
    parts = PRIVATE_PART.findall(text)
    names = {kind or other for part in parts for kind, other in DECLARED_NAME.findall(part)}
    for name in names:
        if not re.search(rf"(\.|->|::){name}\b", text):
            text = re.sub(rf"\b{name}\b", f"{name}{number}_", text)
    return text


def count_failures(tidy: str, batch: list[Source]) -> int:
    file = batch[0].file
    if len(batch) > 1:
        file = batch[0].stamp.with_suffix(".cc")
        texts = (with_unique_names(each.file.read_text(), i) for i, each in enumerate(batch))
        file.write_text("".join(texts))
    command: list[str | Path] = [tidy, "--quiet", file, *batch[0].options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        for source in batch:
            source.stamp.touch()
        return 0
    if len(batch) == 1:
        print(done.stdout or done.stderr, flush=True)
        return 1
    half = len(batch) // 2
    return count_failures(tidy, batch[:half]) + count_failures(tidy, batch[half:])


def main() -> int:
    tidy, build = sys.argv[1], Path(sys.argv[2]).resolve()
    (build / "tidy").mkdir(exist_ok=True)
    sources = list_sources(tidy, build)
    alike: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        if not source.stamp.exists():
            alike.setdefault(source.options, []).append(source)
    batches = [
        group[first : first + FILES_AT_ONCE]
        for group in alike.values()
        for first in range(0, len(group), FILES_AT_ONCE)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = sum(pool.map(lambda batch: count_failures(tidy, batch), batches))
    print(f"clang-tidy: {failures} of {len(sources)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
