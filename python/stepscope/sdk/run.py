"""What a training loop calls."""

from collections.abc import Mapping
from time import perf_counter
from types import TracebackType
from typing import Any, overload

from stepscope.sdk import values
from stepscope.sdk.config import encode_config
from stepscope.sdk.lifecycle import ending
from stepscope.sdk.metric_log import DISTURBED, LONGEST_QUEUE
from stepscope.sdk.options import Processes, Tracing
from stepscope.sdk.problems import describe
from stepscope.sdk.profile import Function, Profile
from stepscope.sdk.reader import Timing
from stepscope.sdk.recorder import Recorder
from stepscope.sdk.sessions import Marker

_LARGEST_STEP = 2**62


class Step(Timing):
    """Set `tokens` or `flops` on it before it ends, if they are not known at its start."""

    __slots__ = ("_marker", "_run")

    def __init__(self, run: "Run", number: Any, kind: str, tokens: Any, flops: Any) -> None:
        self._run = run
        self._marker: Marker | None = None
        self.number = number
        self.kind = kind
        self.tokens = tokens
        self.flops = flops
        self.done = None
        self.disturbed = False
        self.since = self.begin = self.end = 0.0

    def __enter__(self) -> "Step":
        run = self._run
        recorder = run._recorder
        if recorder is None or not recorder.recording:
            return self
        try:
            steps = recorder.status.steps
            kind, number = self.kind, self.number
            if type(kind) is not str or kind not in steps:
                kind = self.kind = run._meet_kind(recorder, kind)
            if type(number) is not int or not -_LARGEST_STEP < number < _LARGEST_STEP:
                number = self.number = run._step_number(recorder, number, steps.get(kind, -1) + 1)
            try:
                self._marker = recorder.profiler.begin_step(kind, number)
            finally:
                steps[kind] = number
                last, run._step = run._step, self
                self.begin = perf_counter()
                follows = last is not None and last.end > 0 and last.kind == kind
                self.since = last.end if last is not None and follows else self.begin
        except Exception as error:
            recorder.problems.note_bug(error)
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        run = self._run
        recorder = run._recorder
        if recorder is None or not recorder.recording or not self.begin:
            return
        try:
            run._step = self
            marker, self._marker = self._marker, None
            recorder.profiler.end_step(self, marker)
            if failure is None:
                if self.tokens is not None and type(self.tokens) is not int:
                    self.tokens = values.hold(self.tokens)
                if len(recorder.reader.queue) < LONGEST_QUEUE:
                    recorder.reader.queue.append(self)
        except Exception as error:
            recorder.problems.note_bug(error)


