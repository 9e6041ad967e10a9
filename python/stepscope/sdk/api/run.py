"""`Run` and `Step`. The training loop calls these on every step, so they must be cheap."""

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from time import perf_counter
from types import TracebackType
from typing import Any, overload

from stepscope.sdk.api.profile import Function, Profile
from stepscope.sdk.api.recorder import Recorder
from stepscope.sdk.base.problems import describe, warn_once
from stepscope.sdk.capture.options import Processes
from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.job.status import is_evaluation
from stepscope.sdk.metrics import values
from stepscope.sdk.metrics.log import DISTURBED, INITIAL, LONGEST_QUEUE
from stepscope.sdk.metrics.step_times import Timing
from stepscope.sdk.pauses.record import Batch, Pause, Pauses, timed_batches
from stepscope.sdk.profilers.session import Marker, Tracing
from stepscope.sdk.shutdown.hooks import outcome_of

# The step, the kind and the flags under which logged values are stored.
Label = tuple[int | None, str | None, str]
_LARGEST_STEP = 2**62


class Step(Timing):
    """One step. If its `tokens` or `flops` are not known at its start, set them before it ends."""

    __slots__ = ("_marker", "_run", "_snapshots")

    def __init__(self, run: "Run", number: Any, kind: str, tokens: Any, flops: Any) -> None:
        self._run = run
        self._marker: Marker | None = None
        self._snapshots: tuple[Any, Any] = (None, None)
        self.number = number
        self.kind = kind
        self.tokens = tokens
        self.flops = flops
        self.ahead = self.disturbed = False
        self.since = self.begin = self.end = 0.0

    def _snapshot_amounts(self) -> None:
        """Called at both ends of the step, which may donate these arrays or set new ones."""
        tokens, flops = self._snapshots
        if self.tokens is not tokens and type(self.tokens) not in (int, float):
            self.tokens = self._run._snapshotter.snapshot("step's tokens", self.tokens)
        if self.flops is not flops and type(self.flops) not in (int, float):
            self.flops = self._run._snapshotter.snapshot("step's flops", self.flops)
        self._snapshots = (self.tokens, self.flops)

    def __enter__(self) -> "Step":
        run = self._run
        recorder = run._recorder
        if recorder is None or not recorder.recording:
            if recorder is not None and recorder.in_worker:
                warn_once("a forked worker's steps are not recorded; call stepscope.init in it")
            return self
        try:
            steps = recorder.status.steps
            kind, number = self.kind, self.number
            if type(kind) is not str or kind not in steps:
                kind = self.kind = run._add_kind(recorder, kind)
            if type(number) is not int or not -_LARGEST_STEP < number < _LARGEST_STEP:
                if kind == recorder.status.main_kind:
                    recorder.status.counts_steps = number is None
                number = self.number = run._step_number(recorder, number, steps.get(kind, -1) + 1)
            if self.tokens is not None or self.flops is not None:
                self._snapshot_amounts()
            # A check here keeps steps of two kinds from sharing one batch's time.
            changes = run._step is not None and run._step.kind != kind
            if changes and recorder.dispatch.host_is_ahead and recorder.captures.window is None:
                recorder.reader.add_check(recorder.check_devices())
            try:
                self._marker = recorder.scheduler.begin_step(kind, number)
            finally:
                steps[kind] = number
                recorder.status.steps_begun += 1
                last, run._step = run._step, self
                self.begin = perf_counter()
                follows = last is not None and last.end > 0 and last.kind == kind
                self.since = last.end if last is not None and follows else self.begin
                recorder.status.current_step = self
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
            # During a capture, a check would be recorded as if it were the job's own work.
            checks = recorder.captures.window is None and recorder.dispatch.is_due(perf_counter())
            pending = recorder.check_devices() if checks else None
            self.ahead = pending is not None if checks else recorder.dispatch.host_is_ahead
            recorder.scheduler.end_step(self, marker, recorder.dispatch.host_is_ahead)
            recorder.status.periods += 1
            if failure is None and len(recorder.reader.queue) < LONGEST_QUEUE:
                if self.tokens is not None or self.flops is not None:
                    self._snapshot_amounts()
                recorder.reader.queue.append(self)
                if pending is not None:
                    recorder.reader.add_check(pending)
        except Exception as error:
            recorder.problems.note_bug(error)


