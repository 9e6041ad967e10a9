"""Samples the training thread's stack, to explain the time that no hook has recorded.

A *period* lasts from the end of one step to the end of the next. Its samples are kept until it is
over, since a pause may come before the period is seen to be long. Those of a long period are stored
by themselves, and those of the others as totals.
"""

import dis
import functools
import inspect
import linecache
import random
import re
import statistics
import sys
import sysconfig
from collections import defaultdict, deque
from pathlib import Path
from time import perf_counter, thread_time
from types import CodeType, FrameType
from typing import NamedTuple

from stepscope.sdk.job.status import Status
from stepscope.sdk.pauses.record import Pauses

# In seconds. The interval follows the step's length between these limits.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.04, 0.2
_LEAST_EXCESS, _LONG_FIRST_PERIOD, _LONGEST_BETWEEN_TOTALS = 0.02, 0.25, 120
_BUDGET = 0.001  # The share of the job's time that sampling may take.
_LONG_FACTOR = 1.4
_MOST_OWN_FRAMES, _MOST_LIBRARY_FRAMES = 6, 3
_MOST_SLOW_STACKS, _MOST_USUAL_STACKS, _MOST_KNOWN_STACKS = 3, 8, 2000
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), "<frozen")
# Where a thread waits for its device or for other processes: by file, or by the text of its line.
_WAITING_FILES = ("/distributed_c10d.py", "/torch/autograd/graph.py", "/jax/_src/array.py")
_WAITING_CALLS = re.compile(
    r"block_until_ready|device_get|synchronize\(|barrier\(|\.(item|cpu|tolist|wait)\(|\bfloat\("
)


class Stack(NamedTuple):
    frames: tuple[tuple[CodeType, int], ...]  # From the loop's frame inwards.
    in_gap: bool  # No step was open.
    iterates: bool  # The loop was asking an iterator for its next item.
    waits: bool  # It was waiting for a device or for other processes.


@functools.lru_cache(maxsize=4096)
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES) or "-packages/" in file


@functools.lru_cache(maxsize=4096)
def _waits(file: str, line: int) -> bool:
    return file.endswith(_WAITING_FILES) or bool(
        _WAITING_CALLS.search(linecache.getline(file, line))
    )


def _iterates(frames: list[FrameType], in_gap: bool) -> bool:
    if len(frames) == 1:
        return in_gap and frames[0].f_code.co_code[frames[0].f_lasti] == dis.opmap["FOR_ITER"]
    called = frames[1].f_code
    is_generator = called.co_flags & inspect.CO_GENERATOR and called.co_name != "<genexpr>"
    return bool(is_generator) or called.co_name == "__next__"


