"""Reads profiles by running the `stepscope` program. See `open`."""

from stepscope.reading.capture import Capture, open
from stepscope.reading.program import Error, UsageError
from stepscope.reading.results import Caveat, Result, Table

__all__ = ["Capture", "Caveat", "Error", "Result", "Table", "UsageError", "open"]
