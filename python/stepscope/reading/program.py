"""Runs the program, and turns its failures into exceptions."""

import functools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

_WRONG_USAGE = 2
_GATE_FAILED = 3


class Error(Exception):
    """The program could not answer. The message is its own."""


class UsageError(Error, ValueError):
    """An option is wrong."""


def _find() -> str:
    folders = [
        sysconfig.get_path("scripts"),
        str(Path(sys.executable).parent),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        os.environ.get("PATH", ""),
    ]
    if found := shutil.which("stepscope", path=os.pathsep.join(folders)):
        return found
    raise Error(
        "reading profiles needs the stepscope program, which the SDK-only package lacks; "
        "install the Linux wheel"
    )


def ask(arguments: list[str]) -> tuple[Any, bool]:
    """Its JSON, and whether a gate failed."""
    done = subprocess.run([_find(), *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode in (0, _GATE_FAILED):
        return json.loads(done.stdout), done.returncode == _GATE_FAILED
    said = done.stderr.decode(errors="replace").strip().removeprefix("stepscope: ")
    if done.returncode == _WRONG_USAGE:
        raise UsageError(said.removesuffix("; see `stepscope --help`"))
    raise Error(said or f"stepscope ended with status {done.returncode}")


@functools.cache
def declared_units() -> dict[tuple[str, str], dict[str, str]]:
    """Each column's unit, by analysis and table."""
    units: dict[tuple[str, str], dict[str, str]] = {}
    for column in ask(["describe"])[0]["tables"]["columns"]:
        units.setdefault((column["analysis"], column["table"]), {})[column["name"]] = column["unit"]
    return units
