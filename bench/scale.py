"""Reading at the far ends: other shapes of file, a huge one, and a thousand hosts."""

import json
import math
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import synthetic
from inputs import repeat_nsight
from measure import PROGRAM, RELEASE, ROOT, SAMPLES, WORK, Contender, check, race
from reading import describe, released, report

NSIGHT_SAMPLE = SAMPLES / "nsight" / "nccl-2gpu-2026" / "events.sqlite"
# XLA is too slow to compile 3,000 layers as one program, so the larger model has ten stages.
DEEP_MODEL = """
import sys, jax, jax.numpy as jnp
def stage(number):
    def loss(weights, x):
        for i, weight in enumerate(weights):
            with jax.named_scope(f"layer_{300 * number + i}"):
                x = jax.nn.softmax(jax.nn.standardize(x @ weight))
        return x.sum()
    loss.__name__ = f"loss_{number}"
    return jax.jit(jax.grad(loss))
stages, weights = [stage(n) for n in range(int(sys.argv[2]))], [jnp.eye(8) + i for i in range(300)]
def step():
    for each in stages:
        jax.block_until_ready(each(weights, jnp.eye(8)))
step()
options = jax.profiler.ProfileOptions()
options.python_tracer_level = 0
with jax.profiler.trace(sys.argv[1], profiler_options=options):
    for number in range(20):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            step()
"""


def made(name: str, make: Callable[[Path], object]) -> Path:
    if not (WORK / name).exists():
        make(WORK / name)
    return WORK / name


def tpu_line(steps: int) -> Path:
    return made(f"line-{steps}.xplane.pb", lambda path: synthetic.one_tpu_line(steps, path))


def tables(contender: Contender) -> Any:
    return json.loads(contender.output)["tables"]


def is_right(ours: Contender, steps: int) -> bool:
    """A synthetic step is 500 ops of 20 microseconds, which are one op in repeated layers."""
    (summary,), op = tables(ours)["summary"], tables(ours)["top_ops"][0]
    expected = {
        "steps": steps,
        "step_ms": 10,
        "gap_ms": 1,
        "count": 500 * steps,
        "self_ms": 10 * steps,
    }
    wrong = [key for key, value in expected.items() if not math.isclose((op | summary)[key], value)]
    return check(f"wrong figures {wrong}", len(wrong), 0)


def varied_inputs() -> bool:
    gpu = made("gpu.xplane.pb", lambda path: synthetic.gpu_with_many_stats(3500, path))
    right = True
    for title, file, steps in [
        ("one huge line", tpu_line(11_800), 11_800),
        ("a GPU with ten stats for each kernel", gpu, 3500),
    ]:
        ours, md5sum = report(file, 5), Contender("md5sum", ["md5sum", file], 5)
        race(f"Cold report on {title}", [md5sum, ours, released(file, 5)])
        describe(file, ours)
        right = is_right(ours, steps) and right
    return right


def deep_model() -> bool:
    def times_md5sum(stages: int, runs: int) -> float:
        def capture(path: Path) -> None:
            subprocess.run(
                [sys.executable, "-c", DEEP_MODEL, WORK / "deep", str(stages)], check=True
            )
            next((WORK / "deep").rglob("*.xplane.pb")).rename(path)

        file = made(f"deep-{stages}.xplane.pb", capture)
        ours, md5sum = report(file, runs), Contender("md5sum", ["md5sum", file], runs)
        race(f"Cold report on {300 * stages} layers", [md5sum, ours, released(file, runs)])
        describe(file, ours)
        return ours.median / md5sum.median

    return all(
        [
            check("times md5sum", times_md5sum(1, 11), 3),
            check("times md5sum", times_md5sum(10, 3), 3),
        ]
    )


def huge_file() -> bool:
    few, many = 11_800, 260_000
    small, huge = report(tpu_line(few), 5, "small"), report(tpu_line(many), 3, "huge")
    race("Cold report on one line above 4 GiB", [small, huge, released(tpu_line(many), 1)])
    describe(tpu_line(many), huge)
    return all(
        [
            is_right(huge, many),
            check("time an event, over the small's", huge.median / many / small.median * few, 1.3),
            check("peak GiB", huge.peak_mib / 1024, 2.5),
        ]
    )


