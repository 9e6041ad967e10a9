"""Takes short captures throughout a run, as often as the overhead budget allows."""

import contextlib
import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable
from time import perf_counter

from stepscope.sdk.base import start_thread
from stepscope.sdk.capture.manager import CaptureManager
from stepscope.sdk.capture.options import Sampling
from stepscope.sdk.capture.window import Request, Source, State, Window
from stepscope.sdk.job.status import Status
from stepscope.sdk.metrics.step_times import Timing
from stepscope.sdk.profilers.session import BusyError, Tracing

_USABLE_BUDGET = 0.7  # Costs vary, so the rest of the budget is held back.
# Before a cost is measured, it is estimated as these seconds plus a share of the sample's length.
_FIXED_COST, _TRACING_SLOWDOWN = 0.03, 0.15
_LONGEST_GAP, _RETRY_WHEN_BUSY, _RETRY_AFTER_FAILURE = 600.0, 1.0, 60.0


class Pacer:
    """Tells when the next sample fits the budget. All times are in seconds."""

    def __init__(self, sampling: Sampling, now: float) -> None:
        self._sampling = sampling
        self._started = self._last = now
        self._costs: deque[float] = deque(maxlen=5)
        self._spent = 0.0

    def due(self, window_seconds: float) -> float:
        """The time from which the samples so far and the next one fit in the budget."""
        if self._costs:
            expected = max(statistics.median(self._costs), _FIXED_COST / 10)
        else:
            expected = _FIXED_COST + _TRACING_SLOWDOWN * window_seconds
        budget = self._sampling.budget * _USABLE_BUDGET
        affordable = self._started + (self._spent + expected) / budget
        # Samples that are closer together than this would be deleted again, to keep only `keep`.
        gap = min((self._last - self._started) / (2 * self._sampling.keep), _LONGEST_GAP)
        return max(affordable, self._last + gap)

    def stride(self, step_seconds: float) -> int:
        """A power of two. Processes that start on its multiples mostly sample the same steps."""
        steps = (self.due(step_seconds * self._sampling.steps) - self._last) / step_seconds
        return 1 << max(int(steps).bit_length() - 1, 0)

    def charge(self, cost: float, now: float) -> None:
        self._spent += cost
        self._costs.append(cost)
        self._last = now


class Sampler:
    """The training thread takes samples of steps, and a background thread takes timed ones."""

    def __init__(
        self, sampling: Sampling, tracing: Tracing, status: Status, manager: CaptureManager
    ) -> None:
        self.due = 0.0 if sampling.seconds is None else math.inf  # When to call `before_step`.
        self.window: Window | None = None  # The sample whose cost `after_step` is measuring.
        self._cost = 0.0
        self._timer: threading.Thread | None = None
        self._pacer = Pacer(sampling, perf_counter())
        self._sampling = sampling
        self._tracing = sampling.tracing or tracing
        self._status = status
        self._manager = manager

    def _request(self, name: str, kind: str | None) -> Request:
        # It names only this process, since no other is sure to sample the same steps.
        name, ranks = self._manager.unique_name(name), (self._status.rank,)
        seconds = self._sampling.seconds
        steps = self._sampling.steps if seconds is None else None
        return Request(name, Source.SAMPLE, ranks, self._tracing, steps, seconds, kind)

    def before_step(
        self, kind: str, step: int, median: float | None, has_schedule: Callable[[int], bool]
    ) -> None:
        """`has_schedule` tells whether a scheduled capture starts within a number of steps."""
        sampling, status = self._sampling, self._status
        if median is None or self.window is not None or kind != status.main_kind:
            return
        if not self._manager.includes_me(sampling.processes):
            self.due = math.inf
            return
        self.due = self._pacer.due(median * sampling.steps)
        alone = status.placement.world_size == 1 or sampling.processes == (status.rank,)
        if perf_counter() < self.due or not (alone or step % self._pacer.stride(median) == 0):
            return
        if self._manager.window or has_schedule(sampling.steps + 1):
            return
        try:
            self.window, self._cost = self._manager.open(self._request(f"sample_{step}", kind)), 0
            if self.window is None:
                self.due = perf_counter() + _RETRY_AFTER_FAILURE
        except BusyError:
            self.due = perf_counter() + _RETRY_WHEN_BUSY

    def after_step(self, window: Window, step: Timing, median: float) -> None:
        """A sample costs what the steps that it disturbed took beyond the median."""
        if step.disturbed and self._manager.window in (None, window):
            if step.kind == window.steps.kind:
                self._cost += step.end - step.since - median
        elif window.state is State.DONE:
            self._pacer.charge(max(self._cost, 0) + window.collection_seconds, step.end)
            self.window = None

    def tick(self) -> None:
        seconds = self._sampling.seconds
        is_busy = self._manager.window or (self._timer and self._timer.is_alive())
        if seconds is None or is_busy or not self._manager.includes_me(self._sampling.processes):
            return
        if perf_counter() >= self._pacer.due(seconds):
            self._timer = start_thread("timer", self._take_timed, seconds)

    def _take_timed(self, seconds: float) -> None:
        request = self._request(time.strftime("sample_%Y_%m_%d_%H_%M_%S"), None)
        cost = _TRACING_SLOWDOWN * seconds
        with contextlib.suppress(BusyError):
            if window := self._manager.open(request):
                self._manager.close_when_time_is_up(window)
                window.wait_until(State.DONE)
                cost += window.collection_seconds
        self._pacer.charge(cost, perf_counter())
