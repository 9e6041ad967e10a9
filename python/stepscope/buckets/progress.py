"""Reports the progress of a long transfer on standard error."""

import sys
import threading
from typing import Any

_SMALLEST_REPORTED = 1 << 20
_TERMINAL_SECONDS, _LOG_SECONDS = 2, 20


class Progress:
    """Prints whole lines. In a terminal, the C++ program redraws each over the last."""

    def __init__(self, verb: str, total: int) -> None:
        self._verb = verb
        self._total = total
        self._done: dict[str, int] = {}
        self._finished = threading.Event()

    def __enter__(self) -> "Progress":
        if self._total >= _SMALLEST_REPORTED:
            threading.Thread(target=self._report, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._finished.set()

    def set(self, url: str, done: int) -> None:
        self._done[url] = done

    def callback(self, url: str) -> Any:
        from fsspec.callbacks import Callback

        return Callback(hooks={"progress": lambda size, value, **_: self.set(url, value)})

    def _report(self) -> None:
        terminal = sys.stderr.isatty()
        while not self._finished.wait(_TERMINAL_SECONDS if terminal else _LOG_SECONDS):
            share = min(sum(self._done.copy().values()) / self._total, 1)
            line = f"stepscope: {self._verb} {self._total / 2**20:,.1f} MiB: {share:.0%}"
            print("\r\x1b[K" * terminal + line, file=sys.stderr, flush=True)
