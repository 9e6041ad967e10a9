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
from measure import PROGRAM, ROOT, SAMPLES, WORK, Contender, check, race
from reading import describe, report

DEEP_MODEL = """
import sys, jax, jax.numpy as jnp
def loss(weights, x):
    for i, weight in enumerate(weights):
        with jax.named_scope(f"layer_{i}"):
            x = jax.nn.softmax(jax.nn.standardize(x @ weight))
    return x.sum()
step, weights = jax.jit(jax.grad(loss)), [jnp.eye(8) + i for i in range(300)]
jax.block_until_ready(step(weights, jnp.eye(8)))
options = jax.profiler.ProfileOptions()
options.python_tracer_level = 0
with jax.profiler.trace(sys.argv[1], profiler_options=options):
    for number in range(20):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            jax.block_until_ready(step(weights, jnp.eye(8)))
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
    """A synthetic step is 500 ops of 20 microseconds."""
    (summary,), op = tables(ours)["summary"], tables(ours)["top_ops"][0]
    expected = {"steps": steps, "step_ms": 10, "gap_ms": 1, "count": steps, "self_ms": steps / 50}
    wrong = [key for key, value in expected.items() if not math.isclose((op | summary)[key], value)]
    return check(f"wrong figures {wrong}", len(wrong), 0)


def varied_inputs() -> bool:
    def capture_deep_model(path: Path) -> None:
        subprocess.run([sys.executable, "-c", DEEP_MODEL, WORK / "deep"], check=True)
        next((WORK / "deep").rglob("*.xplane.pb")).rename(path)

    gpu = made("gpu.xplane.pb", lambda path: synthetic.gpu_with_many_stats(3500, path))
    right = True
    for title, file, steps in [
        ("one huge line", tpu_line(11_800), 11_800),
        ("a GPU with ten stats for each kernel", gpu, 3500),
        ("a program of 300 layers", made("deep.xplane.pb", capture_deep_model), 0),
    ]:
        ours = report(file)
        race(f"Cold report on {title}", [Contender("md5sum", ["md5sum", file], 11), ours])
        describe(file, ours)
        right = (steps == 0 or is_right(ours, steps)) and right
    return right


def huge_file() -> bool:
    few, many = 11_800, 260_000
    small, huge = report(tpu_line(few), 5, "small"), report(tpu_line(many), 3, "huge")
    race("Cold report on one line above 4 GiB", [small, huge])
    describe(tpu_line(many), huge)
    events = tables(huge)["summary"][0]["events"]
    return all(
        [
            is_right(huge, many),
            check("time an event, over the small's", huge.median / many / small.median * few, 1.3),
            check("bytes of peak RSS an event", huge.peak_mib * 2**20 / events, 60),
        ]
    )


def large_nsight() -> bool:
    sample = SAMPLES / "nsight" / "nccl-2gpu-2026" / "events.sqlite"
    nsys = next((ROOT / "build" / "nsys").glob("*/host/target-linux-x64/nsys"), None)
    if not sample.exists() or nsys is None:
        print(f"Skipped: it needs {sample} and `make build/nsys`.")
        return True
    # nsys adds indexes to its input.
    copy = WORK / "for-nsys.sqlite"

    def ratio(analysis: str, theirs: str, operators: bool) -> float:
        name = "5m-kernels.sqlite" if operators else "5m-kernels-few-ranges.sqlite"
        file = made(name, lambda path: repeat_nsight(sample, 5_000_000, operators, path))
        shutil.copyfile(file, copy)
        ours = Contender(f"stepscope {analysis}", [PROGRAM, analysis, file, "--no-cache"], 3)
        peer = Contender(f"nsys stats {theirs}", [nsys, "stats", "-r", theirs, copy], 1)
        race(name, [ours, peer])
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
    case = SAMPLES / "jax-cpu" / "2proc-straggler"
    if not case.exists():
        print(f"Skipped: {case} is absent.")
        return True
    usual, late = sorted(case.rglob("*.xplane.pb"))

    def job(hosts: int) -> Contender:
        folder = WORK / f"hosts-{hosts}"
        folder.mkdir(exist_ok=True)
        for host in range(hosts):
            source = late if host == hosts * 2 // 3 else usual
            shutil.copyfile(source, folder / f"worker-{host}.xplane.pb")
        return report(folder, 3, f"{hosts} hosts")

    runs = {hosts: job(hosts) for hosts in (16, 256, 1024)}
    race(f"Cold report on hosts of {usual.stat().st_size / 1e6:.1f} MB each", list(runs.values()))
    first = tables(runs[1024])["findings"][0]
    print(f"The first finding is {first['code']}: {first['subject']}")
    return all(
        [
            check("time a host at 1,024 over 256", runs[1024].median / runs[256].median / 4, 1.2),
            check("memory at 256 over 16", runs[256].peak_mib / runs[16].peak_mib, 3),
            check("stragglers missed", int(first["subject"] != f"worker-{1024 * 2 // 3}"), 0),
        ]
    )
