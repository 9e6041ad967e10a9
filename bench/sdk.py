"""Measures the SDK's cost and accuracy, and how fast runs are read.

Each job gets a process of its own, started as `python sdk.py JOB ROOT`.
"""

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
from measure import PROGRAM, WORK, Contender, check, race
from stepscope.sdk.config.encoding import encode_config


def _in_a_job(job: Callable[[str], Any]) -> Any:
    with tempfile.TemporaryDirectory() as root:
        return json.loads(subprocess.check_output([sys.executable, __file__, job.__name__, root]))


def _table(table: str, *arguments: str) -> list[dict[str, Any]]:
    answer = json.loads(subprocess.check_output([PROGRAM, *arguments, "--json"]))
    return list(answer["tables"][table])


def _model(width: int, layers: int) -> Callable[[], Any]:
    """Returns a function that takes one training step of a small network, and returns its loss."""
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
            time.sleep(0.5)  # Let the SDK finish describing the software, which it does once.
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


def _python_bound_job(root: str, enabled: bool = True) -> dict[str, float]:
    """Its steps hold Python's lock and make garbage, so any work of the SDK's holds them up."""

    def step(depth: int = 40) -> None:
        if depth:
            return step(depth - 1)
        for _ in range(2000):
            sum([i * i for i in range(400)], len({"a": [], "b": []}))

    run = stepscope.init("bound", root=root, enabled=enabled)
    # The SDK first describes the software, which it does once, and finds its pace.
    started = time.perf_counter()
    while time.perf_counter() - started < 5:
        with run.step():
            step()
    wall, thread = time.perf_counter(), time.thread_time()
    steps = in_calls = 0.0
    while time.perf_counter() - wall < 20:
        before = time.perf_counter()
        with run.step():
            began = time.perf_counter()
            step()
            ended = time.perf_counter()
        run.log(loss=steps)
        steps, in_calls = steps + 1, in_calls + began - before + time.perf_counter() - ended
    wall = time.perf_counter() - wall
    return {"wall": wall, "calls": in_calls, "stopped": wall - (time.thread_time() - thread)}


def _untracked_job(root: str) -> dict[str, float]:
    return _python_bound_job(root, enabled=False)


def always_on() -> bool:
    """A difference of 0.5% in a job's time is below a machine's noise, so the cost is added up."""
    tracked, bare = _in_a_job(_python_bound_job), _in_a_job(_untracked_job)
    calls, stopped = (
        100 * (tracked[key] - bare[key]) / tracked["wall"] for key in ("calls", "stopped")
    )
    print(
        f"\nA job that never lets go of Python's lock spends {calls:.2f}% of its time in the SDK's "
        f"calls, and is stopped for {stopped:.2f}% by its threads\n"
    )
    return check("percent of job time", calls + stopped, 0.5)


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
    # Compare each sample's steps, and the 8 after it, with the median of the steps around them.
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


