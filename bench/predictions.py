"""Compares the step that `what-if` predicts for a fix with the step after the fix is made."""

import math
import os
import random
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from captures import make_or_reuse, run_jobs
from measure import WORK, ask, check
from pairs.pair import ROUNDS, Pair, read_pairs

LOADERS = [("loader", "prefetched"), ("loader", "faster")]
LAYER = ("layer", "repeated")
STRAGGLERS = [("straggler", "host"), ("straggler", "more-work")]
# Name, processes, pairs of each fix, and fixes. On a CPU, PyTorch never runs ahead, and JAX has no
# asynchronous collectives.
GROUPS = [
    ("jax-1", 1, 3, [*LOADERS, *[LAYER] * 2, *[("sync", "runs-ahead")] * 3]),
    ("torch-1", 1, 3, [*LOADERS, *[LAYER] * 2]),
    ("jax-2", 2, 3, STRAGGLERS),
    ("torch-2", 2, 3, STRAGGLERS),
    ("torch-overlap", 2, 9, [("overlap", "asynchronous")]),
]


@dataclass
class Errors:
    """Each is relative to the fixed job's step, which is the median over its rounds."""

    predicted: float
    unchanged: float  # Of predicting that the fix changes nothing.
    noise: float  # Of one round of the fixed job.


def draw_pair(folder: Path, kind: str, variant: str, choose: random.Random) -> Pair:
    layers = choose.randint(2, 3)
    return Pair(
        str(folder),
        kind,
        variant,
        block=choose.choice(["perceptron", "gated", "attention"]),
        layers=layers,
        width=choose.choice([160, 192, 224, 256]),
        # The free core has no room for a longer transfer.
        size=choose.uniform(0.25, 0.6) if kind == "overlap" else 2 ** choose.uniform(-2, 0.75),
        factor=choose.randint(2, 3 if kind == "straggler" else 5),
        place=choose.randrange(2 if kind == "straggler" else layers),
    )


def capture(home: Path, choose: random.Random) -> None:
    share = float(os.environ.get("SHARE", 1))
    for name, processes, count, fixes in GROUPS:
        folder = home / name
        drawn = enumerate(fixes * math.ceil(share * count))
        pairs = [draw_pair(folder / str(i), kind, variant, choose) for i, (kind, variant) in drawn]
        run_jobs(f"pairs.{name.split('-')[0]}_jobs", processes, pairs, folder)


def predict(pair: Pair, turn: int) -> float:
    """A refusal to predict counts as an infinite error."""
    rows = ask("what-if", pair.capture_folder("before", turn), *pair.change())["prediction"]
    return math.inf if not rows or rows[0]["predicted_ms"] is None else rows[0]["predicted_ms"]


def judge(pair: Pair) -> Errors:
    """Each capture gives a prediction of its own, so averaging does not flatter them."""
    before, after = (
        [float(pair.timer_file(side, turn).read_text()) for turn in range(ROUNDS)]
        for side in ("before", "after")
    )
    truth = statistics.median(after)
    predicted = [predict(pair, turn) for turn in range(ROUNDS)]

    def error(steps: list[float]) -> float:
        return statistics.median(abs(step / truth - 1) for step in steps)

    if error(predicted) > 0.1:
        times = (" ".join(f"{ms:.1f}" for ms in steps) for steps in (before, after, predicted))
        print(f"  {pair.folder} {' '.join(pair.change())} ({pair.variant}):", end=" ")
        print("before {}, after {}, predicted {} ms".format(*times))
    return Errors(error(predicted), error(before), error(after))


def predictions() -> bool:
    home = WORK / "pairs"
    seed = make_or_reuse(home, capture)
    print(f"\nPredicted steps against fixes that were made (SEED={seed})")
    by_kind = defaultdict(list)
    for plans in sorted(home.glob("*/plans")):
        for pair in read_pairs(plans):
            by_kind[pair.kind].append(judge(pair))
    everything = [errors for group in by_kind.values() for errors in group]
    print("\n| Fix | Pairs | Median error | Worst | Predicting no change | Between rounds |")
    print("|---|---|---|---|---|---|")
    for kind, group in [*sorted(by_kind.items()), ("all", everything)]:
        print(
            f"| {kind} | {len(group)} | {statistics.median(e.predicted for e in group):.1%} "
            f"| {max(e.predicted for e in group):.1%} "
            f"| {statistics.median(e.unchanged for e in group):.1%} "
            f"| {statistics.median(e.noise for e in group):.1%} |"
        )
    print()
    median = statistics.median(errors.predicted for errors in everything)
    return all(
        [
            check("% median error of the predicted step", 100 * median, 5),
            check("pairs short of 50", max(0, 50 - len(everything)), 0),
        ]
    )