def _stack_of(frame: FrameType, loop: frozenset[CodeType], in_gap: bool) -> Stack:
    """Keeps the loop's frame, the job's own below it, and the first few of a library's."""
    frames = [frame]
    while frames[-1].f_code not in loop and (outer := frames[-1].f_back):
        frames.append(outer)
    frames.reverse()
    own = [i for i, each in enumerate(frames) if i and not _is_library(each.f_code.co_filename)]
    after = (own[-1] if own else 0) + 1
    kept = [
        0,
        *own[: _MOST_OWN_FRAMES // 2],
        *own[_MOST_OWN_FRAMES // 2 :][-_MOST_OWN_FRAMES // 2 :],
    ]
    places = [(frames[i].f_code, frames[i].f_lineno or 0) for i in kept]
    # A library's lines would only split one cause into many stacks.
    places += [(each.f_code, 0) for each in frames[after : after + _MOST_LIBRARY_FRAMES]]
    return Stack(
        tuple(places),
        in_gap,
        _iterates(frames, in_gap),
        _waits(frame.f_code.co_filename, frame.f_lineno or 0),
    )


def _listed(seconds: dict[Stack, float], most: int) -> list[dict[str, object]]:
    return [
        {
            "seconds": round(seconds[stack], 4),
            "in_gap": stack.in_gap,
            "iterates": stack.iterates,
            "waits": stack.waits,
            "frames": [
                {"filename": code.co_filename, "line": line, "name": code.co_name}
                for code, line in reversed(stack.frames)
            ],
        }
        for stack in sorted(seconds, key=seconds.__getitem__, reverse=True)[:most]
        if seconds[stack] > 0
    ]


class StackSampler:
    """Only one background thread calls it."""

    def __init__(self, status: Status, pauses: Pauses) -> None:
        self._status = status
        self._pauses = pauses
        self._random = random.Random()  # The job's own generator must not be drawn from.
        self._last_tick = self._due = self._totals_stored = perf_counter()
        self._totals_interval = 1.0
        self._paused_seconds = 0.0
        self._cpu_seconds = self._cost = 0.0  # The thread's in all, and for one tick.
        self._lengths: deque[float] = deque(maxlen=15)
        self._usual_length: float | None = None
        # The period that is under way.
        self._start = self._last_sample = 0.0
        self._steps_before = 0
        self._period: dict[Stack, float] = defaultdict(float)
        self._samples = self._waiting_samples = 0
        # Of the usual periods: all of them, and those since the totals were last stored.
        self._usual: dict[Stack, float] = defaultdict(float)
        self._usual_seconds = 0.0
        self._unstored: dict[Stack, float] = defaultdict(float)

    def next_interval(self) -> float:
        """It varies, so that samples do not keep time with the steps."""
        spent, self._cpu_seconds = self._cpu_seconds, thread_time()
        # A tick that had to wait for Python's lock has stopped the job. Others cost it little.
        has_waited = self._last_tick - self._due > sys.getswitchinterval() / 2
        if has_waited:
            self._cost += (self._cpu_seconds - spent - self._cost) / 16
        else:
            self._cost /= 2  # A compilation holds the lock too, and must not leave samples sparse.
        wanted = min(max(_SHORTEST_INTERVAL, (self._usual_length or 0) / 8), _LONGEST_INTERVAL)
        affordable = min(self._cost / _BUDGET, 2.5 * _LONGEST_INTERVAL)
        interval = max(wanted, affordable) * self._random.uniform(0.7, 1.3)
        self._due = perf_counter() + interval
        return interval

    def tick(self) -> None:
        status, pauses, now = self._status, self._pauses, perf_counter()
        # A call that holds Python's lock delays the tick, and is then still on the stack.
        elapsed = now - self._last_tick - (pauses.seconds - self._paused_seconds)
        self._last_tick, self._paused_seconds = now, pauses.seconds
        step = status.current_step
        start = status.logged_at if step is None else step.end or step.since
        if start != self._start:
            self._end_period(start)
        frame = sys._current_frames().get(status.thread)
        if not start or frame is None or (step and step.kind != status.main_kind):
            return
        self._samples += 1
        if not pauses.open:
            stack = _stack_of(frame, status.loop, in_gap=step is not None and step.end > 0)
            self._waiting_samples += stack.waits
            self._period[stack] += max(elapsed, 0)
            self._last_sample = now

    def close(self) -> None:
        """The period that is under way follows the last step, so it is left out."""
        self.tick()
        self._store_totals()

    def _end_period(self, next_start: float) -> None:
        status, usual = self._status, self._usual_length
        # Periods that are shorter than the interval are seen several at a time.
        steps = max(status.periods - self._steps_before, 1)
        length = next_start - self._start
        longest = _LONG_FIRST_PERIOD if usual is None else usual * steps * _LONG_FACTOR
        if self._start and length > max(longest, (usual or 0) * steps + _LEAST_EXCESS):
            self._store_long_period()
        elif self._start:
            self._add_to_totals()
        if self._start:
            self._lengths.append(length / steps)
            self._usual_length = statistics.median_low(self._lengths)
        self._start, self._steps_before = next_start, status.periods
        self._period.clear()
        self._samples = self._waiting_samples = 0

    def _store_long_period(self) -> None:
        usual_periods = self._usual_seconds / (self._usual_length or 1) or 1
        beyond_usual = {
            stack: seconds - self._usual.get(stack, 0) / usual_periods
            for stack, seconds in self._period.items()
        }
        if stacks := _listed(beyond_usual, _MOST_SLOW_STACKS):
            self._pauses.add_samples(self._last_sample, {"slow": True, "stacks": stacks})

    def _add_to_totals(self) -> None:
        for stack, seconds in self._period.items():
            self._unstored[stack] += seconds
            self._usual_seconds += seconds
            if stack in self._usual or len(self._usual) < _MOST_KNOWN_STACKS:
                self._usual[stack] += seconds
        self._status.samples += self._samples
        self._status.waiting_samples += self._waiting_samples
        if self._last_tick - self._totals_stored > self._totals_interval:
            self._totals_interval = min(1.2 * self._totals_interval, _LONGEST_BETWEEN_TOTALS)
            self._store_totals()

    def _store_totals(self) -> None:
        seconds, self._unstored = self._unstored, defaultdict(float)
        self._totals_stored = self._last_tick
        if seconds:
            totals = {
                "seconds": round(sum(seconds.values()), 4),
                "gap_seconds": round(sum(s for stack, s in seconds.items() if stack.in_gap), 4),
                "stacks": _listed(seconds, _MOST_USUAL_STACKS),
            }
            self._pauses.add_samples(self._last_sample, totals)
