"""Detects asynchronous dispatch: whether the device still has work queued when a step ends."""

import contextlib
import time
import weakref
from typing import Any, Protocol

from stepscope.sdk.base import frameworks
from stepscope.sdk.metrics import values

# Checks may take this share of the job's time. Unused time accumulates up to this many seconds.
_BUDGET, _MOST_CREDIT = 0.002, 0.02
_MOST_ARRAYS_KEPT = 4
# The host counts as ahead of the device until this many checks in a row find the device idle.
_IDLE_CHECKS = 16


class PendingWork(Protocol):
    """The work that was queued at one moment."""

    def is_ready(self) -> bool: ...
    def block_until_ready(self) -> None:
        """Raises if the results are gone, so that the end of the work cannot be seen."""


class _JaxResults:
    """Keeps a few small arrays alive. The newest may be large, so its reference is weak."""

    def __init__(self, small: list[Any], newest: Any) -> None:
        self._small = small
        self._newest = weakref.ref(newest)

    def _arrays(self) -> list[Any]:
        return [a for a in (self._newest(), *self._small) if a is not None and not a.is_deleted()]

    def is_ready(self) -> bool:
        return all(map(values.is_ready, self._arrays()))

    def block_until_ready(self) -> None:
        seen = False
        for array in self._arrays():
            with contextlib.suppress(Exception):  # The job may be donating it right now.
                array.block_until_ready()
                seen = True
        if not seen:
            raise LookupError("the results were donated or released")


def _jax_work(jax: Any) -> PendingWork | None:
    newest, small = None, []
    for array in jax.live_arrays():  # The newest comes first.
        if not values.is_ready(array):
            newest = array if newest is None else newest
            if array.size <= values.MOST_ELEMENTS:
                small.append(array)
                if len(small) == _MOST_ARRAYS_KEPT:
                    break
    return None if newest is None else _JaxResults(small, newest)


def _cuda_work(cuda: Any) -> PendingWork | None:
    # Touching a GPU that the job does not use would take memory on it.
    in_use = frameworks.loaded("torch")._C._cuda_hasPrimaryContext
    device = next(filter(in_use, (cuda.current_device(), *range(cuda.device_count()))), None)
    if device is None:
        return None
    with cuda.device(device):
        if cuda.is_current_stream_capturing():
            return None
        with frameworks.outside_cuda_graphs():
            stream = cuda.current_stream()
            return None if stream.query() else values.CudaEvent(stream)


class DispatchMonitor:
    """Used by the training thread. A check visits every live array, so checks have a budget."""

    def __init__(self) -> None:
        # If true, the end of a step on the host says nothing about its end on the device.
        self.host_is_ahead = False
        # If true, the next step is checked even if the budget is spent.
        self.must_check = False
        self._idle_checks = 0
        self._credit = _MOST_CREDIT
        self._last = 0.0

    def is_due(self, now: float) -> bool:
        """Checks come in pairs, since a single one after a long step would find the device idle."""
        self._credit = min(self._credit + (now - self._last) * _BUDGET, _MOST_CREDIT)
        self._last = now
        due = self.must_check or self._credit > 0
        self.must_check = due and not self.must_check
        return due

    def check(self) -> PendingWork | None:
        jax, cuda = frameworks.started_jax(), frameworks.started_cuda()
        if jax is None and cuda is None:
            return None
        started = time.thread_time()
        pending = (_cuda_work(cuda) if cuda else None) or (_jax_work(jax) if jax else None)
        self._credit -= time.thread_time() - started
        self._idle_checks = 0 if pending else self._idle_checks + 1
        was_ahead = self.host_is_ahead and self._idle_checks < _IDLE_CHECKS
        self.host_is_ahead = bool(pending) or was_ahead
        return pending
