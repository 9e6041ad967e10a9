"""The interface of one recording by a profiler, and the options for what it records."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stepscope.sdk.base import SdkError
from stepscope.sdk.base.checks import whole_number

PROFILERS = ("auto", "jax", "torch", "nsight")
Marker = AbstractContextManager[Any]
Destination = tuple[str, str]  # The run's folder, and the capture's name.


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """What a capture records."""

    profiler: str = "auto"
    host_tracer_level: int = 2
    device_tracer_level: int = 1
    python_tracer_level: int = 0
    advanced: Mapping[str, str | int | bool] = field(default_factory=dict)
    wait_for_devices: bool = True

    def __post_init__(self) -> None:
        if self.profiler not in PROFILERS:
            raise ValueError(f"profiler must be one of {PROFILERS}, not {self.profiler!r}")
        whole_number("host_tracer_level", self.host_tracer_level, 0, 3)
        whole_number("device_tracer_level", self.device_tracer_level, 0, 3)
        whole_number("python_tracer_level", self.python_tracer_level, 0, 1)
        if not isinstance(self.advanced, Mapping) or not all(
            isinstance(key, str) and isinstance(value, str | int)
            for key, value in self.advanced.items()
        ):
            raise TypeError("advanced must map names to text, whole numbers or flags")


class BusyError(SdkError):
    """A capture cannot start now, but may later."""


class Session:
    """Its methods are called in the order `start`, `mark` for each step, `stop`, `collect`."""

    suffix = ""  # The suffix of the profile's file.
    thread: int | None = None  # If set, only this thread can stop the session.
    stores_itself = False  # If true, the profiler writes to the capture's folder.
    pauses_job = False  # If true, the job must launch no work from `stop` until `collect` ends.

    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing

    def start(self, interrupt: Callable[[], None]) -> None:
        """`interrupt` ends the session. It is called before the job starts its own profiler."""
        raise NotImplementedError

    def mark(self, kind: str, step: int) -> Marker:
        raise NotImplementedError

    def annotate(self, name: str) -> Marker:
        """A named range. A garbage collection may ask for one in the middle of any other code."""
        raise NotImplementedError

    def end_mark(self, marker: Marker) -> None:
        marker.__exit__(None, None, None)

    def stop(self, may_wait: bool) -> None:
        """The part of stopping that holds up the job. It waits for devices only if it may."""

    def is_still_recording(self) -> bool:
        """Some profilers record on after `stop`, until another thread is well into `collect`."""
        return False

    def collect(self) -> bytes | Path | None:
        """Returns the profile, or None if another tool keeps the events. Any thread may call it."""
        return None
