"""The thread that waits for devices: it reads logged arrays, and times steps by them."""

import statistics
import threading
from collections import deque
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from stepscope.sdk import values
from stepscope.sdk.metric_log import DISTURBED, WARMUP, MetricLog
from stepscope.sdk.problems import Problems, describe

# A step's time is held back this long for the arrays that are logged after it.
_PATIENCE = 0.3
# Waking this thread for every step would cost steps as short as this too much.
_SHORT_STEP = 0.001
_STEPS_FOR_A_MEDIAN = 8


class Timing:
    """One step, on the clock of `time.perf_counter`."""

    __slots__ = ("begin", "disturbed", "done", "end", "flops", "kind", "number", "since", "tokens")

    kind: str
    number: int
    since: float  # The end of the step before it, if that is of its kind, and otherwise its begin.
    begin: float
    end: float
    done: float | None  # When its logged arrays were computed, if it has any.
    disturbed: bool
    tokens: Any
    flops: Any


@dataclass
class Work:
    """Of the whole job. The first two are for a step that does not give its own."""

    tokens: float | None = None
    flops: float | None = None
    peak_flops: float | None = None


# The time, step, kind, flags and values of a row, its step's timing, and whether any is in flight.
Arrays = tuple[float, int | None, str | None, str, dict[str, Any], Timing | None, bool]


class Reader:
    def __init__(self, log: MetricLog, work: Work, problems: Problems) -> None:
        self.queue: deque[Timing | Arrays] = deque()
        self.wake = threading.Event()
        self.follows_devices = True
        self.main_kind: str | None = None
        # The median time of the main kind's recent undisturbed steps.
        self.typical: float | None = None
        self.work = work
        self._log = log
        self._problems = problems
        self._held: Timing | None = None
        self._previous: Timing | None = None
        self._prefixes: dict[str, tuple[str, str, str]] = {}
        self._recent: deque[float] = deque(maxlen=64)
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="stepscope-reader", daemon=True)
        self._thread.start()

    def close(self, timeout: float) -> None:
        """Gives up once a device has kept it waiting that long."""
        self._closing = True
        self.wake.set()
        left = None
        while self._thread.is_alive() and left != len(self.queue):
            left = len(self.queue)
            self._thread.join(timeout)
        if self._thread.is_alive():
            self._problems.note("metrics-dropped", "the last logged arrays were never computed")

    def _run(self) -> None:
        while True:
            self.wake.wait(0.05)
            self.wake.clear()
            closing = self._closing
            try:
                self._drain()
                if self._held and (closing or perf_counter() - self._held.end > _PATIENCE):
                    self._release()
                self._log.encode()
            except Exception as error:
                self._problems.note_bug(error)
            if closing and not self.queue:
                return

    def _drain(self) -> None:
        queue = self.queue
        count = 0
        while queue:
            item = queue.popleft()
            if isinstance(item, Timing):
                self._release()
                self._held = item
            else:
                self._read(item)
            count += 1
            if self.typical is None or count % 256 == 0 or not queue:
                self._find_typical()

    def _find_typical(self) -> None:
        if len(self._recent) >= _STEPS_FOR_A_MEDIAN:
            self.typical = statistics.median(self._recent)
            self.follows_devices = max(list(self._recent)[-8:]) > _SHORT_STEP

    def _read(self, arrays: Arrays) -> None:
        at, step, kind, flags, pending, timing, in_flight = arrays
        read: dict[str, float] = {}
        for name, value in pending.items():
            try:
                if in_flight and hasattr(value, "block_until_ready"):
                    value.block_until_ready()
                    if timing is not None:
                        timing.done = perf_counter()
                elif not self.follows_devices and hasattr(value, "is_ready"):
                    self._notice_a_long_wait(value)
                values.read_into(read, name, value)
            except Exception as error:
                self._problems.note(
                    "metric-unreadable", f"metric {name} is left out: {describe(error)}", name
                )
        if read:
            self._log.rows.append((at, step, kind, flags, read))

    def _notice_a_long_wait(self, value: Any) -> None:
        if not value.is_ready():
            started = perf_counter()
            value.block_until_ready()
            if perf_counter() - started > 10 * _SHORT_STEP:
                self.follows_devices = True
                self._recent.clear()

    def _seconds(self, step: Timing, previous: Timing | None) -> float:
        """With asynchronous dispatch the host is ahead, and only results say when a step ended."""
        if step.done is None:
            return step.end - step.since
        step.done = max(step.done, step.end)
        if previous is None or previous.done is None:
            return (step.done if step.since == step.begin else step.end) - step.since
        # A step cannot have started before the device was done with the one before it.
        if step.done <= previous.done:
            return step.end - step.since
        return step.done - max(previous.done, step.since)

    def _release(self) -> None:
        step, self._held = self._held, None
        if step is None:
            return
        seconds = self._seconds(step, self._previous)
        self._previous = step
        flags = DISTURBED if step.disturbed else ""
        if step.kind not in self._prefixes:
            prefix = "" if step.kind == "train" else f"{step.kind}/"
            quoted = self._log.quoted
            names = (prefix, quoted[f"{prefix}step_time"], quoted[f"{prefix}step_gap"])
            self._prefixes[step.kind] = names
            flags += WARMUP
        prefix, time_name, gap_name = self._prefixes[step.kind]
        members = f"{time_name}:{seconds:.9f},{gap_name}:{step.begin - step.since:.9f}"
        tokens, flops = step.tokens, step.flops
        if step.kind == self.main_kind:
            tokens = self.work.tokens if tokens is None else tokens
            flops = self.work.flops if flops is None else flops
            if not flags:
                self._recent.append(seconds)
        if (tokens is not None or flops is not None) and seconds > 0:
            members += self._log.members(self._rates(prefix, tokens, flops, seconds))
        self._log.rows.append(self._log.line(step.end, step.number, step.kind, flags, members))

    def _rates(self, prefix: str, tokens: Any, flops: Any, seconds: float) -> dict[str, float]:
        rates = {}
        try:
            if tokens is not None:
                rates[f"{prefix}throughput"] = values.total(tokens) / seconds
            if flops is not None:
                rate = values.total(flops) / seconds
                rates[f"{prefix}tflops"] = rate / 1e12
                if self.work.peak_flops:
                    rates[f"{prefix}mfu"] = 100 * rate / self.work.peak_flops
        except Exception as error:
            self._problems.note(
                "metric-unreadable", f"a step's tokens or flops are left out: {describe(error)}"
            )
        return rates
