"""How often a background thread wakes."""

import sys
import threading
from time import perf_counter


class Pace:
    """Slows down while the job never lets go of Python's lock, since each wake then stops the job.

    A job that waits for its devices, or calls a framework's ops, lets go all the time.
    """

    def __init__(self, usual: float, slowest: float) -> None:
        self._usual, self._slowest = usual, slowest
        self._late_wakes = 0

    @property
    def is_slow(self) -> bool:
        return self._late_wakes >= 4

    @property
    def seconds(self) -> float:
        return self._slowest if self.is_slow else self._usual

    def wait(self, wake: threading.Event) -> None:
        due = perf_counter() + self.seconds
        if not wake.wait(self.seconds):
            # The lock is taken from a thread only after it has kept others waiting this long.
            is_late = perf_counter() - due >= sys.getswitchinterval()
            self._late_wakes = min(self._late_wakes + 1, 8) if is_late else self._late_wakes // 2
        wake.clear()
