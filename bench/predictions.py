"""Compares the step that `what-if` predicts for a fix with the step after the fix is made.

A shared machine's speed varies. So each job is captured several times, and its median round by its
own timer stands for it, both before the fix and after.
"""

import math
import os
import random
import shutil
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from captures import make_or_reuse, run_jobs
from measure import WORK, ask, check
from pairs.pair import Pair, read_pairs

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
    """Each is relative to the fixed job's step, in its median round."""

    predicted: float
    unchanged: float  # Of predicting that the fix changes nothing.
    noise: float  # Of the fixed job's other rounds, at their median.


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
    for pair in all_pairs(home):
        keep_median_rounds(pair)


def keep_median_rounds(pair: Pair) -> None:
    for side in "before", "after":
        rounds = pair.timed(side)
        folders = sorted(rounds, key=rounds.__getitem__)
        folders.pop(len(folders) // 2).rename(Path(pair.folder) / side)
        for folder in folders:
            shutil.rmtree(folder)


def all_pairs(home: Path) -> list[Pair]:
    return [pair for plans in sorted(home.glob("*/plans")) for pair in read_pairs(plans)]


def judge(pair: Pair) -> Errors:
    """A refusal to predict counts as an infinite error."""
    before = statistics.median(pair.timed("before").values())
    others = sorted(pair.timed("after").values())
    after = others.pop(len(others) // 2)
    rows = ask("what-if", Path(pair.folder) / "before", *pair.change())["prediction"]
    predicted = math.inf if not rows or rows[0]["predicted_ms"] is None else rows[0]["predicted_ms"]
    noise = statistics.median(abs(step / after - 1) for step in others)
    errors = Errors(abs(predicted / after - 1), abs(before / after - 1), noise)
    if errors.predicted > 0.1:
        print(f"  {pair.folder}/before {' '.join(pair.change())} ({pair.variant}):", end=" ")
        print(f"before {before:.1f}, after {after:.1f}, predicted {predicted:.1f} ms")
    return errors


def predictions() -> bool:
    home = WORK / "pairs"
    seed = make_or_reuse(home, capture)
    print(f"\nPredicted steps against fixes that were made (SEED={seed})")
    by_kind = defaultdict(list)
    for pair in all_pairs(home):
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