def _dispatch_job(root: str) -> dict[str, float]:
    """Loops in which the host runs ahead of the device, timed by the job's own clock."""
    import jax
    import jax.numpy as jnp

    def compute(x: Any, rounds: int) -> Any:
        x = jax.lax.fori_loop(0, rounds, lambda _, y: jnp.tanh(y @ y.T), x)
        return x, x.mean()

    figures = {"error": 0.0, "dispatch": 0.0, "wrong triggers": 0}
    for donated, slow in (((), None), ((0,), None), ((), 33)):
        step = jax.jit(compute, donate_argnums=donated)
        state, _ = jax.block_until_ready(step(jnp.eye(300), 1))
        trigger = stepscope.Trigger(factor=6, steps=2)
        clock, dispatching = [], 0.0
        with stepscope.init("ahead", root=root, tokens_per_step=1000, trigger=trigger) as run:
            for i in range(61):
                started = time.perf_counter()
                with run.step(i):
                    state, loss = step(state, 300 if i == slow else 20)
                run.log(loss=loss)
                dispatching += time.perf_counter() - started
                if i % 10 == 0:
                    float(loss)
                    clock.append(time.perf_counter())
        seconds = clock[-1] - clock[0]
        found = {row["capture"] for row in _table("captures", "runs", "show", run.path)}
        figures["wrong triggers"] += len(found ^ ({f"slow_step_{slow}"} if slow else set()))
        if not slow:
            averages = _table("averages", "runs", "show", run.path)
            (mean,) = (row["mean"] for row in averages if row["name"] == "throughput")
            figures["error"] = max(figures["error"], abs(mean * seconds / 60_000 - 1))
            figures["dispatch"] = max(figures["dispatch"], dispatching / seconds)
            loader = seconds / 60 / 4

    with stepscope.init("loader", root=root, schedule=stepscope.Schedule(skip=2, steps=4)) as run:
        for i in range(6):
            with jax.profiler.TraceAnnotation("load_batch"):
                time.sleep(loader)
            with run.step(i):
                state, _ = step(state, 20)
    rows = _table("steps", "steps", run.path)

    def total(*columns: str) -> float:
        return sum(row[column] or 0 for row in rows for column in columns)

    figures["not compute"] = 1 - total("compute_ms") / total("duration_ms")
    figures["exposed loads"] = total("gap_ms", "input_ms") / 1000 / loader
    return figures


def step_times() -> bool:
    job = _in_a_job(_dispatch_job)
    print("\nA JAX loop that waits for its loss only at every tenth step\n")
    results = [
        check("percent of the job's time in dispatch and `log`", 100 * job["dispatch"], 50),
        check("percent error of the mean throughput", 100 * job["error"], 10),
        check("false or missed slow-step triggers", job["wrong triggers"], 0),
        check("percent of captured steps that is not compute", 100 * job["not compute"], 50),
        check("of 4 overlapped loads, the number shown as waits", job["exposed loads"], 2),
    ]
    return all(results)


def _endless_job(root: str) -> None:
    run = stepscope.init("killed", root=root)
    for i in itertools.count():
        run.log(clock=time.time(), step=i)
        time.sleep(0.01)


def kill_loss() -> bool:
    losses = []
    for seconds in (3.0, 3.2, 3.4, 3.6):
        with tempfile.TemporaryDirectory() as root:
            with subprocess.Popen([sys.executable, __file__, _endless_job.__name__, root]) as job:
                time.sleep(seconds)
                job.kill()
                killed = time.time()
            rows = _table("metrics", "runs", "metrics", f"{root}/killed", "--name", "clock")
            losses.append(killed - rows[-1]["value"])
    print("\nThe metrics that SIGKILL loses on a disk, worst of 4\n")
    return check("seconds", max(losses), 2)


# Repeating one of these would make a careless pattern for secrets take quadratic time.
_HOSTILE = [
    *("a", "A", " ", "\\", "key=", "key='", "token=[", "token: 1 ", "password=a&", "://", "://a:"),
    *("-----BEGIN ", "eyJ", "eyJaaaaaaaaa.", "sk-", "http://", "?a", "Bearer ", "-u ", "1", ")"),
    *("a:", "a:b@", "mysql -p", "mysql -p'", "mysql -p ''  ", "value:1 ", "name:a ", ", ", "/a"),
    *(",\\n", "\n ", "key: |\n ", "token: |\n a\n", "<a>", "<key>a", "?code=", "/a."),
]


def masking() -> bool:
    def seconds(piece: str, length: int) -> float:
        text, started = piece * (length // len(piece)), time.process_time()
        config = {"a": text, "token": text, "eos_token": "a" + text, text: [text, "key=" + text]}
        encode_config(config)
        return time.process_time() - started

    growth = max(seconds(piece, 100_000) / seconds(piece, 10_000) for piece in _HOSTILE)
    print(f"\nMasking {len(_HOSTILE)} hostile strings of 10,000 and 100,000 characters\n")
    return check("times as long for tenfold length, at worst", growth, 30)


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
