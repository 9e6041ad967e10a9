"""Decides when the next sample fits the overhead budget."""

import statistics
from collections import deque

from stepscope.sdk.options import Sampling

# Costs vary, so a part of the budget is held back.
_SAFETY = 0.7
_FIRST_COST = 0.03
# Of a window's own time, where no steps show how much tracing slowed it.
TRACING_SLOWDOWN = 0.15
_LONGEST_GAP = 600.0


class Pacer:
    """Times are seconds on one clock."""

    def __init__(self, sampling: Sampling, now: float) -> None:
        self._sampling = sampling
        self._started = self._last = now
        self._costs: deque[float] = deque(maxlen=5)
        self.spent = 0.0

    def due(self, window_seconds: float) -> float:
        """When all samples so far and the next will have cost no more than the budget."""
        if self._costs:
            expected = max(statistics.median(self._costs), _FIRST_COST / 10)
        else:
            expected = _FIRST_COST + TRACING_SLOWDOWN * window_seconds
        affordable = self._started + (self.spent + expected) / (self._sampling.budget * _SAFETY)
        # Samples closer together than this would only be deleted again.
        gap = min((self._last - self._started) / (2 * self._sampling.keep), _LONGEST_GAP)
        return max(affordable, self._last + gap)

    def stride(self, step_seconds: float) -> int:
        """Processes that start on multiples of a power of two mostly pick the same steps."""
        steps = (self.due(step_seconds * self._sampling.steps) - self._last) / step_seconds
        return 1 << max(int(steps).bit_length() - 1, 0)

    def charge(self, cost: float, now: float) -> None:
        self.spent += cost
        self._costs.append(cost)
        self._last = now
