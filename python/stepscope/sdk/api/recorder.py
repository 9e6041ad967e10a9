"""Connects the parts behind one run, and starts and ends their threads."""

import shlex
import tempfile
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

from stepscope import buckets
from stepscope.sdk.base import frameworks, start_thread
from stepscope.sdk.base.problems import LONGEST_MESSAGE, describe, logger
from stepscope.sdk.base.storage import DiskStore, open_store
from stepscope.sdk.capture.manager import CaptureManager
from stepscope.sdk.capture.scheduler import Plan, Scheduler
from stepscope.sdk.capture.uploader import Uploader
from stepscope.sdk.config.masking import mask_message
from stepscope.sdk.failures.watch import FailureWatch
from stepscope.sdk.job import environment, hardware, identity
from stepscope.sdk.job.status import Status
from stepscope.sdk.metrics.dispatch import DispatchMonitor, PendingWork
from stepscope.sdk.metrics.log import DISTURBED, MetricLog
from stepscope.sdk.metrics.reader import DeviceReader
from stepscope.sdk.metrics.step_times import StepTimes, Workload
from stepscope.sdk.metrics.system import SystemMonitor
from stepscope.sdk.metrics.workers import WorkerChannel
from stepscope.sdk.pauses.hooks import PAUSE_HOOKS
from stepscope.sdk.pauses.record import Pauses
from stepscope.sdk.pauses.sampler import StackSampler
from stepscope.sdk.profilers.jax_session import start_jax_server
from stepscope.sdk.runs.attempts import NewerFormatError
from stepscope.sdk.runs.restart import RunSpec
from stepscope.sdk.runs.writer import Writer
from stepscope.sdk.shutdown.exit_status import ExitRecord
from stepscope.sdk.shutdown.hooks import HOOKS

# A bucket's object cannot be appended to, so a segment is sent again and again until it is full.
_DISK_SEGMENT_BYTES, _BUCKET_SEGMENT_BYTES = 1 << 20, 256 << 10
# The rest are in seconds. These limit the whole ending of a run, however well storage answers.
_LONGEST_END, _LONGEST_END_AFTER_SIGTERM = 600, 10
# The waits for the run's name, for the last logged arrays, and for the watcher thread to end.
_NAME_TIMEOUT, _DEVICE_TIMEOUT, _WATCHER_TIMEOUT = 120, 30, 8
_UNREACHED_TIMEOUT = 5  # The wait for a bucket that has never answered.
_BRIEFLY = 1
_TICK = 0.25


@dataclass(frozen=True)
class Options:
    """The checked arguments of `init`."""

    root: str
    spec: RunSpec
    plan: Plan
    work: Workload
    upload_interval: float
    system_interval: float
    exit_timeout: float
    stall_timeout: float