class Run:
    """One process's handle on a run, from `stepscope.init`. No method of it raises."""

    def __init__(self, name: str, path: str, recorder: Recorder | None) -> None:
        self.name = name
        self.path = path
        self._recorder = recorder
        self._step: Step | None = None
        self._holder = values.Holder()
        # For a loop that logs with `step=` and marks no steps: when its last three were logged.
        self._boundaries = (0.0, 0.0, 0.0)

    @property
    def enabled(self) -> bool:
        """False if it is disabled or has finished."""
        return self._recorder is not None and self._recorder.recording

    @property
    def rank(self) -> int:
        return self._recorder.status.place.rank if self._recorder else 0

    def step(
        self, step: int | None = None, kind: str = "train", *, tokens: Any = None, flops: Any = None
    ) -> Step:
        """A context manager around one step. Without a number, steps count from 0.

        `tokens` and `flops` are those of the whole job in this step.
        """
        return Step(self, step, kind, tokens, flops)

    def log(
        self,
        metrics: Mapping[str, Any] | None = None,
        /,
        *,
        step: int | None = None,
        kind: str | None = None,
        **named: Any,
    ) -> None:
        """Records numbers or arrays, at the last step unless told. It never waits for a device."""
        recorder = self._recorder
        if recorder is None or not recorder.recording:
            return
        try:
            now = perf_counter()
            if metrics is not None:
                named = values.flatten(metrics) | named
            current: Timing | None = self._step
            if (
                current is not None
                and (step is None or (type(step) is int and step == current.number))
                and (kind is None or kind == current.kind)
            ):
                step, kind = current.number, current.kind
                disturbed = (
                    current.disturbed if current.end else self._disturbed(recorder, current.since)
                )
            else:
                current, kind = None, recorder.status.main_kind if kind is None else str(kind)
                step, disturbed = self._log_without_a_marked_step(recorder, step, kind, now)
            flags = DISTURBED if disturbed else ""
            for value in named.values():
                if type(value) is not float:
                    named = self._set_arrays_aside(
                        recorder, named, (now, step, kind, flags), current
                    )
                    break
            if len(recorder.log.rows) >= LONGEST_QUEUE:
                recorder.problems.note(
                    "metrics-dropped", "metrics come faster than they are stored"
                )
            elif named:
                recorder.log.rows.append((now, step, kind, flags, named))
        except Exception as error:
            recorder.problems.note("metric-unreadable", f"metrics are left out: {describe(error)}")

    @overload
    def profile(self, name: Function, /) -> Function: ...
    @overload
    def profile(
        self,
        name: str | None = None,
        *,
        processes: Processes = "all",
        tracing: Tracing | None = None,
    ) -> Profile: ...
    def profile(
        self, name: Any = None, *, processes: Processes = "all", tracing: Tracing | None = None
    ) -> Any:
        """A capture: a context manager, a decorator, or `start()` and `stop()`."""
        if callable(name):
            return self.profile(processes=processes, tracing=tracing)(name)
        return Profile(lambda: self._recorder, name, processes, tracing)

    def serve_xprof(self, port: int = 9999) -> None:
        """Lets XProf's own tools capture, once the job has started JAX.

        JAX's server listens on all interfaces without authentication. `stepscope capture RUN` does
        not need it.
        """
        if self._recorder is not None:
            self._recorder.xprof_port = port
            self._recorder.serve_xprof()

    def update_config(self, config: Any) -> None:
        """Adds or replaces top-level keys."""
        if (recorder := self._recorder) and recorder.recording:
            try:
                recorder.status.config = recorder.status.config | encode_config(config)
            except Exception as error:
                recorder.problems.note("config-unreadable", describe(error))

    def finish(self, error: BaseException | None = None) -> None:
        """Stores what is left, and ends the run as completed or, with an error, as failed.

        The end of the process does this by itself.
        """
        if self._recorder is not None:
            self._recorder.end(*ending(error), urgent=False)

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.finish(error)

    @staticmethod
    def _meet_kind(recorder: Recorder, kind: object) -> str:
        name = str(kind).encode(errors="replace").decode()
        recorder.settle()
        recorder.status.meet_kind(name)
        recorder.reader.main_kind = recorder.status.main_kind
        return name

    @staticmethod
    def _step_number(recorder: Recorder, given: Any, fallback: int) -> int:
        if given is None:
            return fallback
        try:
            number = int(given)
            if -_LARGEST_STEP < number < _LARGEST_STEP:
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        recorder.problems.note(
            "step-unreadable", f"{given!r} is no step number; {fallback} is used"
        )
        return fallback

    @staticmethod
    def _disturbed(recorder: Recorder, since: float) -> bool:
        return recorder.windows.at_work is not None or recorder.windows.quiet_since > since

    def _log_without_a_marked_step(
        self, recorder: Recorder, step: Any, kind: str | None, now: float
    ) -> tuple[int | None, bool]:
        status = recorder.status
        if status.place.assumed:
            recorder.settle()
        recorder.profiler.notice_other_tracers()
        if step is None:
            last = status.steps.get(kind or "", status.step)
            return last, recorder.windows.at_work is not None
        number = self._step_number(recorder, step, status.logged_step or 0)
        if number != status.logged_step:
            status.logged_step = number
            self._boundaries = (*self._boundaries[1:], now)
        # Trainers log a step's time once the next has begun, so the one before counts too.
        return number, self._disturbed(recorder, self._boundaries[0])

    def _set_arrays_aside(
        self,
        recorder: Recorder,
        named: dict[str, Any],
        heading: tuple[float, int | None, str | None, str],
        timing: Timing | None,
    ) -> dict[str, Any]:
        """Hands what is not a plain number to the reader, and returns the rest."""
        reader = recorder.reader
        plain: dict[str, float] = {}
        arrays: dict[str, Any] = {}
        in_flight = False
        for name, value in named.items():
            kind = type(value)
            if kind is float or (kind is int and -_LARGEST_STEP < value < _LARGEST_STEP):
                plain[name] = value
            elif kind is dict or (not hasattr(value, "shape") and isinstance(value, Mapping)):
                flat = values.flatten(value, f"{name}/")
                plain |= self._set_arrays_aside(recorder, flat, heading, timing)
            elif value is not None:
                value = arrays[name] = self._holder.hold(name, value)
                if timing is not None and reader.follows_devices and hasattr(value, "is_ready"):
                    timing.done = timing.done or timing.begin
                    in_flight = in_flight or not values.is_ready(value)
        if len(reader.queue) >= LONGEST_QUEUE:
            recorder.problems.note("metrics-dropped", "arrays come faster than they are computed")
        elif arrays:
            reader.queue.append((*heading, arrays, timing, in_flight))
            if in_flight:
                reader.wake.set()
        return plain
