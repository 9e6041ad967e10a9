"""Stores the status with which the process exits.

Python's `atexit` hooks are not told the status, but the GNU C library's are. Those execute after
Python has shut down, so one writes the status to a helper process and another waits for the helper.
"""

import contextlib
import ctypes
import json
import math
import os
import shlex
import signal
import sys
from dataclasses import asdict, dataclass

from stepscope.sdk.base.storage import open_store

_HELPER = "from stepscope.sdk.shutdown.exit_status import main; main()"
_SHORTEST_TIMEOUT = 5


@dataclass(frozen=True)
class ExitRecord:
    """Names a process's file in a run, which the helper updates with the exit status."""

    run: str
    file: str
    started: float
    timeout: float
    # True if the job ended the run itself. Then only a failed exit changes the phase.
    finished: bool = False
    # Describes the uncaught exception, if there was one.
    reason: str | None = None


def store_at_exit(records: list[ExitRecord]) -> None:
    """Does nothing without the GNU C library, or without an interpreter for the helper."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "on_exit") or not sys.executable or getattr(sys, "frozen", False):
        return
    path = shlex.quote(os.pathsep.join(map(str, sys.path)))
    helper = shlex.join([sys.executable, "-c", _HELPER, json.dumps(list(map(asdict, records)))])
    # If the helper fails, `cat` keeps the pipe open, so that the job gets no SIGPIPE.
    command = f"exec >/dev/null 2>&1; PYTHONPATH={path} {helper} || cat"
    libc.popen.restype = ctypes.c_void_p
    if pipe := ctypes.c_void_p(libc.popen(os.fsencode(command), b"we")):
        # Hooks execute in reverse order: first fputc(status, pipe), and then pclose(pipe).
        libc.__cxa_atexit(libc.pclose, pipe, None)
        libc.on_exit(libc.fputc, pipe)


def main() -> None:
    records = [ExitRecord(**fields) for fields in json.loads(sys.argv[1])]
    received = sys.stdin.buffer.read(1)
    # There is no status if the job was killed while exiting, or re-raised a Ctrl-C's SIGINT.
    status = received[0] if received else None
    signal.alarm(math.ceil(max(_SHORTEST_TIMEOUT, *(record.timeout for record in records))))
    for record in records:
        if (status == 0 and record.finished) or (status is None and not record.reason):
            continue
        with contextlib.closing(open_store(record.run)) as store, contextlib.suppress(OSError):
            process = store.get_json(record.file)
            if process.get("started") != record.started:
                continue  # A restart has taken the file over.
            if status == 0:
                process |= {"phase": "completed", "reason": None}
            elif process["phase"] != "failed":
                process |= {"phase": "failed", "reason": record.reason or f"exit status {status}"}
            store.put_json(record.file, process)
