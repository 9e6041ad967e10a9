"""Decides when to capture: by schedule, on demand, by sampling and after a slow step."""

import contextlib
import math
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from stepscope.sdk.base import start_thread
from stepscope.sdk.base.storage import Store
from stepscope.sdk.capture.inbox import Inbox
from stepscope.sdk.capture.manager import CaptureManager
from stepscope.sdk.capture.options import Sampling, Trigger
from stepscope.sdk.capture.sampling import Sampler
from stepscope.sdk.capture.schedule import Schedule
from stepscope.sdk.capture.window import Request, Source
from stepscope.sdk.job.status import Status, is_evaluation
from stepscope.sdk.metrics.step_times import StepTimes, Timing
from stepscope.sdk.profilers.jax_session import jax_step_marker
from stepscope.sdk.profilers.session import BusyError, Marker, Tracing

# A capture of steps ends when no step has begun or ended for both this long and this many medians.
_STALL_SECONDS, _STALL_STEPS = 120, 20
_LONGEST_LOOKAHEAD_STEPS = 10_000
_LONGEST_DELAY_SECONDS, _RETRY_SECONDS = 600, 0.1


@dataclass(frozen=True)
class Plan:
    schedules: tuple[Schedule, ...]
    sampling: Sampling | None
    trigger: Trigger | None
    tracing: Tracing


