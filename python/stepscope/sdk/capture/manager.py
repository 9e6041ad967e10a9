"""Opens and closes capture windows, one at a time, and hands their profiles to the uploader."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from stepscope.sdk.base import frameworks, start_thread
from stepscope.sdk.base.problems import describe
from stepscope.sdk.capture.options import Processes
from stepscope.sdk.capture.uploader import Upload, Uploader
from stepscope.sdk.capture.window import Request, Source, State, Window
from stepscope.sdk.job.identity import folder_name
from stepscope.sdk.job.status import Status
from stepscope.sdk.profilers import jax_session, new_session, torch_session
from stepscope.sdk.profilers.session import BusyError, Destination

# Continuous profiling releases the profiler briefly at each snapshot, so a short gap proves little.
_OTHER_PROFILER_GAP = 2.0
# Seconds to wait for the lock: to open a capture that must start now, or another, or in a hurry.
_LONG_WAIT, _SHORT_WAIT, _HURRIED_WAIT = 5.0, 0.001, 1.0
_POLL_SECONDS = 0.0002


def _never() -> bool:
    return False


class CaptureManager:
    def __init__(self, status: Status, uploader: Uploader, run_path: Callable[[], str]) -> None:
        self.window: Window | None = None  # Set from STARTING until just before DONE.
        self.jax_is_tracing = self._torch_is_tracing = _never
        # When any profiler was last active, and when one that is not ours was.
        self._last_profiled = 0.0
        self._last_other_profiler = -math.inf
        self._status = status
        self._uploader = uploader
        self._run_path = run_path
        self._lock = threading.RLock()  # Held while a window opens or closes.
        self._name_uses: Counter[str] = Counter()
        self._is_shut_down = False

    def find_frameworks(self) -> None:
        self.jax_is_tracing = jax_session.jax_tracer_probe() or _never
        if frameworks.loaded("torch"):
            self._torch_is_tracing = torch_session.torch_is_tracing

    def notice_other_profilers(self) -> None:
        """The job's own profiler and remote captures slow its steps down, just as ours do."""
        if self.window is None and (self.jax_is_tracing() or self._torch_is_tracing()):
            self._last_profiled = perf_counter()
            if self.window is None:  # Ours may have started in the meantime.
                self._last_other_profiler = self._last_profiled

    def was_profiled(self, since: float) -> bool:
        return self.window is not None or self._last_profiled > since

    def unique_name(self, wanted: str) -> str:
        """Processes that skip a capture call this too, so that all agree on later names."""
        name = wanted = folder_name(wanted, "profile")
        while self._name_uses[name]:
            self._name_uses[wanted] += 1
            name = f"{wanted}_{self._name_uses[wanted]}"
        self._name_uses[name] += 1
        return name

    def includes_me(self, processes: Processes) -> bool:
        return processes == "all" or self._status.rank in processes

    def _new_upload(self, request: Request) -> Upload:
        ranks, size = request.processes, self._status.placement.world_size or math.inf
        ranks = ranks if ranks == "all" else [rank for rank in ranks if rank < size]
        return Upload(request.name, {"source": request.source.value, "processes": ranks})

    def _note(self, request: Request, state: str, reason: str) -> None:
        self._status.problems.note(f"capture-{state}", f"capture {request.name} {state}: {reason}")

    def decline(self, request: Request, state: str, reason: str, retry: bool = False) -> None:
        """Stores a receipt, so that nobody waits for this process's part of the capture."""
        if not retry:
            self._note(request, state, reason)
        if request.source is not Source.SAMPLE:
            upload = self._new_upload(request)
            self._uploader.finish(upload, state=state, reason=reason, retry=retry)
            self._uploader.add(upload)

    def open(self, request: Request) -> Window | None:
        """Raises BusyError if it cannot start yet. If it never can, declines and returns None."""
        timeout = _LONG_WAIT if request.source.must_start_now else _SHORT_WAIT
        if not self._lock.acquire(timeout=timeout):
            raise BusyError("another capture is under way")
        try:
            self._free_the_profiler(request)
            return self._start(request)
        except BusyError:
            raise
        except Exception as error:
            self.decline(request, "failed", describe(error))
            return None
        finally:
            self._lock.release()

    def open_or_refuse(self, request: Request) -> Window | None:
        try:
            return self.open(request)
        except BusyError as error:
            self.decline(request, "refused", str(error))
            return None

    def _free_the_profiler(self, request: Request) -> None:
        source = request.source
        if self._is_shut_down:
            raise BusyError("the run has ended")
        if self._uploader.is_full():
            raise BusyError("too many captures wait to be stored")
        gap = perf_counter() - self._last_other_profiler
        if not source.must_start_now and gap < _OTHER_PROFILER_GAP:
            raise BusyError("another profiler is in use")
        other = self.window
        yields = other and other.request.source.is_low_priority and not source.is_low_priority
        # A timed capture opens on a background thread, which cannot pause the job.
        if other and yields and (request.seconds is None or not other.session.pauses_job):
            self.close(other, f"it gave way to {request.name}", interrupted=True)
        if other := self.window:
            if other.is_recording:
                raise BusyError(f"it overlaps capture {other.request.name}")
            if not source.must_start_now and request.start_step is None:
                raise BusyError(f"capture {other.request.name} is being gathered")
            other.wait_until(State.DONE)

    def _start(self, request: Request) -> Window:
        can_pause_job = self._status.main_kind is not None or self._status.logs_in_a_loop
        upload = self._new_upload(request)

        def destination() -> Destination:
            path = self._run_path()
            upload.name = self._uploader.free_name(upload.name)
            return path, upload.name

        in_background = request.seconds is not None
        session = new_session(request.tracing, in_background, can_pause_job, destination)
        self.window = window = Window(request, session, upload)
        try:
            session.start(lambda: self._yield_to_the_job(window))
        except BaseException:
            self.window = None
            window.advance(State.DONE)
            raise
        self._uploader.add(window.upload)
        window.advance(State.RECORDING)
        return window

    def close_when_time_is_up(self, window: Window) -> None:
        """Blocks the background thread that opened a timed window."""
        is_early = window.wait_until(State.STOP_REQUESTED, window.request.seconds)
        if window.session.pauses_job and not is_early:
            self.request_stop(window, None)
        else:
            self.close(window, window.stop_reason)

    def request_stop(self, window: Window, reason: str | None) -> None:
        """Leaves the closing to the training thread, or to a timed window's own thread."""
        window.stop_reason = window.stop_reason or reason
        window.advance(State.STOP_REQUESTED)

    def close_if_requested(self) -> None:
        """The training thread calls this, so the job launches no work in the meantime."""
        if (window := self.window) is not None and window.state is State.STOP_REQUESTED:
            self.close(window, window.stop_reason)

    def _interrupt(
        self, window: Window, reason: str, graceful: bool = True, timeout: float | None = None
    ) -> None:
        """Ends a window from any thread. Unless nothing can end it, waits until it is done."""
        self.close(window, reason, interrupted=True, graceful=graceful)
        if window.request.seconds is not None:
            self.request_stop(window, "it was ended early")
        elif window.is_recording:
            return
        window.wait_until(State.DONE, timeout)

    def _yield_to_the_job(self, window: Window) -> None:
        with self._status.problems.catching_bugs():
            self._interrupt(window, "it gave way to the job's own profiler")

    def close(
        self,
        window: Window,
        reason: str | None = None,
        *,
        interrupted: bool = False,
        graceful: bool = True,
    ) -> None:
        """Does nothing if this thread cannot stop the profiler. `reason` explains an early end.

        An interrupted sample is discarded. Unless the close is graceful, it does not count on the
        devices or on the thread that holds the lock, either of which may be stuck.
        """
        if not window.is_recording or window.session.thread not in (None, threading.get_ident()):
            return
        if not self._lock.acquire(timeout=-1 if graceful else _HURRIED_WAIT):
            return
        try:
            if window.is_recording:
                discard = interrupted and window.request.source is Source.SAMPLE
                self._stop(window, reason, discard, graceful)
        finally:
            self._lock.release()

    def _stop(self, window: Window, reason: str | None, discard: bool, graceful: bool) -> None:
        session, steps = window.session, window.steps
        # Waiting for the devices makes sense only while the job launches no more work.
        job_is_paused = session.pauses_job and window.state is State.STOP_REQUESTED
        window.advance(State.COLLECTING)
        facts = {"kind": steps.kind, "first_step": steps.first, "last_step": steps.last}
        window.upload.receipt |= facts | {"ended": time.time(), "reason": reason}
        try:
            session.stop(may_wait=graceful and (window.request.seconds is None or job_is_paused))
        except Exception as error:
            self._fail(window, error)
            self._release(window)
            return
        try:
            start_thread("collector", self._collect, window, discard)
        except RuntimeError:  # The interpreter is shutting down.
            self._collect(window, discard)
        if session.pauses_job:
            window.wait_until(State.DONE)
        # Returning any sooner would let the profiler record the start of the next step.
        while session.is_still_recording() and not window.wait_until(State.DONE, _POLL_SECONDS):
            pass

    def _collect(self, window: Window, discard: bool) -> None:
        started, upload = time.thread_time(), window.upload
        try:
            profile = window.session.collect()
            if discard:
                if isinstance(profile, Path):
                    profile.unlink(missing_ok=True)
                self._uploader.finish(upload, state="discarded")
            elif window.session.stores_itself:
                self._uploader.finish(upload, state="stored", file=None)
            elif profile is None:
                reason = "its events are in the report of nsys"
                self._uploader.finish(upload, state="external", reason=reason)
            else:
                host = folder_name(self._status.host, "host")
                file = f"{host}-{self._status.rank}{window.session.suffix}"
                size = profile.stat().st_size if isinstance(profile, Path) else len(profile)
                self._uploader.finish(upload, profile, state="stored", file=file, bytes=size)
        except Exception as error:
            self._fail(window, error, "discarded" if discard else "failed")
        window.collection_seconds = time.thread_time() - started
        self._release(window)

    def _fail(self, window: Window, error: Exception, state: str = "failed") -> None:
        self._note(window.request, "failed", describe(error))
        self._uploader.finish(window.upload, state=state, reason=describe(error))

    def _release(self, window: Window) -> None:
        self._last_profiled = perf_counter()
        self.window = None
        window.advance(State.DONE)

    def shut_down(self, graceful: bool, timeout: float) -> None:
        self._is_shut_down = True
        if (window := self.window) is None:
            return
        reason = "the job ended during it"
        if (steps := window.request.steps) is not None:
            reason = f"the job ended after {window.steps.completed} of {steps} steps"
        self._interrupt(window, reason, graceful, timeout)
        # Only another thread could have stopped the profiler, or collecting takes too long.
        if not window.upload.is_final:
            self._uploader.finish(window.upload, state="failed", reason="the job ended during it")