def billion_events() -> bool:
    """A host has 100 steps of 50,000 ops. All hosts are links to one file, to spare the disk."""
    steps, ops = 100, 50_000
    host = made(
        "host.xplane.pb", lambda path: synthetic.one_tpu_line(steps, path, ops // synthetic.OPS)
    )

    def job(hosts: int, runs: int) -> Contender:
        folder = WORK / f"large-hosts-{hosts}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for number in range(hosts):
            (folder / f"worker-{number}.xplane.pb").hardlink_to(host)
        return report(folder, runs, f"{hosts} hosts")

    one, some, all_hosts = job(1, 3), job(20, 3), job(200, 1)
    race("Cold report on hosts of 5 million events", [one, some, all_hosts])
    (summary,) = tables(all_hosts)["summary"]
    expected = {"hosts": 200, "events": 200 * steps * (ops + 1), "steps": steps, "step_ms": 1000}
    wrong = [key for key, value in expected.items() if not math.isclose(summary[key], value)]
    return all(
        [
            check(f"wrong figures {wrong}", len(wrong), 0),
            check("time a host at 200 over 20", all_hosts.median / some.median / 10, 1.2),
            check("memory, over that of one host", all_hosts.peak_mib / one.peak_mib, 3),
        ]
    )


def nsight_export(operators: bool) -> Path:
    name = "5m-kernels.sqlite" if operators else "5m-kernels-few-ranges.sqlite"
    return made(name, lambda path: repeat_nsight(NSIGHT_SAMPLE, 5_000_000, operators, path))


def nsight_report() -> bool:
    if not NSIGHT_SAMPLE.exists():
        print(f"Skipped: {NSIGHT_SAMPLE} is absent.")
        return True
    file = nsight_export(operators=True)
    ours, old = report(file, 3), released(file, 3)
    race("Cold report on an export of 5 million kernels", [ours, old])
    describe(file, ours)
    return all(
        [
            check(f"times {RELEASE}", ours.median / old.median, 1 / 3),
            check("peak GiB", ours.peak_mib / 1024, 1.5),
        ]
    )


def large_nsight() -> bool:
    nsys = next((ROOT / "build" / "nsys").glob("*/host/target-linux-x64/nsys"), None)
    if not NSIGHT_SAMPLE.exists() or nsys is None:
        print(f"Skipped: it needs {NSIGHT_SAMPLE} and `make build/nsys`.")
        return True
    # nsys adds indexes to its input.
    copy = WORK / "for-nsys.sqlite"

    def ratio(analysis: str, theirs: str, operators: bool) -> float:
        file = nsight_export(operators)
        shutil.copyfile(file, copy)
        ours = Contender(f"stepscope {analysis}", [PROGRAM, analysis, file, "--no-cache"], 3)
        peer = Contender(f"nsys stats {theirs}", [nsys, "stats", "-r", theirs, copy], 1)
        race(file.name, [ours, peer])
        copy.unlink()
        return ours.median / peer.median

    return all(
        [
            check("times nsys stats", ratio("kernels", "cuda_gpu_kern_sum", False), 1 / 3),
            check("times nsys stats", ratio("ranges", "nvtx_gpu_proj_sum", False), 1 / 3),
            check("times nsys stats", ratio("kernels", "cuda_gpu_kern_sum", True), 1 / 3),
        ]
    )


def many_hosts() -> bool:
    """Copies of a host are not one job, so `ranks`, and not this, checks the verdict."""
    case = SAMPLES / "jax-cpu" / "2proc-straggler"
    if not case.exists():
        print(f"Skipped: {case} is absent.")
        return True
    usual = min(case.rglob("*.xplane.pb"))

    def job(hosts: int) -> Contender:
        folder = WORK / f"hosts-{hosts}"
        folder.mkdir(exist_ok=True)
        for host in range(hosts):
            shutil.copyfile(usual, folder / f"worker-{host}.xplane.pb")
        return report(folder, 3, f"{hosts} hosts")

    runs = {hosts: job(hosts) for hosts in (16, 256, 1024)}
    race(f"Cold report on hosts of {usual.stat().st_size / 1e6:.1f} MB each", list(runs.values()))
    return all(
        [
            check("time a host at 1,024 over 256", runs[1024].median / runs[256].median / 4, 1.2),
            check("memory at 256 over 16", runs[256].peak_mib / runs[16].peak_mib, 3),
        ]
    )
