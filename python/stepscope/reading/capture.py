"""A profile to ask questions of."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from stepscope.reading.analyses import Analyses
from stepscope.reading.program import Error, UsageError, ask, declared_units
from stepscope.reading.results import Caveat, Result, Table

Location = str | os.PathLike[str]


class Capture(Analyses):
    """Has a method for each analysis, whose keywords are that command's options."""

    def __init__(self, paths: Sequence[Location], cache: bool, ray: str | None) -> None:
        self.paths = [os.fspath(path) for path in paths]
        self._settings = {"no-cache": not cache, "ray": ray}

    def __repr__(self) -> str:
        return f"stepscope.open({', '.join(map(repr, self.paths))})"

    def sql(self, query: str, *, top: int | None = None) -> Result:
        """One read-only SQLite query on the events and on every analysis."""
        return self._run("sql", {"query": query, "top": top, "ray": None})

    def _run(self, analysis: str, options: Mapping[str, object], after: object = None) -> Result:
        paths = list(self.paths)
        if isinstance(after, Capture):
            paths += after.paths
        elif isinstance(after, str | os.PathLike):
            paths.append(os.fspath(after))
        flags = [
            f"--{name}" if value is True else f"--{name}={value}"
            for name, value in {**self._settings, **options}.items()
            if value is not None and value is not False and value != ""
        ]
        answer, gate_failed = ask([analysis, "--json", *flags, "--", *paths])
        found = answer["tables"]
        units = dict(declared_units())
        if analysis == "sql":
            units["sql", "result"] = {column["name"]: column["unit"] for column in found["columns"]}
        tables = [Table(name, rows, units[analysis, name]) for name, rows in found.items()]
        caveats = [Caveat(c["code"], c["message"], c["count"]) for c in answer["caveats"]]
        return Result(tables, caveats, gate_failed)


def open(*paths: Location, cache: bool = True, ray: str | None = None) -> Capture:
    """A file, a capture's folder, a log directory or a run; several are one capture's hosts.

    Nothing is read until an analysis is called. `ray` is the address of a cluster to read on.
    """
    if not paths:
        raise UsageError("a path is required")
    for path in paths:
        if "://" not in os.fspath(path) and not Path(path).exists():
            raise Error(f"{path}: no such file or folder; check the path")
    return Capture(paths, cache, ray)
