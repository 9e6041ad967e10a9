"""Plants causes of random kind and size in real jobs, and counts the right verdicts."""

import functools
import os
import random
import statistics
from collections import Counter
from pathlib import Path

from captures import make_or_reuse, run_jobs
from measure import WORK, ask, check
from planted.plan import Plan, read_plans

MODELS = ["perceptron", "attention", "recurrent", "convolution"]
COMMON = ["input-bound", "host-gap", "slow-step", "recompile", "healthy", "healthy"]
HIDEABLE = ["input-bound", "host-gap", "healthy"]
# Framework, processes, captures, causes. PyTorch on a CPU never runs ahead, so it has no host-sync.
GROUPS = [
    ("jax", 1, 84, [*COMMON, "host-sync"]),
    ("torch", 1, 60, COMMON),
    ("jax", 2, 18, ["straggler", "straggler", "healthy"]),
    ("torch", 2, 18, ["straggler", "straggler", "healthy"]),
]
GPU_GROUPS = [(framework, 1, 56, [*COMMON, "host-sync"]) for framework in ("jax", "torch")]


def draw_plans(
    folder: Path, count: int, causes: list[str], choose: random.Random, on_gpu: bool
) -> list[Plan]:
    plans = []
    for i in range(count):
        cause = choose.choice(causes)
        # torch.compile leaves an LSTM alone.
        model = choose.choice([m for m in MODELS if (cause, m) != ("recompile", "recurrent")])
        size = 2 ** choose.uniform(-2, 1.5)
        steps = choose.randint(4, 5) if cause == "recompile" else choose.randint(6, 12)
        seed = 1000 * choose.randrange(10**6) + i % 8
        plan = Plan(str(folder / str(i)), model, cause, size, steps, seed)
        if on_gpu:
            plan.runs_ahead = cause in HIDEABLE and choose.random() < 0.5
            plan.graphs = cause != "recompile" and choose.random() < 0.5
        plans.append(plan)
    return plans


def capture(home: Path, choose: random.Random, on_gpu: bool) -> None:
    share = float(os.environ.get("SHARE", 1))
    for framework, processes, count, causes in GPU_GROUPS if on_gpu else GROUPS:
        folder = home / f"{framework}-{processes}"
        plans = draw_plans(folder, count, causes, choose, on_gpu)[: round(share * count)]
        run_jobs(f"planted.{framework}_jobs", processes, plans, folder, on_gpu)


def judge(plan: Plan, processes: int) -> tuple[bool, float | None]:
    """Whether the verdict is right, and the relative error of its cost."""
    tables = ask("diagnose", plan.folder)
    if not tables:
        return False, None
    findings = tables["findings"]
    if processes > 1:
        # Two processes on a CPU truly spend much of a step communicating.
        findings = [f for f in findings if f["code"] != "exposed-communication"]
    if plan.cause == "healthy":
        right = all(finding["severity"] == "low" for finding in findings)
    else:
        right = bool(findings) and findings[0]["code"] == plan.cause
    if right and plan.cause == "straggler":
        right = findings[0]["subject"] == "rank " + (Path(plan.folder) / "late_rank").read_text()
    if not right:
        said = [(f["code"], f["severity"], round(f["cost_ms"], 1)) for f in findings]
        print(f"  {plan.folder}: {plan.cause} in {plan.model}, but the findings are {said}")
    planted = Path(plan.folder) / "planted_ms"
    if not right or not planted.exists():
        return right, None
    return right, abs(findings[0]["cost_ms"] / float(planted.read_text()) - 1)


def accuracy(on_gpu: bool = False) -> bool:
    """On a GPU, this interpreter must have both frameworks."""
    home = WORK / ("planted-gpu" if on_gpu else "planted")
    seed = make_or_reuse(home, functools.partial(capture, on_gpu=on_gpu))
    print(f"\nThe verdict on planted causes (SEED={seed})")
    tried, right = Counter[str](), Counter[str]()
    errors = []
    for plans in sorted(home.glob("*/plans")):
        for plan in read_plans(str(plans)):
            is_right, error = judge(plan, processes=int(plans.parent.name.split("-")[1]))
            tried[plan.cause] += 1
            right[plan.cause] += is_right
            errors += [] if error is None else [error]
    for cause in sorted(tried):
        print(f"  {cause:12} {right[cause]} of {tried[cause]}")
    close = sum(error <= 0.2 for error in errors)
    print(f"  Cost: median error {statistics.median(errors):.1%}; {close} of {len(errors)} in 20%")
    alarms = 1 - right.pop("healthy") / tried.pop("healthy")
    return all(
        [
            check("% wrong first causes", 100 * (1 - right.total() / tried.total()), 5),
            check("% false alarms", 100 * alarms, 2),
        ]
    )
