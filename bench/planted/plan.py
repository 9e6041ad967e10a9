"""What to plant in each capture, and the training loop that plants it in either framework."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOADERS = ["load_batch", "DataLoader", "next(train_iter)", "fetch_data", "input_pipeline", "data"]
CHORES = ["save_checkpoint", "gc", "write_summaries", "snapshot", "upload artifacts"]
KINDS = ["train", "train_step", "update", "Iteration"]


@dataclass
class Plan:
    folder: str
    model: str
    cause: str  # A finding's code, or "healthy".
    size: float  # Its cost, in healthy steps.
    steps: int
    seed: int
    runs_ahead: bool = False  # The loop never waits, so a stall under one step costs nothing.
    graphs: bool = False  # CUDA graphs.

    def record_cost(self, seconds: float) -> None:
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        (Path(self.folder) / "planted_ms").write_text(str(1000 * seconds / self.steps))


def read_plans(path: str) -> list[Plan]:
    return [Plan(**plan) for plan in json.loads(Path(path).read_text())]


@dataclass
class Job:
    """A framework's side of the loop."""

    annotate: Callable[[str], AbstractContextManager[Any]]
    mark_step: Callable[[str, int], AbstractContextManager[Any]]
    capture: Callable[[str], AbstractContextManager[Any]]
    train: Callable[[int], Any]  # Takes how much longer than usual the batch is.
    wait: Callable[[Any], object]
    rank: int = 0
    ranks: int = 1


def healthy_seconds(job: Job) -> float:
    def durations() -> Iterator[float]:
        for _ in range(7):
            started = time.perf_counter()
            job.wait(job.train(0))
            yield time.perf_counter() - started

    return statistics.median(durations())


def run(plan: Plan, job: Job) -> None:
    choose = random.Random(plan.seed)
    healthy = healthy_seconds(job)
    delay = plan.size * healthy
    hidden = healthy if plan.runs_ahead else 0
    loader, chore, kind = choose.choice(LOADERS), choose.choice(CHORES), choose.choice(KINDS)
    spins, between, named = (choose.random() < 0.5 for _ in range(3))
    slow_step, late_rank = choose.randrange(1, plan.steps - 1), choose.randrange(job.ranks)
    lost = 0.0

    def stall(seconds: float, name: str | None = None) -> None:
        nonlocal lost
        started = time.perf_counter()
        seconds = seconds * choose.uniform(0.8, 1.2) + hidden
        with job.annotate(name) if name else nullcontext():
            while spins and time.perf_counter() - started < seconds:
                pass
            time.sleep(0 if spins else seconds)
        lost += time.perf_counter() - started - hidden

    def before_step() -> None:
        if plan.cause == "input-bound":
            stall(delay, loader)
        elif plan.cause == "host-gap":
            stall(delay)
        elif plan.cause == "straggler" and job.rank == late_rank:
            stall(delay, loader if named else None)
        elif named:
            with job.annotate(loader):
                if plan.runs_ahead:
                    time.sleep(healthy / 4)

    with job.capture(plan.folder):
        for step in range(plan.steps):
            if between:
                before_step()
            with job.mark_step(kind, step):
                if not between:
                    before_step()
                longer = 1 + plan.seed % 1000 * 20 + step if plan.cause == "recompile" else 0
                loss = job.train(longer)
                if plan.cause == "host-sync":
                    float(loss)
                    stall(delay, "log" if named else None)
                if not plan.runs_ahead:
                    job.wait(loss)
                if plan.cause == "slow-step" and step == slow_step:
                    stall(delay * plan.steps, chore)
        job.wait(loss)
    if lost > 0:
        plan.record_cost(lost)
    if plan.cause == "straggler" and job.rank == late_rank:
        (Path(plan.folder) / "late_rank").write_text(str(late_rank))
