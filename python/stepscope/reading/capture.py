"""A profile to ask questions of."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from stepscope.reading.commands import Analyses, RunCommands
from stepscope.reading.program import Error, UsageError, ask
from stepscope.reading.results import Caveat, Result, Table

Location = str | os.PathLike[str]


def _flags(keyword: str, value: object) -> list[str]:
    name = keyword.replace("_", "-")
    return [
        f"--{name}" if item is True else f"--{name}={item}"
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None and item is not False and item != ""
    ]


def _answer(command: str, arguments: Mapping[str, object], paths: Sequence[str]) -> Result:
    flags = [flag for name in arguments if name != "self" for flag in _flags(name, arguments[name])]
    words = [*command.split(), "--json", *flags, "--", *paths]
    answer, gate_failed = ask(words)
    tables = [
        Table(
            spec["name"],
            answer["tables"][spec["name"]],
            {column["name"]: column["unit"] for column in spec["columns"]},
        )
        for spec in answer["specs"]
    ]
    caveats = [Caveat(c["code"], c["message"], c["count"]) for c in answer["caveats"]]
    return Result(tables, caveats, gate_failed)


class Runs(RunCommands):
    """Has a method for each `stepscope runs` command."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    def _run(self, command: str, arguments: Mapping[str, object]) -> Result:
        return _answer(command, arguments, self._paths)


class Capture(Analyses):
    """Has a method for each analysis, whose keywords are that command's options."""

    def __init__(self, paths: Sequence[Location], cache: bool, ray: str | None) -> None:
        self.paths = [os.fspath(path) for path in paths]
        self.runs = Runs(self.paths)
        self._settings = {"no-cache": not cache, "ray": ray}

    def __repr__(self) -> str:
        return f"stepscope.open({', '.join(map(repr, self.paths))})"

    def _run(self, command: str, arguments: Mapping[str, object]) -> Result:
        options = {**self._settings, **arguments}
        paths = list(self.paths)
        after = options.pop("after", None)
        if isinstance(after, Capture):
            paths += after.paths
        elif isinstance(after, str | os.PathLike):
            paths.append(os.fspath(after))
        return _answer(command, options, paths)


def _may_exist(path: Path) -> bool:
    """A path can also lead into an archive, or name one recording of a folder."""
    is_recording = path.name.startswith("@") and path.parent.is_dir()
    return path.exists() or is_recording or any(each.is_file() for each in path.parents)


def open(*paths: Location, cache: bool = True, ray: str | None = None) -> Capture:
    """A file, a capture's folder, a log directory or a run; several are one capture's hosts.

    The commands on runs are under `runs`, and take the same paths as runs or folders of runs.
    Nothing is read until an analysis is called. `ray` is the address of a cluster to read on.
    """
    if not paths:
        raise UsageError("a path is required")
    for path in paths:
        if "://" not in os.fspath(path) and not _may_exist(Path(path)):
            raise Error(f"{path}: no such file or folder; check the path")
    return Capture(paths, cache, ray)