class Scheduler:
    """The training thread calls `begin_step` and `end_step`. Background threads call the rest."""

    def __init__(
        self, plan: Plan, status: Status, manager: CaptureManager, times: StepTimes
    ) -> None:
        self.plan = plan
        self._status = status
        self._manager = manager
        self._times = times
        self._inbox = Inbox(status, manager, plan.tracing)
        self._waiting: list[Request] = []  # On-demand requests for steps that have not begun.
        self._counts: Counter[str] = Counter()
        sampling = plan.sampling
        self._sampler = Sampler(sampling, plan.tracing, status, manager) if sampling else None
        self._slow_step: Timing | None = None
        self._triggers = 0
        self._cooldown_end = 0.0
        if plan.trigger is not None:
            times.on_timed = self._check_for_slowness

    def begin_step(self, kind: str, step: int) -> Marker | None:
        """If any profiler is recording, enters the step's marker and returns it."""
        manager = self._manager
        if manager.window is not None:
            manager.close_if_requested()
        if self.plan.schedules:
            self._follow_schedules(kind, step)
        if self._waiting:
            self._follow_requests(kind, step)
        if self._slow_step is not None and self._slow_step.kind == kind:
            self._follow_slow_step(self._slow_step)
        if self._sampler is not None and perf_counter() >= self._sampler.due:
            has_schedule = partial(self._schedule_starts_within, kind, step)
            self._sampler.before_step(kind, step, self._times.median, has_schedule)

        window = manager.window
        is_other_kind = window is not None and window.steps.kind not in (None, kind)
        if is_other_kind and window and window.request.source is Source.SAMPLE:
            manager.close(window, f"{kind} steps began")
        if window is not None and window.is_recording:
            steps = window.steps
            steps.kind, steps.last_activity = steps.kind or kind, perf_counter()
            if steps.kind == kind:
                steps.first, steps.last = step if steps.first is None else steps.first, step
            marker = window.session.mark(kind, step)
        elif manager.jax_is_tracing():
            manager.notice_other_profilers()
            marker = jax_step_marker(kind, step)
        else:
            return None
        marker.__enter__()
        return marker

    def end_step(self, step: Timing, marker: Marker | None, host_is_ahead: bool) -> None:
        """Sets the step's end, and whether a profiler disturbed it."""
        manager = self._manager
        window = None  # The window that has recorded this step, if any.
        if marker is not None:
            if (current := manager.window) is not None and current.is_recording:
                window = current
                window.session.end_mark(marker)
            else:
                marker.__exit__(None, None, None)
        step.end = perf_counter()
        manager.notice_other_profilers()
        step.disturbed = manager.was_profiled(step.since)
        if self._sampler is not None and self._sampler.window is not None:
            self._sampler.after_step(self._sampler.window, step, self._times.median or 0)
        if window is not None and window.steps.kind == step.kind:
            window.steps.completed += 1
            window.steps.last_activity = step.end
            if window.steps.completed >= (window.request.steps or math.inf):
                manager.close(window)
        elif self.plan.trigger is not None and not step.disturbed and not host_is_ahead:
            self._check_for_slowness(step, step.end - step.since)

    def _applies(self, schedule: Schedule, kind: str) -> bool:
        if schedule.kind is not None:
            return kind == schedule.kind
        return kind == self._status.main_kind and not is_evaluation(kind)

    def _follow_schedules(self, kind: str, step: int) -> None:
        count = self._counts[kind]
        self._counts[kind] = count + 1
        for schedule in self.plan.schedules:
            if schedule.starts(count, step) and self._applies(schedule, kind):
                stem = "step" if schedule.kind in (None, "train") else f"{kind}_step"
                name, ranks = self._manager.unique_name(f"{stem}_{step}"), schedule.processes
                tracing = schedule.tracing or self.plan.tracing
                request = Request(name, Source.SCHEDULE, ranks, tracing, schedule.steps, kind=kind)
                if self._manager.includes_me(ranks):
                    self._manager.open_or_refuse(request)

    def _schedule_starts_within(self, kind: str, step: int, steps: int) -> bool:
        count = self._counts[kind] - 1
        return any(
            self._applies(schedule, kind) and schedule.starts(count + ahead, step + ahead)
            for schedule in self.plan.schedules
            if self._manager.includes_me(schedule.processes)
            for ahead in range(1, min(steps, _LONGEST_LOOKAHEAD_STEPS))
        )

    def _check_in_time(self, request: Request) -> None:
        # During `begin_step`, the status still holds the step before the one that begins.
        begun = self._status.steps.get(request.kind or self._status.main_kind or "", -1)
        if request.start_step is not None and begun >= request.start_step:
            raise BusyError(f"the request arrived after step {request.start_step} had begun")

    def _follow_requests(self, kind: str, step: int) -> None:
        for request in sorted(self._waiting, key=lambda r: (r.start_step or 0, r.name)):
            if self._inbox.is_wanted(request):
                is_due = step >= (request.start_step or 0)
                if not is_due or kind != (request.kind or self._status.main_kind):
                    continue
                try:
                    self._check_in_time(request)
                    if self._schedule_starts_within(kind, step, request.steps or 1):
                        raise BusyError("it would overlap a scheduled capture")
                    self._manager.open(replace(request, kind=kind))
                except BusyError as error:
                    # A lone process can wait. Several must be asked again, for a common later step.
                    if request.start_step is None:
                        continue
                    self._manager.decline(request, "refused", str(error), retry=True)
            self._waiting.remove(request)

    def _check_for_slowness(self, step: Timing, seconds: float) -> None:
        """While the host is ahead of the device, the device reader's thread calls this instead."""
        trigger, median = self.plan.trigger, self._times.median
        if (
            trigger is not None
            and median is not None
            and seconds > max(median * trigger.factor, median + trigger.min_excess)
            and step.kind == self._status.main_kind
            and step.end >= self._cooldown_end
            and self._triggers < trigger.limit
            and self._manager.includes_me(trigger.processes)
        ):
            self._triggers += 1
            self._cooldown_end = step.end + trigger.cooldown
            self._slow_step = step

    def _follow_slow_step(self, step: Timing) -> None:
        self._slow_step = None
        if trigger := self.plan.trigger:
            name = self._manager.unique_name(f"slow_step_{step.number}")
            ranks, tracing = (self._status.rank,), trigger.tracing or self.plan.tracing
            request = Request(name, Source.TRIGGER, ranks, tracing, trigger.steps, kind=step.kind)
            with contextlib.suppress(BusyError):
                self._manager.open(request)

    def poll(self, store: Store) -> None:
        for request in self._inbox.poll(store):
            if request.seconds is not None:
                start_thread("timer", self._capture_timed, request)
                continue
            try:
                self._check_in_time(request)
                self._waiting.append(request)
            except BusyError as error:
                self._manager.decline(request, "refused", str(error), retry=True)

    def _capture_timed(self, request: Request) -> None:
        time.sleep(min(max((request.start_time or 0) - time.time(), 0), _LONGEST_DELAY_SECONDS))
        while self._inbox.is_wanted(request) and self._status.phase == "active":
            try:
                if window := self._manager.open(request):
                    self._manager.close_when_time_is_up(window)
                return
            except BusyError as error:
                if request.start_time is not None:
                    self._manager.decline(request, "refused", str(error), retry=True)
                    return
            time.sleep(_RETRY_SECONDS)

    def tick(self) -> None:
        self._manager.notice_other_profilers()
        window = self._manager.window
        if window is not None and window.is_recording and window.request.steps is not None:
            limit = max(_STALL_SECONDS, _STALL_STEPS * (self._times.median or math.inf))
            if perf_counter() - window.steps.last_activity > limit:
                reason = "the job stopped taking steps"
                if window.session.pauses_job:
                    self._manager.request_stop(window, reason)
                else:
                    self._manager.close(window, reason, graceful=False)
        if self._sampler is not None:
            self._sampler.tick()