class Run:
    """One process's handle on a run, from `stepscope.init`. No method of it raises."""

    def __init__(self, name: str, recorder: Recorder | None, warning: str | None = None) -> None:
        self._name = name
        # A warning for `log`, if the run records nothing although the job did not disable it.
        self._warning = warning
        self._handled_at_start = sys.exc_info()[1]
        self._has_logged = False
        self._recorder = recorder
        self._step: Step | None = None
        self._snapshotter = values.Snapshotter()
        # For a loop that passes `step=` and marks no steps: when it first logged its last three.
        self._boundaries = (0.0, 0.0, 0.0)

    @property
    def name(self) -> str:
        """The name given, or NAME~2 and so on if that was taken. Waits until it is chosen."""
        return self._recorder.name if self._recorder else self._name

    @property
    def path(self) -> str:
        """The run's folder, ROOT/NAME."""
        return self._recorder.path if self._recorder else ""

    @property
    def enabled(self) -> bool:
        """False if the run is disabled or has finished."""
        recorder = self._recorder
        return recorder is not None and (recorder.recording or recorder.in_worker)

    @property
    def rank(self) -> int:
        return self._recorder.status.rank if self._recorder else 0

    def step(
        self, step: int | None = None, kind: str = "train", *, tokens: Any = None, flops: Any = None
    ) -> Step:
        """A context manager around one step. Without a number, steps count from 0.

        `tokens` and `flops` are the step's totals over all of the job's processes.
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
        """Records numbers or arrays, by default at the last step. It never waits for a device.

        Values that are logged during an evaluation are stored at the last training step.
        """
        recorder = self._recorder
        if recorder is None or not (recorder.recording or recorder.in_worker):
            if self._warning:
                warn_once(self._warning)
            return
        try:
            now = perf_counter()
            if metrics is not None:
                named = values.flatten(metrics) | named
            if recorder.in_worker:
                recorder.workers.send(step, kind, named)
                return
            step, kind, flags = self._label(recorder, step, kind, now)
            for value in named.values():
                if type(value) is not float:
                    named = self._queue_arrays(recorder, named, now, (step, kind, flags))
                    break
            if len(recorder.log.rows) >= LONGEST_QUEUE:
                message = "metrics come faster than they are stored"
                recorder.problems.note("metrics-dropped", message)
            elif named:
                recorder.log.rows.append((now, step, kind, flags, named))
        except Exception as error:
            recorder.problems.note("metric-unreadable", f"metrics are left out: {describe(error)}")

    @property
    def _pauses(self) -> Pauses | None:
        return self._recorder.pauses if self._recorder else None

    def pause(self, cause: str, name: str = "") -> Pause:
        """A context manager around work that is no step, such as "checkpoint" or "evaluation"."""
        return Pause(self._pauses, str(cause), str(name))

    def batches(self, loader: Iterable[Batch]) -> Iterator[Batch]:
        """Yields the loader's batches, and records the wait for each."""
        return timed_batches(self._pauses, loader)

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
        """Adds or replaces top-level keys of the run's configuration."""
        if (recorder := self._recorder) and recorder.recording:
            try:
                recorder.status.update_config(encode_config(config))
            except Exception as error:
                recorder.problems.note("config-unreadable", describe(error))

    def finish(self, error: BaseException | None = None) -> None:
        """Stores what is left, and ends the run as completed or, with an error, as failed.

        An exception that is being handled counts as an error. Exiting the process also does this.
        """
        # In a `finally` block, this finds the exception that is propagating.
        if error is None and sys.exc_info()[1] is not self._handled_at_start:
            error = sys.exc_info()[1]
        self.__exit__(None, error, None)

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._recorder is not None:
            self._recorder.end(*outcome_of(error), urgent=False, error=error)

    @staticmethod
    def _add_kind(recorder: Recorder, kind: object) -> str:
        name = str(kind).encode(errors="replace").decode()
        recorder.refresh_frameworks()
        recorder.status.add_kind(name)
        # A kind's first step includes compilation, so it must not share its time with later ones.
        recorder.dispatch.must_check = True
        recorder.times.main_kind = recorder.status.main_kind
        if name == recorder.status.main_kind:
            recorder.status.note_loop()
        return name

    @staticmethod
    def _step_number(recorder: Recorder, given: Any, fallback: int) -> int:
        if given is None:
            return fallback
        try:
            if -_LARGEST_STEP < (number := int(given)) < _LARGEST_STEP:
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        message = f"{given!r} is no step number; {fallback} is used"
        recorder.problems.note("step-unreadable", message)
        return fallback

    def _label(self, recorder: Recorder, step: Any, kind: Any, now: float) -> Label:
        status, current = recorder.status, self._step
        if current is None or not (
            (kind is None or kind == current.kind)
            and (step is None or (type(step) is int and step == current.number))
        ):
            return self._label_outside_steps(recorder, step, kind, now)
        captures = recorder.captures
        disturbed = current.disturbed if current.end else captures.was_profiled(current.since)
        flags = DISTURBED if disturbed else ""
        if step is None and current.kind != "train":
            return self._at_training_step(recorder, current.number, current.kind, flags)
        # An evaluation's last batch may have the number of the training step by chance.
        if kind is None and current.end and step is not None and step == status.step:
            return step, status.main_kind, flags
        return current.number, current.kind, flags

    @staticmethod
    def _at_training_step(
        recorder: Recorder, own: int | None, kind: str | None, flags: str
    ) -> Label:
        """Moves an evaluation's values from its `own` step to the last training step."""
        status = recorder.status
        if status.main_kind != "train" and not is_evaluation(kind or ""):
            return own, kind, flags
        step = status.training_step
        return (own, kind, flags + INITIAL) if step is None else (step, kind, flags)

    def _label_outside_steps(self, recorder: Recorder, step: Any, kind: Any, now: float) -> Label:
        status = recorder.status
        if status.placement.assumed:
            recorder.refresh_frameworks()
        if threading.current_thread() is threading.main_thread():
            status.logs_in_a_loop, self._has_logged = self._has_logged, True
            recorder.captures.close_if_requested()
        recorder.captures.notice_other_profilers()
        if kind is not None:
            kind = str(kind)
        elif not is_evaluation(status.main_kind or ""):
            kind = status.main_kind
        if step is None:
            flags = DISTURBED if recorder.captures.window else ""
            own = status.steps.get(kind or "", status.step)
            return self._at_training_step(recorder, own, kind, flags)
        number = self._step_number(recorder, step, status.logged_step or 0)
        if number != status.logged_step and not is_evaluation(kind or ""):
            status.logged_step = number
            status.steps_begun += 1
            if status.current_step is None:
                if not status.logged_at:
                    status.note_loop()
                status.periods, status.logged_at = status.periods + 1, now
            self._boundaries = (*self._boundaries[1:], now)
        # Trainers log a step's time after the next step has begun, so look back two steps.
        disturbed = recorder.captures.was_profiled(self._boundaries[0])
        return number, kind, DISTURBED if disturbed else ""

    def _queue_arrays(
        self, recorder: Recorder, named: dict[str, Any], now: float, label: Label
    ) -> dict[str, Any]:
        """Queues arrays for the device reader, and returns the plain numbers."""
        plain: dict[str, float] = {}
        arrays: dict[str, Any] = {}
        for name, value in named.items():
            kind = type(value)
            if kind is float or (kind is int and -_LARGEST_STEP < value < _LARGEST_STEP):
                plain[name] = value
            elif kind is dict or (not hasattr(value, "shape") and isinstance(value, Mapping)):
                flat = values.flatten(value, f"{name}/")
                plain |= self._queue_arrays(recorder, flat, now, label)
            elif value is not None:
                arrays[name] = self._snapshotter.snapshot(name, value)
        if len(recorder.reader.queue) >= LONGEST_QUEUE:
            recorder.problems.note("metrics-dropped", "arrays come faster than they are computed")
        elif arrays:
            recorder.reader.queue.append((now, *label, arrays))
        return plain
