"""The companion's job for `stepscope track`."""

import os
from pathlib import Path


def folder(_arguments: list[str], _data: bytes) -> bytes:
    """The folder to put on a job's PYTHONPATH."""
    return os.fsencode(Path(__file__).resolve().parents[1] / "track" / "boot")
