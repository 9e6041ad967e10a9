"""What a pair of jobs differ in, and the training loop that runs both in either framework."""

import json
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planted.plan import Job

ROUNDS = 5
STEPS = 7
LOADER = "load_batch"
LOADER_THREADS = 4


@dataclass
class Pair:
    folder: str
    kind: str
    variant: str
    block: str  # The kind of layer.
    layers: int
    width: int
    size: float  # The cost of the fault, in healthy steps.
    factor: int  # How many times too slow the loader, the layer or the rank is.
    place: int  # The layer or the rank at fault.

    def change(self) -> list[str]:
        """The options that tell `what-if` about the fix."""
        return {
            "prefetched": ["--fix", "input-bound"],
            "faster": ["--scale", f"range:{LOADER}={1 / self.factor:.6f}"],
            "runs-ahead": ["--fix", "host-sync"],
            "host": ["--fix", "straggler"],
            "more-work": ["--fix", "straggler"],
            "repeated": ["--scale", f"scope:*layer_{self.place}*={1 / self.factor:.6f}"],
            "asynchronous": ["--fix", "exposed-communication"],
        }[self.variant]

    def capture_folder(self, side: str, turn: int) -> Path:
        return Path(self.folder) / f"{side}-{turn}"

    def timed(self, side: str) -> dict[Path, float]:
        """Each round's folder, and its mean step in milliseconds."""
        timers = Path(self.folder).glob(f"{side}-*.ms")
        return {timer.with_suffix(""): float(timer.read_text()) for timer in timers}

    def repeats(self, layer: int, fixed: bool) -> int:
        return self.factor if self.kind == "layer" and layer == self.place and not fixed else 1

    def batches(self, rank: int, fixed: bool) -> int:
        return (
            self.factor if self.variant == "more-work" and rank == self.place and not fixed else 1
        )


def read_pairs(path: str | Path) -> list[Pair]:
    return [Pair(**pair) for pair in json.loads(Path(path).read_text())]


def median_seconds(action: Callable[[], object]) -> float:
    def durations() -> Iterator[float]:
        for _ in range(5):
            started = time.perf_counter()
            action()
            yield time.perf_counter() - started

    return statistics.median(durations())


def time_steps(pair: Pair, job: Job, fixed: bool, delay: float, folder: Path) -> float:
    """Captures the job, and returns its own timer's mean of a steady step in seconds."""
    prefetches = pair.variant == "prefetched" and fixed
    runs_ahead = pair.kind == "sync" and fixed
    starts = []

    with ThreadPoolExecutor(LOADER_THREADS) as pool, job.capture(str(folder)):
        # Sleeping stands for a disk or a network, and leaves the cores to the model.
        ahead = deque(pool.submit(time.sleep, delay) for _ in range(LOADER_THREADS * prefetches))
        losses: deque[Any] = deque()
        for step in range(STEPS):
            starts.append(time.perf_counter())
            with job.mark_step("train", step):
                if prefetches:
                    with job.annotate(LOADER):
                        ahead.popleft().result()
                        ahead.append(pool.submit(time.sleep, delay))
                elif pair.kind == "loader":
                    with job.annotate(LOADER):
                        time.sleep(delay / pair.factor if fixed else delay)
                elif pair.variant == "host" and job.rank == pair.place and not fixed:
                    time.sleep(delay)
                losses.append(job.train(0))
                # Reading the step before keeps the device fed, and the timer in pace with it.
                if len(losses) > runs_ahead:
                    (float if pair.kind == "sync" else job.wait)(losses.popleft())
                if pair.kind == "sync":
                    with job.annotate("log"):
                        time.sleep(delay)
        starts.append(time.perf_counter())
        job.wait(list(losses))
    # The fixed job's first step is not steady, because it fills the queues.
    return (starts[-1] - starts[fixed]) / (STEPS - fixed)


def run(pair: Pair, before: Job, after: Job) -> None:
    """The two jobs take turns, so that a change in the machine's speed affects both alike."""
    median_seconds(lambda: before.wait(before.train(0)))
    delay = pair.size * median_seconds(lambda: after.wait(after.train(0)))
    for turn in range(ROUNDS):
        for side, job in ("before", before), ("after", after):
            job.wait(job.train(0))
            seconds = time_steps(pair, job, side == "after", delay, pair.capture_folder(side, turn))
            if job.rank == 0:
                pair.capture_folder(side, turn).with_suffix(".ms").write_text(str(1000 * seconds))
