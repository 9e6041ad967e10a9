"""The thread that waits for devices, to read logged arrays and to see when steps complete."""

import threading
from collections import deque
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from stepscope.sdk.base import frameworks, start_thread
from stepscope.sdk.base.pace import Pace
from stepscope.sdk.base.problems import Problems, describe
from stepscope.sdk.metrics import values
from stepscope.sdk.metrics.dispatch import PendingWork
from stepscope.sdk.metrics.log import MetricLog
from stepscope.sdk.metrics.step_times import StepTimes, Timing

# A row of the metric log whose values have not been read from the device yet.
Arrays = tuple[float, int | None, str | None, str, dict[str, Any]]


@dataclass(frozen=True)
class DeviceCheck:
    """The work that was still queued on the device at the time `at`, if any."""

    at: float
    pending: PendingWork | None


class DeviceReader:
    def __init__(self, log: MetricLog, times: StepTimes, problems: Problems) -> None:
        self.queue: deque[Timing | DeviceCheck | Arrays] = deque()
        self.wake = threading.Event()
        self._log = log
        self._times = times
        self._problems = problems
        self._closing = False
        self._thread = start_thread("reader", self._loop)

    def add_check(self, pending: PendingWork | None) -> None:
        self.queue.append(DeviceCheck(perf_counter(), pending))
        if pending is not None:
            self.wake.set()

    def close(self, timeout: float) -> None:
        """Drains the queue, but gives up if it makes no progress for `timeout` seconds."""
        self._closing = True
        self.wake.set()
        left = None
        while self._thread.is_alive() and left != len(self.queue):
            left = len(self.queue)
            self._thread.join(timeout)
        if self._thread.is_alive():
            self._problems.note("metrics-dropped", "the last logged arrays were never computed")

    def _loop(self) -> None:
        pace = Pace(0.25, 0.75)
        while True:
            pace.wait(self.wake)
            closing = self._closing
            with self._problems.catching_bugs():
                self._drain()
                if closing:
                    self._times.flush()
                self._times.log_if_old(perf_counter())
                self._log.encode()
            if closing and not self.queue:
                return

    def _drain(self) -> None:
        while self.queue:
            item = self.queue.popleft()
            if isinstance(item, Timing):
                self._times.add(item)
            elif isinstance(item, DeviceCheck):
                self._await(item)
            else:
                self._read(item)

    def _await(self, check: DeviceCheck) -> None:
        if check.pending is None:
            self._times.complete(check.at, waited=False)
            return
        try:
            waited = not check.pending.is_ready()
            check.pending.block_until_ready()
        except Exception:
            return  # These steps then join the next batch.
        self._times.complete(perf_counter(), waited)

    def _read(self, arrays: Arrays) -> None:
        at, step, kind, flags, pending = arrays
        read: dict[str, float] = {}
        for name, value in pending.items():
            try:
                with frameworks.READING_DEVICE:
                    values.read_into(read, name, value)
            except Exception as error:
                message = f"metric {name} is left out: {describe(error)}"
                self._problems.note("metric-unreadable", message, name)
        if read:
            self._log.rows.append((at, step, kind, flags, read))
