"""What the SDK costs a job, and how soon runs are read. Jobs run as `python sdk.py JOB ROOT`."""

import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import stepscope
from measure import WORK, Contender, check, race

PROGRAM = Path(sys.executable).parent / "stepscope"


def _in_a_job(job: Callable[[str], Any]) -> Any:
    with tempfile.TemporaryDirectory() as root:
        return json.loads(subprocess.check_output([sys.executable, __file__, job.__name__, root]))


def _model(width: int, layers: int) -> Callable[[], Any]:
    """One training step of a small network, which returns its loss."""
    import jax
    import jax.numpy as jnp

    def loss(weights: list[Any], batch: Any) -> Any:
        for layer in weights:
            batch = jnp.tanh(batch @ layer)
        return jnp.mean(batch**2)

    @jax.jit
    def update(weights: list[Any], batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, batch)
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)], value

    weights, batch = [jnp.eye(width) for _ in range(layers)], jnp.ones((width, width))

    def step() -> Any:
        nonlocal weights
        weights, value = update(weights, batch)
        return value.block_until_ready()

    step()
    return step


def _logging_job(root: str) -> dict[str, list[float]]:
    import jax.numpy as jnp

    steps = 20_000
    arrays = [jnp.float32(i).block_until_ready() for i in range(1000)]
    figures = {}
    for name, losses in (("a float", [i / 7 for i in range(1000)]), ("a JAX array", arrays)):
        loop, whole = [], []
        for turn in range(5):
            run = stepscope.init(
                f"{name} {turn}", root=root, schedule=stepscope.Schedule(skip=10**9)
            )
            time.sleep(0.5)  # It describes the software once, at the start.
            thread, process = time.thread_time(), time.process_time()
            for i in range(steps):
                with run.step(i):
                    pass
                run.log(loss=losses[i % len(losses)])
            loop.append((time.thread_time() - thread) / steps * 1e6)
            run.finish()
            whole.append((time.process_time() - process) / steps * 1e6)
        figures[name] = [statistics.median(loop), statistics.median(whole)]
    return figures


def step_and_log() -> bool:
    print("\nCPU time of `step` and `log`, in microseconds\n")
    print("| Logged | Training thread | All threads, until it is stored |\n|---|---|---|")
    figures = _in_a_job(_logging_job)
    for name, (loop, whole) in figures.items():
        print(f"| {name} | {loop:.1f} | {whole:.1f} |")
    print()
    return check("microseconds on the training thread", max(f[0] for f in figures.values()), 20)


def _sampling_job(root: str) -> dict[str, float]:
    step = _model(384, 6)
    run = stepscope.init("sampled", root=root, sampling=stepscope.Sampling(keep=1000))
    clock = [time.perf_counter()]
    while clock[-1] - clock[0] < 60:
        with run.step():
            loss = step()
        run.log(loss=loss)
        clock.append(time.perf_counter())
    run.finish()
    receipts = [json.loads(f.read_text()) for f in Path(run.path).glob("captures/*/0.json")]
    seconds = [end - start for start, end in itertools.pairwise(clock)]
    # By the job's own clock: each window and the 8 steps after it, against the steps around them.
    lost = 0.0
    for receipt in receipts:
        first, end = receipt["first_step"], receipt["last_step"] + 9
        usual = statistics.median(seconds[max(first - 30, 0) : first] + seconds[end : end + 30])
        lost += sum(taken - usual for taken in seconds[first:end])
    return {"samples": len(receipts), "lost": lost, "total": sum(seconds), "steps": len(seconds)}


def sampling() -> bool:
    job = _in_a_job(_sampling_job)
    print(
        f"\nSampling: {job['samples']} samples took {job['lost'] * 1000:.0f} ms of "
        f"{job['total']:.0f} s and {job['steps']:,} steps\n"
    )
    return check("percent of job time", 100 * job["lost"] / job["total"], 1) and job["samples"] > 1


def _pause_job(root: str) -> dict[str, list[float]]:
    import jax

    step = _model(64, 24)
    run = stepscope.init("paused", root=root)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0

    def pause(stop: Callable[[], object]) -> float:
        for _ in range(100):
            step()
        started = time.perf_counter()
        stop()
        return time.perf_counter() - started

    pauses: dict[str, list[float]] = {"jax.profiler.stop_trace": [], "stepscope": [], "stored": []}
    for _ in range(5):
        jax.profiler.start_trace(f"{root}/plain", profiler_options=options)
        pauses["jax.profiler.stop_trace"].append(pause(jax.profiler.stop_trace))
        profile = run.profile().start()
        pauses["stepscope"].append(pause(profile.stop))
        started = time.perf_counter()
        if profile.wait() is None:
            sys.exit("The capture was not stored.")
        pauses["stored"].append(time.perf_counter() - started)
    return pauses


def capture_pause() -> bool:
    medians = {name: statistics.median(times) for name, times in _in_a_job(_pause_job).items()}
    print("\nThe pause at the end of a capture of 100 steps, median of 5\n")
    print(f"jax.profiler.stop_trace: {medians['jax.profiler.stop_trace'] * 1000:.1f} ms")
    print(f"stepscope: {medians['stepscope'] * 1000:.1f} ms", end="")
    print(f", and stored {medians['stored'] * 1000:.0f} ms later\n")
    return check("times stop_trace", medians["stepscope"] / medians["jax.profiler.stop_trace"], 0.5)


def _sweep_job(root: str) -> None:
    step = _model(8, 1)
    config = {f"setting_{i}": i / 3 for i in range(300)}
    schedule = stepscope.Schedule(steps=1, every=5)
    with stepscope.init("0", root=root, group="sweep", config=config, schedule=schedule) as run:
        for _ in range(15):
            with run.step():
                run.log(loss=step())


def many_runs() -> bool:
    root = WORK / "runs"
    shutil.rmtree(root, ignore_errors=True)
    subprocess.run([sys.executable, __file__, _sweep_job.__name__, root], capture_output=True)
    for copy in range(1, 1000):
        shutil.copytree(root / "0", root / str(copy))
    floor = Contender("find", ["find", root, "-name", "*.json", "-exec", "cat", "{}", "+"], 11)
    ours = Contender("stepscope runs list", [PROGRAM, "runs", "list", root, "--json"], 11)
    race("1,000 runs, each with 300 settings and 3 captures", [floor, ours])
    rows = json.loads(ours.output)["tables"]["runs"]
    return check("seconds", ours.median, 1) and sum(row["captures"] for row in rows) == 3000


def _long_job(root: str) -> None:
    with stepscope.init("long", root=root) as run:
        for i in range(1_000_000):
            run.log(loss=1e3 if i == 654_321 else 1 / (1 + i), step=i)


def many_points() -> bool:
    run = WORK / "points" / "long"
    shutil.rmtree(run, ignore_errors=True)
    subprocess.run([sys.executable, __file__, _long_job.__name__, run.parent], capture_output=True)
    floor = Contender("md5sum", ["md5sum", *run.glob("metrics/0/*")], 11)
    chart = [PROGRAM, "runs", "metrics", run, "--name", "loss", "--points", "2000", "--json"]
    ours = Contender("stepscope runs metrics --points 2000", list(map(str, chart)), 11)
    race("A million points, thinned for a chart", [floor, ours])
    answer = json.loads(ours.output)
    rows = answer["tables"]["metrics"]
    whole = len(rows) + answer["caveats"][0]["count"] == 1_000_000
    return check("seconds", ours.median, 1) and whole and max(r["value"] for r in rows) == 1e3


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
