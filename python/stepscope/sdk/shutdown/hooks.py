"""Hooks into exit, fork and SIGTERM to end the open runs, without changing how the job ends."""

import atexit
import contextlib
import ctypes
import faulthandler
import os
import signal
import sys
import threading
from dataclasses import replace
from types import FrameType
from typing import Any, Protocol

from stepscope.sdk.base import frameworks, start_thread
from stepscope.sdk.base.problems import LONGEST_MESSAGE, describe
from stepscope.sdk.config.masking import mask_message
from stepscope.sdk.shutdown.exit_status import ExitRecord, store_at_exit

# If the main thread has not handled SIGTERM after this long, the listener thread does.
_HANDLER_SECONDS = 1.0
# How long the handler waits for the runs to be stored before the process is killed.
_ENDING_SECONDS = 20


class OpenRun(Protocol):
    ending_thread: int | None

    def end(
        self, phase: str, reason: str | None, urgent: bool, error: BaseException | None
    ) -> None: ...
    def note_termination(self) -> None: ...
    def become_worker(self) -> None: ...
    def exit_record(self) -> ExitRecord | None: ...


def outcome_of(error: BaseException | None) -> tuple[str, str | None]:
    """The phase and the reason for a run that ends with this exception, or with none."""
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "completed", None
    if isinstance(error, SystemExit):
        return "failed", f"exit status {error.code if isinstance(error.code, int) else 1}"
    return "failed", describe(error).removesuffix(": ")


