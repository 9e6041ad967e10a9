"""Records pauses as events of the run, and as named ranges in a capture that is under way."""

import json
import threading
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import TypeVar

from stepscope.sdk.capture.manager import CaptureManager
from stepscope.sdk.job.status import Status
from stepscope.sdk.metrics.log import LONGEST_QUEUE, MetricLog
from stepscope.sdk.profilers.session import Marker

Batch = TypeVar("Batch")

CHECKPOINT, COMPILATION, DATA_WAIT = "checkpoint", "compilation", "data-wait"
EVALUATION, GARBAGE_COLLECTION = "evaluation", "garbage-collection"
# Analyses of a capture know a range's cause by these words.
_RANGE_WORDS = {DATA_WAIT: "load_batch", GARBAGE_COLLECTION: "garbage collection"}
# A shorter pause is left in its step. Loaders are called so often that their short waits add up.
_SHORTEST_SECONDS, _SHORTEST_DATA_WAIT = 0.001, 0.0001


class Pauses:
    def __init__(self, status: Status, log: MetricLog, captures: CaptureManager) -> None:
        self.open: set[str] = set()  # The causes that hold up the training thread now.
        self.seconds = 0.0  # Of all recorded pauses, so that stack samples can leave them out.
        self.recording = True
        self.status = status
        self._log = log
        self._captures = captures

    def add(self, cause: str, name: str, start: float, end: float) -> None:
        shortest = _SHORTEST_DATA_WAIT if cause == DATA_WAIT else _SHORTEST_SECONDS
        if end - start < shortest or not self.recording or len(self._log.rows) >= LONGEST_QUEUE:
            return
        self.seconds += end - start
        quoted = self._log.quoted
        members = f',"event":{quoted[cause]},"name":{quoted[name]},"seconds":{end - start:.6f}'
        if threading.get_ident() != self.status.thread:
            members += ',"background":true'
        self._add_line(end, members)

    def add_samples(self, at: float, samples: dict[str, object]) -> None:
        self._add_line(at, f',"samples":{json.dumps(samples, separators=(",", ":"))}')

    def _add_line(self, at: float, members: str) -> None:
        self._log.rows.append(self._log.line(at, self.status.step, None, members, ""))

    def begin_range(self, name: str) -> Marker | None:
        window = self._captures.window
        if window is None or not window.is_recording:
            return None
        with self.status.problems.catching_bugs():
            marker = window.session.annotate(name)
            marker.__enter__()
            return marker
        return None

    def end_range(self, marker: Marker | None) -> None:
        if marker is not None:
            with self.status.problems.catching_bugs():
                marker.__exit__(None, None, None)


class Range:
    """A context manager that only names a range in the capture that is under way, if any."""

    def __init__(self, pauses: Pauses | None, name: str) -> None:
        self._pauses, self._name = pauses, name

    def __enter__(self) -> None:
        self._marker = self._pauses.begin_range(self._name) if self._pauses else None

    def __exit__(self, *details: object) -> None:
        if self._pauses:
            self._pauses.end_range(self._marker)


def range_name(cause: str, name: str) -> str:
    words = _RANGE_WORDS.get(cause, cause)
    return f"{words}: {name}" if name else words


class Pause:
    """A context manager. It counts only on the training thread, and outside others of its cause."""

    __slots__ = ("_cause", "_marker", "_name", "_pauses", "_start")

    def __init__(self, pauses: Pauses | None, cause: str, name: str) -> None:
        self._pauses, self._cause, self._name = pauses, cause, name
        self._start = 0.0

    def __enter__(self) -> None:
        pauses, cause = self._pauses, self._cause
        if pauses and cause not in pauses.open and threading.get_ident() == pauses.status.thread:
            pauses.open.add(cause)
            self._marker = pauses.begin_range(range_name(cause, self._name))
            self._start = perf_counter()

    def __exit__(self, *details: object) -> None:
        if (pauses := self._pauses) and self._start:
            pauses.add(self._cause, self._name, self._start, perf_counter())
            self._start = 0.0
            pauses.end_range(self._marker)
            pauses.open.discard(self._cause)


def timed_batches(pauses: Pauses | None, loader: Iterable[Batch]) -> Iterator[Batch]:
    waiting = Pause(pauses, DATA_WAIT, "")
    with waiting:
        batches = iter(loader)
    while True:
        with waiting:
            try:
                batch = next(batches)
            except StopIteration:
                return
        yield batch
