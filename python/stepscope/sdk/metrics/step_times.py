"""Computes step times and rates.

With asynchronous dispatch, the device's completion is seen for only some steps. The steps between
two such completions form a batch, and share its time equally.
"""

import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stepscope.sdk.base.problems import Problems, describe
from stepscope.sdk.metrics import values
from stepscope.sdk.metrics.log import DISTURBED, WARMUP, MetricLog

_FEWEST_FOR_MEDIAN, _MOST_FOR_MEDIAN, _MEDIAN_EVERY = 8, 64, 256
# A completion may be seen late, so a batch is held for this long in case the next one corrects it.
_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 0.3, 0.9
# If no completion is seen for this long, the steps are timed by the host's clock instead.
_BATCH_TIMEOUT = 20.0


class Timing:
    """One step, on the clock of `time.perf_counter`."""

    __slots__ = ("ahead", "begin", "disturbed", "end", "flops", "kind", "number", "since", "tokens")

    kind: str
    number: int
    since: float  # The end of the previous step if that has the same kind, and otherwise `begin`.
    begin: float
    end: float
    ahead: bool  # The device may have had work left at `end`.
    disturbed: bool
    tokens: Any
    flops: Any


@dataclass
class Workload:
    """Amounts for the whole job. `tokens` and `flops` apply to a step that gives none."""

    tokens: float | None = None
    flops: float | None = None
    peak_flops: float | None = None


class StepTimes:
    """Only the device reader's thread calls its methods."""

    def __init__(self, log: MetricLog, work: Workload, problems: Problems) -> None:
        self.work = work
        self.main_kind: str | None = None
        # The median time of the main kind's recent undisturbed steps.
        self.median: float | None = None
        # The median time by which the device finishes those steps later than the host.
        self.usual_lag = 0.0
        # Called with the time of each undisturbed batch during which the host was ahead.
        self.on_timed: Callable[[Timing, float], None] | None = None
        self._log = log
        self._problems = problems
        # The first `_known` steps were complete at the time `_done`. The rest may not be yet.
        self._steps: list[Timing] = []
        self._known = 0
        self._done = 0.0
        self._start = 0.0
        self._warmup = 0  # How many of the known steps are a warm-up whose end was seen late.
        self._prefixes: dict[str, tuple[str, str, str]] = {}
        self._recent: deque[float] = deque(maxlen=_MOST_FOR_MEDIAN)
        self._recent_lags: deque[float] = deque(maxlen=_MOST_FOR_MEDIAN)
        self._new_since_median = 0

    def add(self, step: Timing) -> None:
        steps = self._steps
        if steps and steps[-1].kind != step.kind:
            self.flush()
        elif len(steps) > self._known and step.end - steps[self._known].end > _BATCH_TIMEOUT:
            self.complete(steps[-1].end, waited=True)
        steps.append(step)
        if not step.ahead:
            self.complete(step.end, waited=False)

    def complete(self, done: float, waited: bool) -> None:
        """Notes that all steps were complete by `done`, or exactly then if `waited` is true."""
        steps = self._steps
        if len(steps) == self._known:
            return
        # If these steps may have ended before the previous completion was seen, it was seen late.
        seen_late = not waited and steps[-1].end < self._done
        if not seen_late or done - steps[0].end > _LONGEST_HOLD_SECONDS:
            self._log_batch()
        elif steps[0].kind not in self._prefixes:
            self._warmup = self._warmup or self._known
        self._known, self._done = len(steps), done

    def log_if_old(self, now: float) -> None:
        if self._known and now - self._done > _HOLD_SECONDS:
            self._log_batch()
        self._update_median()

    def flush(self) -> None:
        if self._steps:
            self.complete(max(self._steps[-1].end, self._done), waited=False)
        self._log_batch()

    def _update_median(self) -> None:
        if self._new_since_median and len(self._recent) >= _FEWEST_FOR_MEDIAN:
            self.median, self._new_since_median = statistics.median(self._recent), 0
            self.usual_lag = statistics.median(self._recent_lags)

    def _log_batch(self) -> None:
        if warmup := self._warmup:
            # It keeps its time on the host, which includes compilation, and shares the rest. The
            # later steps get at least their own time on the host.
            end, last_end = self._steps[warmup - 1].end, self._steps[self._known - 1].end
            share = min((self._done - end) * warmup / self._known, self._done - last_end)
            self._warmup = 0
            self._log_first(warmup, end + share)
        if self._known:
            self._log_first(self._known, self._done)

    def _log_first(self, count: int, done: float) -> None:
        steps = self._steps[:count]
        del self._steps[:count]
        self._known -= count
        first, last = steps[0], steps[-1]
        # A step cannot have started before the device was done with the one before it.
        finished = max(self._start, first.since)
        elapsed = done - finished
        self._start = max(self._start, done)
        seconds = (elapsed if elapsed > 0 else last.end - first.since) / len(steps)
        flags = DISTURBED if any(step.disturbed for step in steps) else ""
        if first.kind not in self._prefixes:
            prefix = "" if first.kind == "train" else f"{first.kind}/"
            quoted = self._log.quoted
            names = (prefix, quoted[f"{prefix}step_time"], quoted[f"{prefix}step_gap"])
            self._prefixes[first.kind] = names
            flags += WARMUP
        prefix, time_name, gap_name = self._prefixes[first.kind]
        rates = self._log.members(self._rates(prefix, steps, seconds)) if seconds > 0 else ""
        usual, lag = min(seconds, self.median or seconds), 0.0
        for step in steps:
            members = f"{time_name}:{seconds:.9f},{gap_name}:{step.begin - step.since:.9f}{rates}"
            # Only the batch's last step was seen to finish. The others are given the usual time.
            finished = max(step.end, done if step is last else min(finished + usual, done))
            lag = finished - step.end if step.ahead else 0
            keys = f'{flags},"lag":{lag:.6f}' if lag else flags
            self._log.rows.append(self._log.line(step.end, step.number, step.kind, keys, members))
        if first.kind == self.main_kind and not flags:
            if self.on_timed is not None and (first.ahead or last.ahead):
                self.on_timed(last, seconds)
            self._recent.append(seconds)
            self._recent_lags.append(lag)
            self._new_since_median += 1
            if self.median is None or self._new_since_median >= _MEDIAN_EVERY:
                self._update_median()

    def _rates(self, prefix: str, steps: list[Timing], seconds: float) -> dict[str, float]:
        default = self.work if steps[0].kind == self.main_kind else Workload()
        rates = {}
        try:
            if (tokens := _mean([step.tokens for step in steps], default.tokens)) is not None:
                rates[f"{prefix}throughput"] = tokens / seconds
            if (flops := _mean([step.flops for step in steps], default.flops)) is not None:
                rates[f"{prefix}tflops"] = flops / seconds / 1e12
                if self.work.peak_flops:
                    rates[f"{prefix}mfu"] = 100 * flops / seconds / self.work.peak_flops
        except Exception as error:
            message = f"a step's tokens or flops are left out: {describe(error)}"
            self._problems.note("metric-unreadable", message)
        return rates


def _mean(amounts: list[Any], default: float | None) -> float | None:
    """None unless every step's amount is known."""
    total = 0.0
    for amount in amounts:
        if amount is None and default is None:
            return None
        total += values.total(default if amount is None else amount)
    return total / len(amounts)
