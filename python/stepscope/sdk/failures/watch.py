"""Notices that steps have stopped, and stores where each thread and collective is."""

import json
import pickle
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from stepscope.sdk.base import start_thread
from stepscope.sdk.base.problems import describe
from stepscope.sdk.base.storage import FORMAT
from stepscope.sdk.failures import collectives, memory, stacks
from stepscope.sdk.job.status import Status

# The first step may compile, so the pace is known only once a third has begun.
_FEWEST_STEPS = 3
_USUAL_STEPS = 10  # A stall is at least this many times the median step.
# These are in seconds. A pause that the job has come back from raises the limit, but not so far
# that NCCL's own limit of ten minutes would end the job first.
_HIGHEST_LEARNT_LIMIT, _LONGEST_EXCUSE = 300, 1800
_RECORDER_TIMEOUT, _SNAPSHOT_TIMEOUT = 3, 60
# A job that is ended after this long without a step may have been ended for hanging.
_SUSPICIOUS_PAUSE = 5


class FailureWatch:
    """Its files are in failures/ATTEMPT/. It only reads, so a job that is merely slow goes on."""

    def __init__(self, status: Status, least_seconds: float, flush: Callable[[], object]) -> None:
        self._status = status
        self._least_seconds = least_seconds
        self._flush = flush
        self._steps_seen = 0
        self._last_step = time.monotonic()
        self._step_times: deque[float] = deque(maxlen=50)
        self._longest_pause = 0.0
        self._next_look = 0.0
        self._stored = False

    def _limit(self) -> float:
        usual = statistics.median_low(self._step_times) if self._step_times else 0
        learnt = min(1.5 * self._longest_pause, _HIGHEST_LEARNT_LIMIT)
        return max(self._least_seconds, _USUAL_STEPS * usual, learnt)

    def tick(self) -> None:
        status, now = self._status, time.monotonic()
        idle, begun = now - self._last_step, status.steps_begun
        if begun != self._steps_seen:
            if self._steps_seen >= 2:
                self._step_times.append(idle / (begun - self._steps_seen))
                self._longest_pause = max(self._longest_pause, idle)
            self._steps_seen, self._last_step, self._next_look = begun, now, 0
            self._withdraw()
            return
        limit = self._limit()
        # At a prompt, a person may take any time between steps.
        may_rest = hasattr(sys, "ps1") or status.has_finished_training
        if begun < _FEWEST_STEPS or may_rest or idle < max(limit / 2, self._next_look):
            return
        threads = stacks.of_threads()
        excuse = (
            stacks.excuse_in(threads[0]["frames"]) if threads and idle < _LONGEST_EXCUSE else None
        )
        # An excuse is stored early, so that it is known before the ranks that wait report a stall.
        if excuse or idle >= limit or self._stored:
            self._next_look = idle + limit / 2
            if not excuse and idle < limit:
                return self._withdraw()
            self._note_stall(idle, excuse)
            self._store({"stalled_seconds": round(idle), "excuse": excuse, "threads": threads})

    def end(self, phase: str, error: BaseException | None) -> None:
        status = self._status
        if phase in ("completed", "ended") and not status.terminated:
            return self._withdraw()
        if cause := memory.out_of_memory_error(error):
            self._withdraw()
            status.out_of_memory = True
            if state := self._patiently(lambda: memory.snapshot(cause), _SNAPSHOT_TIMEOUT):
                status.failure_files[f"memory_{status.rank}.pickle"] = pickle.dumps(state, 4)
        elif self._stored:
            return None  # That record is the better one: its collectives had not failed yet.
        idle = time.monotonic() - self._last_step
        is_stuck = status.steps_begun == self._steps_seen >= _FEWEST_STEPS and idle > max(
            min(_SUSPICIOUS_PAUSE, self._least_seconds),
            _USUAL_STEPS * min(self._step_times, default=0),
        )
        fails = error is not None and not isinstance(error, KeyboardInterrupt)
        if status.placement.world_size == 1 or not (fails or is_stuck):
            return None
        threads: list[dict[str, Any]] = (
            [{"name": "MainThread", "frames": stacks.of_error(error)}]
            if error
            else stacks.of_threads()
        )
        excuse = stacks.excuse_in(threads[0]["frames"]) if threads and not error else None
        self._store({"error": error and describe(error), "excuse": excuse, "threads": threads})

    def _note_stall(self, idle: float, excuse: str | None) -> None:
        status = self._status
        message = f"no step has begun for {idle:.0f} s; `stepscope RUN` says which rank holds it up"
        status.stall = {
            "code": "stalled",
            "message": message,
            "count": 1,
            "last": round(time.time(), 3),
            "excuse": excuse,
        }

    def _withdraw(self) -> None:
        if self._stored:
            self._stored, self._status.stall = False, None
            self._status.failure_files[f"rank_{self._status.rank}.json"] = None
            self._flush()

    def _store(self, details: dict[str, Any]) -> None:
        status = self._status
        record = {
            "format": FORMAT,
            "pg_status": {},
            "rank": status.rank,
            "world_size": status.placement.world_size,
            "step": status.step,
            "entries": [],
        }
        record |= details | (self._patiently(collectives.flight_record, _RECORDER_TIMEOUT) or {})
        self._stored = True
        status.failure_files[f"rank_{status.rank}.json"] = json.dumps(record, default=str).encode()
        self._flush()

    def _patiently(
        self, read: Callable[[], dict[str, Any]], seconds: float
    ) -> dict[str, Any] | None:
        """A call into a framework whose device has hung may never return."""
        found: list[dict[str, Any]] = []

        def work() -> None:
            try:
                found.append(read())
            except Exception as error:
                self._status.problems.note("dump-failed", f"a dump is left out: {describe(error)}")

        try:
            start_thread("dump", work).join(seconds)
        except RuntimeError:  # No thread can be started while the interpreter exits.
            work()
        return found[0] if found else None