class Recorder:
    def __init__(self, options: Options, status: Status) -> None:
        root, plan, self.options = options.root, options.plan, options
        self._in_bucket = in_bucket = buckets.is_bucket(root)
        # True in a forked child, which sends what it logs to its parent.
        self.in_worker = False
        self.status = status
        self.recording = True
        self.ending_thread: int | None = None
        self.xprof_port: int | None = None
        self.problems = status.problems
        segment_bytes = _BUCKET_SEGMENT_BYTES if in_bucket else _DISK_SEGMENT_BYTES
        self.log = MetricLog(segment_bytes, self.problems)
        self.times = StepTimes(self.log, options.work, self.problems)
        self.reader = DeviceReader(self.log, self.times, self.problems)
        self.dispatch = DispatchMonitor()
        self.workers = WorkerChannel(self._log_for_worker)
        keep = plan.sampling.keep if plan.sampling else None
        self.uploader = Uploader(open_store(root), status, keep)
        self.captures = CaptureManager(status, self.uploader, lambda: self.path)
        self.scheduler = Scheduler(plan, status, self.captures, self.times)
        self.pauses = Pauses(status, self.log, self.captures)
        self._sampler = StackSampler(status, self.pauses)
        self._system = SystemMonitor()
        self._stopping = threading.Event()
        self._ending = threading.Lock()
        self._ended = threading.Event()
        # Where the run is after its end: in its root, or in a temporary folder if that failed.
        self._stored_at: str | None = None
        interval = options.upload_interval if in_bucket else None
        poll = self.scheduler.poll
        self.writer = Writer(open_store(root), options.spec, status, self.log, interval, poll)
        # On a disk, wait for the first write, so that the run can be found once `init` returns.
        if not in_bucket:
            self.writer.tried.wait(_BRIEFLY)
            if isinstance(failure := self.writer.failure, NewerFormatError):
                self.writer.close()
                self.uploader.close()
                self.reader.close(_BRIEFLY)
                self.workers.close()
                raise failure
        self._failures = FailureWatch(status, options.stall_timeout, self.writer.flush)
        self._watcher = start_thread("watcher", self._watch)
        # The watcher may block on a device that has hung, so steps have a thread of their own.
        self._step_watcher = start_thread("steps", self._watch_steps)
        with self.problems.catching_bugs():
            HOOKS.add(self)
            PAUSE_HOOKS.add(self.pauses)

    @property
    def name(self) -> str:
        """Waits until the run has been chosen."""
        if self.recording and not self.writer.named.is_set():
            self.status.needs_run = True
            self.writer.flush()
            self.writer.named.wait(_NAME_TIMEOUT)
        return self.status.name

    @property
    def path(self) -> str:
        return f"{self.options.root.rstrip('/')}/{self.name}"

    def _log_for_worker(self, step: int | None, kind: str | None, named: dict[str, float]) -> None:
        step = self.status.step if step is None else step
        flags = DISTURBED if self.captures.window else ""
        kind = kind or self.status.main_kind
        self.log.rows.append((time.perf_counter(), step, kind, flags, named))

    def check_devices(self) -> PendingWork | None:
        """Returns the work that is still queued on the devices, if any."""
        try:
            return self.dispatch.check()
        except Exception as error:
            self.problems.note_bug(error)
            return None

    def refresh_frameworks(self) -> None:
        """Picks up a framework, and the rank that it gives, if the job set it up after `init`."""
        if self.status.placement.assumed and (placement := identity.framework_placement()):
            self.status.placement = placement
            self.writer.flush()
        self.captures.find_frameworks()
        HOOKS.stay_first_at_exit()
        PAUSE_HOOKS.install()

    def serve_xprof(self) -> None:
        jax = frameworks.started_jax()
        if jax is None or self.xprof_port is None:
            return
        port, self.xprof_port = self.xprof_port, None
        try:
            start_jax_server(jax, port)
        except Exception as error:
            self.problems.note("server-failed", f"no profiler server on {port}: {describe(error)}")

    def _watch(self) -> None:
        status, interval = self.status, self.options.system_interval
        next_sample = time.monotonic() + min(interval, _BRIEFLY)
        while True:
            stopping = self._stopping.is_set()
            with self.problems.catching_bugs():
                self.refresh_frameworks()
                self._describe_hardware()
                status.usual_step, status.usual_lag = self.times.median, self.times.usual_lag
                if status.rank == 0 and not status.source:
                    try:
                        status.software = environment.software()
                    finally:
                        status.source = environment.commit()
                        self.writer.flush()
                if stopping or time.monotonic() >= next_sample:
                    next_sample = time.monotonic() + interval
                    self._sample_system()
                if not stopping:
                    self.serve_xprof()
                    self.scheduler.tick()
                    HOOKS.watch_native_handler()
            if stopping:
                return
            # The job has imported and started its frameworks by the time that it has a pace.
            is_settled = self.times.median is not None and self.scheduler.plan.sampling is None
            self._stopping.wait(min(_BRIEFLY if is_settled else _TICK, interval))

    def _watch_steps(self) -> None:
        next_check = 0.0
        while not self._stopping.wait(self._sampler.next_interval()):
            with self.problems.catching_bugs():
                self._sampler.tick()
                if (now := time.monotonic()) >= next_check:
                    next_check = now + _TICK
                    self._failures.tick()
        with self.problems.catching_bugs():
            self._sampler.close()

    def _describe_hardware(self) -> None:
        known = self.status.hardware
        # JAX's devices are fixed once it has started, while PyTorch takes GPUs one by one.
        is_fixed = "slices" in known
        if is_fixed or not (found := hardware.devices(self.status.placement.world_size)):
            if not known and self.status.steps and frameworks.loaded("torch"):
                self.status.hardware = {"platform": "cpu", "device_kind": "cpu"}
            return
        self.status.hardware = found
        peak = hardware.peak_flops(found["device_kind"], hardware.cores())
        if peak and found["devices"] and self.options.work.peak_flops is None:
            self.times.work = replace(self.times.work, peak_flops=peak * found["devices"])

    def _sample_system(self) -> None:
        if values := self._system.sample():
            self.log.rows.append((time.perf_counter(), self.status.step, "system", "", values))

    def note_termination(self) -> None:
        self.status.terminated = True
        self.reader.wake.set()
        self.writer.flush()

    def become_worker(self) -> None:
        self.recording = False
        self.in_worker = True
        self.workers.become_worker()
        PAUSE_HOOKS.remove(self.pauses)
        self._ended.set()

    def exit_record(self) -> ExitRecord | None:
        """After `end`, names the file that the exit status may still change."""
        status = self.status
        if self._stored_at is None or status.phase == "preempted":
            return None
        file = f"processes/{status.rank}.json"
        return ExitRecord(self._stored_at, file, status.started, self.options.exit_timeout)

    def end(
        self, phase: str, reason: str | None, urgent: bool, error: BaseException | None = None
    ) -> None:
        """Stores what is left. `urgent` is for a process that is about to be killed."""
        if self._ended.is_set():
            return
        if not self._ending.acquire(blocking=False):
            self._ended.wait(_LONGEST_END_AFTER_SIGTERM)
            return
        self.ending_thread = threading.get_ident()
        try:
            self._end(phase, reason, urgent, error)
        except Exception as bug:
            self.problems.note_bug(bug)
        finally:
            self._ended.set()
            HOOKS.remove(self)

    def _end(
        self, phase: str, reason: str | None, urgent: bool, error: BaseException | None
    ) -> None:
        self.recording = False
        status = self.status
        status.needs_run = True
        deadline = time.monotonic() + (_LONGEST_END_AFTER_SIGTERM if urgent else _LONGEST_END)
        graceful = phase in ("completed", "ended") and not status.terminated
        self._stopping.set()
        self._step_watcher.join(_BRIEFLY)
        with self.problems.catching_bugs():
            self._failures.end(phase, error)
        PAUSE_HOOKS.remove(self.pauses)
        self.workers.close()
        if graceful and self.dispatch.host_is_ahead:
            self.reader.add_check(self.check_devices())
        self.reader.close(_DEVICE_TIMEOUT if graceful else _BRIEFLY)
        self.writer.flush()
        self.captures.shut_down(graceful, (deadline - time.monotonic()) / 2)
        self._watcher.join(_BRIEFLY if urgent else _WATCHER_TIMEOUT)
        # Captures go first, because whoever waits for one gives up when the run ends.
        answered = time.monotonic()
        while not self.uploader.is_idle() and self._may_wait(answered, deadline):
            if not self.uploader.failing:
                answered = max(answered, self.writer.last_success)
            self.uploader.retry_soon()
            time.sleep(0.02)
        if status.terminated:
            phase, reason = "preempted", "SIGTERM"
        status.phase, status.reason = phase, reason and mask_message(reason)[:LONGEST_MESSAGE]
        ticket = self.writer.flush()
        while not self.writer.has_stored(ticket, 2 * _TICK):
            if not self._may_wait(max(answered, self.writer.last_success), deadline):
                break
        stored = self.writer.has_stored(ticket, 0) and self.uploader.is_idle()
        self.writer.close()
        self.uploader.close()
        self._stored_at = self.path if stored else self._save_unstored()

    def _may_wait(self, answered: float, deadline: float) -> bool:
        """Whether to go on waiting for storage, which last worked at the time `answered`."""
        failure, timeout = self.writer.failure, self.options.exit_timeout
        # A network may recover within seconds, but a disk or a bucket that refuses will not.
        if self._in_bucket and failure is not None and buckets.NO_ANSWER in str(failure):
            timeout = timeout if self.writer.last_success else min(timeout, _UNREACHED_TIMEOUT)
        elif failure is not None or (self.uploader.failing and not self._in_bucket):
            timeout = min(timeout, _BRIEFLY)
        return time.monotonic() < min(deadline, answered + timeout)

    def _save_unstored(self) -> str | None:
        try:
            folder = Path(tempfile.mkdtemp(prefix="stepscope-unsent-")) / self.status.name
            self.uploader.save_unstored(DiskStore(folder))
            self.writer.save_unstored(DiskStore(folder))
        except OSError as error:
            logger.warning("stepscope: what was not stored is lost: %s", describe(error))
            return None
        command = shlex.join(["stepscope", "upload", str(folder), self.path])
        logger.warning("stepscope: what was not stored is kept here. Send it with: %s", command)
        return str(folder)
