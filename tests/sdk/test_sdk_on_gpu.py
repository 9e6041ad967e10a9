"""The SDK in real jobs on an NVIDIA GPU. `make test-gpu` runs these."""

import os
import statistics

import pytest

from support.jobs import captures, jobs_fixture, series, steps_in, trained, values  # noqa: F401
from support.program import ask, pick

GPU_PYTHON = os.environ.get("GPU_PYTHON")
pytestmark = pytest.mark.skipif(not GPU_PYTHON, reason="run `make test-gpu` where there is a GPU")

# A step takes the device some milliseconds, and the host far less.
MODELS = {
    "torch": """
        import torch
        x = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) / 90
        train, wait = lambda: (x @ x @ x @ x @ x).float().mean(), lambda _: torch.cuda.synchronize()
    """,
    "jax": """
        import jax, jax.numpy as jnp
        x = jax.random.normal(jax.random.key(0), (8192, 8192), jnp.bfloat16) / 90
        compiled = jax.jit(lambda x: (x @ x @ x @ x @ x).astype(jnp.float32).mean())
        train, wait = lambda: compiled(x), jax.block_until_ready
    """,
}
both_frameworks = pytest.mark.parametrize("framework", MODELS)


def on_gpu(jobs, *code, **options):
    settings = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return jobs.run(*code, python=GPU_PYTHON, **settings, **options)


@both_frameworks
def test_steps_are_timed_by_the_device_while_the_host_runs_ahead(jobs, framework):
    job = """
        wait(train())
        run, started = stepscope.init("a"), time.perf_counter()
        for i in range(150):
            with run.step(i):
                loss = train()
            run.log(loss=loss)
        wait(loss)
        say([(time.perf_counter() - started) / 150, float(loss)])
    """
    ((seconds, loss),) = on_gpu(jobs, MODELS[framework], job)
    times = values(jobs.root / "a", "step_time")
    assert statistics.median(times.values()) == pytest.approx(seconds, rel=0.1)
    assert values(jobs.root / "a", "loss") == dict.fromkeys(range(150), pytest.approx(loss))


@both_frameworks
def test_scheduled_captures_and_samples_hold_whole_steps(jobs, framework):
    job = """
        sampling = stepscope.Sampling(seconds=0.02, budget=0.9, keep=3)
        run = stepscope.init("a", schedule=stepscope.Schedule(at=[5], steps=3), sampling=sampling)
        for i in range(500):
            with run.step(i):
                loss = train()
            run.log(loss=loss)
    """
    on_gpu(jobs, MODELS[framework], job)
    run = jobs.root / "a"
    assert {row["state"] for row in captures(run).values()} == {"complete"}
    assert len(captures(run)) > 1
    assert steps_in(run / "plugins/profile/step_5") == [trained(5, 7)]
    (summary,) = ask("report", run / "plugins/profile/step_5").summary
    assert summary["busy_fraction"] > 0.9
    assert series(run, "device_memory_bytes/0")


def test_logging_does_not_break_the_recording_of_a_cuda_graph(jobs):
    job = """
        run = stepscope.init("a", system_interval=0.01)
        for i in range(40):
            with run.step(i):
                run.log(before=train())
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    loss = train()
                    time.sleep(0.06)
                graph.replay()
            run.log(loss=loss)
        say(float(loss))
    """
    (loss,) = on_gpu(jobs, MODELS["torch"], job)
    for name in "before", "loss":
        assert values(jobs.root / "a", name) == dict.fromkeys(range(40), pytest.approx(loss))


@pytest.mark.parametrize("history", [False, True])
def test_running_out_of_cuda_memory_stores_a_snapshot(jobs, history):
    job = f"""
        import torch
        torch.cuda.set_per_process_memory_fraction(0.05)
        if {history}:
            torch.cuda.memory._record_memory_history(stacks="python")
        run, kept = stepscope.init("a"), []
        def keep():
            kept.append(torch.ones(2**29, dtype=torch.uint8, device="cuda"))
        try:
            while True:
                with run.step():
                    keep()
        finally:
            say(len(kept))
    """
    (kept,) = on_gpu(jobs, job, status=1)
    answer = ask("report", jobs.root / "a")
    assert answer.findings[0]["code"] == "out-of-memory"
    assert "512 MiB" in answer.findings[0]["evidence"]
    assert answer.holders[0]["bytes"] == kept * 2**29
    assert ("keep" in answer.holders[0]["source"]) == history


def test_jax_running_out_of_device_memory_stores_its_arrays(jobs):
    job = """
        run = stepscope.init("a")
        jnp.ones(1 << 40, jnp.int8).block_until_ready()
    """
    on_gpu(jobs, MODELS["jax"], job, status=1)
    answer = ask("report", jobs.root / "a")
    assert answer.findings[0]["code"] == "out-of-memory"
    assert pick(answer.holders[0], "source", "bytes") == ("bfloat16[8192, 8192]", 2 * 8192**2)