def _native_handler() -> int:
    """The address of the SIGTERM handler. `signal.getsignal` misses those set by native code."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
    return int(prototype(("PyOS_getsig", ctypes.pythonapi))(signal.SIGTERM) or signal.SIG_DFL)


class ShutdownHooks:
    def __init__(self) -> None:
        self.runs: list[OpenRun] = []
        # A failed exit changes the last run that the job finished, and those that its hooks finish.
        self._finished: list[ExitRecord] = []
        self._finished_at_exit: list[ExitRecord] = []
        self._pid: int | None = None
        self._previous: Any = None
        self._python_handler: int | None = None
        self._chained = False
        self._owns_wakeup_fd = False
        self._pipe = -1
        self._handled = threading.Event()
        self._ahead_of_jax = False

    def add(self, run: OpenRun) -> None:
        self.runs.append(run)
        if self._pid is None:
            os.register_at_fork(after_in_child=self._after_fork)
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._hook_this_process()

    def remove(self, run: OpenRun) -> None:
        """Takes note that a run has ended. A failed exit may still change its phase."""
        with contextlib.suppress(ValueError):
            self.runs.remove(run)
        record = run.exit_record()
        if threading.main_thread().is_alive():
            self._finished = [record] if record else []
        elif record:
            self._finished_at_exit.append(record)

    def stay_first_at_exit(self) -> None:
        """Registers our exit hook again, so that it executes before JAX's releases the devices."""
        if not self._ahead_of_jax and frameworks.loaded("jax"):
            self._ahead_of_jax = True
            atexit.register(self._at_exit)

    def _hook_this_process(self) -> None:
        atexit.register(self._at_exit)
        processes = sys.modules.get("multiprocessing")
        if processes is not None and processes.parent_process() is not None:
            from multiprocessing.util import Finalize

            # Before Python 3.13, a multiprocessing child skips `atexit`. It calls its finalizers
            # instead, while the exception that ends it is still being handled.
            Finalize(
                None,
                lambda: self._end_all(*outcome_of(sys.exc_info()[1]), error=sys.exc_info()[1]),
                exitpriority=0,
            )
        listening, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        start_thread("signals", self._listen, listening)
        self._previous = signal.getsignal(signal.SIGTERM)
        if self._previous == signal.SIG_IGN:
            return
        foreign = not callable(self._previous) and _native_handler() != signal.SIG_DFL
        if not foreign and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)
            self._python_handler = _native_handler()
            taken = signal.set_wakeup_fd(self._pipe, warn_on_full_buffer=False)
            self._owns_wakeup_fd = taken == -1
            if not self._owns_wakeup_fd:
                signal.set_wakeup_fd(taken)
        self.watch_native_handler()

    def watch_native_handler(self) -> None:
        """Listens to SIGTERM beside a native handler, such as that of `jax.distributed`.

        A Python handler would replace the native one, but `faulthandler` passes the signal on. It
        must not dump other threads' stacks, which change as it reads them and can crash the job.
        """
        known = (signal.SIG_DFL, signal.SIG_IGN, self._python_handler)
        if not self._chained and _native_handler() not in known:
            self._chained = True
            faulthandler.register(signal.SIGTERM, self._pipe, all_threads=False, chain=True)

    def _listen(self, pipe: int) -> None:
        while received := os.read(pipe, 1 << 16):
            # Python's wakeup writes the signal's number, while `faulthandler` writes a stack.
            if signal.SIGTERM in received or (self._chained and b"Stack" in received):
                self._note_termination()
            is_ours = signal.getsignal(signal.SIGTERM) == self._on_sigterm
            fatal = signal.SIGTERM in received and is_ours and not callable(self._previous)
            # A main thread that is stuck in a collective cannot handle it, yet SIGTERM must kill.
            if fatal and not self._handled.wait(_HANDLER_SECONDS):
                self._preempt()
                ctypes.pythonapi.PyOS_setsig(signal.SIGTERM, ctypes.c_void_p(0))
                os.kill(os.getpid(), signal.SIGTERM)

    def _preempt(self) -> None:
        self._end_all("preempted", "SIGTERM", urgent=True)

    def _note_termination(self) -> None:
        for run in list(self.runs):
            run.note_termination()

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        ending_here = any(run.ending_thread == threading.get_ident() for run in self.runs)
        if ending_here and self._owns_wakeup_fd and not callable(self._previous):
            return  # This thread is storing a run. The listener kills the process afterwards.
        self._handled.set()
        # A handler that the job set later may call this one, and expects to go on afterwards.
        is_last = signal.getsignal(signal.SIGTERM) == self._on_sigterm
        fatal = is_last and not callable(self._previous)
        # The interrupted code may hold any lock, so the work is left to another thread.
        task = self._preempt if fatal else self._note_termination
        with contextlib.suppress(RuntimeError):
            start_thread("ending", task).join(_ENDING_SECONDS if fatal else _HANDLER_SECONDS)
        if fatal:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)
            os._exit(128 + signal.SIGTERM)  # A container's first process ignores the signal.
        if callable(self._previous):
            self._previous(number, frame)

    def _at_exit(self) -> None:
        runs = list(self.runs)
        # The exit status goes to the runs that are still open, or else to the last finished one.
        finished = list(self._finished_at_exit) or ([] if runs else self._finished)
        # Python keeps an uncaught exception here. One at an interactive prompt ended nothing.
        error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        phase, reason = outcome_of(error) if error else ("ended", "its exit status is not known")
        self._end_all(phase, reason, error=error)
        self._finished, self._finished_at_exit = [], []
        reason = mask_message(reason or "")[:LONGEST_MESSAGE] if error else None
        records = [record for run in runs if (record := run.exit_record())]
        records += [replace(record, finished=True, reason=reason) for record in finished]
        if records:
            with contextlib.suppress(Exception):
                store_at_exit(records)

    def _end_all(
        self,
        phase: str,
        reason: str | None,
        urgent: bool = False,
        error: BaseException | None = None,
    ) -> None:
        for run in list(self.runs):
            run.end(phase, reason, urgent, error)

    def _after_fork(self) -> None:
        """Removes the hooks in a forked child, such as a loader's, so that it ends no run."""
        for run in self.runs:
            run.become_worker()
        self.runs, self._finished, self._finished_at_exit = [], [], []
        self._ahead_of_jax = False
        with contextlib.suppress(ValueError):
            if self._owns_wakeup_fd:
                taken = signal.set_wakeup_fd(-1)
                if taken != self._pipe:
                    signal.set_wakeup_fd(taken)
            if self._chained:
                faulthandler.unregister(signal.SIGTERM)
            if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
                signal.signal(signal.SIGTERM, self._previous or signal.SIG_DFL)
        self._owns_wakeup_fd = self._chained = False


HOOKS = ShutdownHooks()
