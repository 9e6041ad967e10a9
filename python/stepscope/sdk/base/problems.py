"""Failures that are not raised in the job. Each is logged once and listed in the run."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterator
from typing import Any

from stepscope.sdk.base import SdkError
from stepscope.sdk.config.masking import mask_message

logger = logging.getLogger("stepscope")
LONGEST_MESSAGE = 1000
_MOST_ENTRIES = 50


def describe(error: BaseException) -> str:
    """The error in one line, with secrets masked."""
    line = str(error).strip().partition("\n")[0]
    if isinstance(error, OSError) and error.strerror:
        line = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif not isinstance(error, SdkError):
        line = f"{type(error).__name__}: {line}"
    return mask_message(line)


@functools.cache
def warn_once(message: str) -> None:
    """Logs a problem that cannot be listed in a run, such as one in a forked worker."""
    logger.warning("stepscope: %s", message)


class Problems:
    def __init__(self, run_name: str) -> None:
        self._run_name = run_name
        # The lock is reentrant because a signal handler may log while its thread holds the lock.
        self._lock = threading.RLock()
        self._entries: dict[tuple[str, str], dict[str, Any]] = {}

    def note(self, code: str, message: str, subject: str = "") -> None:
        """Problems with the same code and subject are counted in one entry."""
        message = mask_message(message)[:LONGEST_MESSAGE]
        now = round(time.time(), 3)
        with self._lock:
            key = (code, subject if len(self._entries) < _MOST_ENTRIES else "")
            is_new = key not in self._entries
            entry = self._entries.setdefault(key, {"code": code, "count": 0, "first": now})
            entry.update(message=message, count=entry["count"] + 1, last=now)
        if is_new:
            logger.warning("stepscope: run %s: %s", self._run_name, message)

    def note_bug(self, error: Exception) -> None:
        self.note("sdk-error", f"the job goes on after {describe(error)}", type(error).__name__)
        logger.debug("stepscope: where it failed", exc_info=error)

    @contextlib.contextmanager
    def catching_bugs(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note_bug(error)

    def entries(self) -> list[dict[str, Any]]:
        with self._lock:
            return [dict(entry) for entry in self._entries.values()]
