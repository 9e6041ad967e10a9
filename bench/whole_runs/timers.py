"""A job's own timers, and the plan that it follows."""

import gc
import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STEPS, KILLED_AT, SAVE_EVERY, EVALUATE_EVERY, COLLECT_EVERY = 320, 295, 150, 90, 40
LONGER_FROM = 60  # From this step on the batch has another shape, which recompiles.
LOAD_SECONDS = 0.012


class Timers:
    """Each timer's line has its class, its step, and its time without that of timers inside it."""

    def __init__(self, folder: Path) -> None:
        self.step = 0
        self._folder = folder
        self._file = (folder / "timers.jsonl").open("a", buffering=1)
        self._inner = [0.0]
        self._heap = [[] for _ in range(500_000)]  # type: ignore[var-annotated]
        gc.disable()

    def note(self, name: str, seconds: float) -> None:
        self._file.write(json.dumps([name, self.step, seconds]) + "\n")

    def begin(self) -> float:
        self._inner.append(0.0)
        return time.perf_counter()

    def end(self, name: str, started: float) -> None:
        seconds = time.perf_counter() - started
        self.note(name, seconds - self._inner.pop())
        self._inner[-1] += seconds

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        started = self.begin()
        yield
        self.end(name, started)

    def end_start_up(self) -> None:
        self.note("start-up", time.time() - float(os.environ["LAUNCHED"]))

    def after_step(self) -> None:
        if self.step % COLLECT_EVERY == 0:
            with self("garbage-collection"):
                gc.collect()
        if self.step == KILLED_AT and not (self._folder / "killed").exists():
            (self._folder / "killed").write_text(str(time.time()))
            os.kill(os.getpid(), signal.SIGKILL)
