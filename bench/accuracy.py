"""Plants causes of random kind and size in real jobs, and counts the right verdicts."""

import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from measure import PROGRAM, WORK, check
from planted.plan import Plan

MODELS = ["perceptron", "attention", "recurrent", "convolution"]
COMMON = ["input-bound", "host-gap", "slow-step", "recompile", "healthy", "healthy"]
HIDEABLE = ["input-bound", "host-gap", "healthy"]
TORCH = WORK.parent / "torch" / "bin" / "python"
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


def capture(framework: str, processes: int, plans: list[Plan], folder: Path, on_gpu: bool) -> None:
    folder.mkdir(parents=True)
    (folder / "plans").write_text(json.dumps([asdict(plan) for plan in plans]))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    python = TORCH if framework == "torch" and not on_gpu else sys.executable
    command = [python, "-m", f"planted.{framework}_jobs", folder / "plans"]
    settings = {"JAX_PLATFORMS": "cuda" if on_gpu else "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    settings |= {} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
    with (folder / "log").open("w") as log:
        jobs = [
            subprocess.Popen(
                [*command, str(rank), str(processes), str(port)],
                cwd=Path(__file__).parent,
                env=os.environ | settings,
                stdout=log,
                stderr=log,
            )
            for rank in range(processes)
        ]
        if any(job.wait() for job in jobs):
            sys.exit(f"A job failed; see {folder / 'log'}")


def judge(plan: Plan, processes: int) -> tuple[bool, float | None]:
    """Whether the verdict is right, and the relative error of its cost."""
    answer = subprocess.check_output([PROGRAM, "diagnose", plan.folder, "--json", "--no-cache"])
    findings = json.loads(answer)["tables"]["findings"]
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
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    print(f"\nThe verdict on planted causes (SEED={seed})")
    choose = random.Random(seed)
    shutil.rmtree(WORK / "planted", ignore_errors=True)
    tried, right = Counter[str](), Counter[str]()
    errors = []
    for framework, processes, count, causes in GPU_GROUPS if on_gpu else GROUPS:
        if framework == "torch" and not on_gpu and not TORCH.exists():
            print("PyTorch is left out; `make build/torch` installs it.")
            continue
        folder = WORK / "planted" / f"{framework}-{processes}"
        plans = draw_plans(folder, count, causes, choose, on_gpu)
        capture(framework, processes, plans, folder, on_gpu)
        for plan in plans:
            is_right, error = judge(plan, processes)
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
