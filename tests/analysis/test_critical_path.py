import itertools

import pytest

from support.gpu_jobs import NCCL, job
from support.program import SAMPLES, ask, column, needs_samples, pick, total
from support.xplane import Space


def longest(path, count, *options):
    rows = ask("critical-path", path, *options).path[:count]
    return [(*pick(row, "name", "side", "host"), round(row["per_step_ms"])) for row in rows]


@pytest.mark.parametrize("form", ["xplane", "kineto", "nsight"])
def test_the_path_goes_through_the_host_that_came_last(tmp_path, form):
    job(tmp_path, form, rank=0, reduce=55)
    job(tmp_path, form, rank=1, reduce=5, before=(50, "load_batch"), skew=30)
    assert longest(tmp_path, 3) == [
        ("gemm", "device", "rank 1", 100),
        ("load_batch", "host", "rank 1", 50),
        (NCCL, "communication", "rank 1", 5),
    ]


def test_work_that_is_hidden_is_not_on_it(tmp_path):
    space = Space()
    for step in range(5):
        at = 20 * step
        space.step(step, at, 20)
        space.kernel("long", at + 1, 12, launched=at)
        space.kernel("hidden", at + 2, 6, launched=at + 0.1, stream=2)
        space.kernel("last", at + 13, 7, launched=at + 0.2)
        space.thread().add("tokenize", at + 1, 15)
        space.thread().add("cuStreamSynchronize", at + 16, 4)
    assert longest(space.write(tmp_path), 2) == [
        ("long", "device", "host", 12),
        ("last", "device", "host", 7),
    ]
    assert "hidden" not in column(ask("critical-path", tmp_path).path, "name")


def test_a_host_that_runs_ahead_is_not_on_it(tmp_path):
    space = Space()
    for step in range(6):
        space.thread().add("PjitFunction(step)", 10 * step, 9.9)
        space.tpu_run(10 * step + 30, 9.999)
        space.tpu_op("fusion", 10 * step + 30.001, 9.99)
    assert longest(space.write(tmp_path), 1) == [("fusion", "device", "host", 10)]


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "jax-cpu/baseline",
        "jax-cpu/async-dispatch",
        "jax-cpu/sharded-4dev",
        "pytorch/nccl",
        "pytorch/cpu-training",
        "nsight/jax-1gpu-2026",
        "xplane/tpu-v6e-4chip",
    ],
)
def test_it_fills_the_step_and_its_gap(name):
    answer = ask("critical-path", SAMPLES / name)
    steps = [s for s in ask("steps", SAMPLES / name).steps if s["phase"] == "steady"]
    steps = [s for s in steps if s["gap_ms"] is not None][:50]
    cycle = (total(steps, "duration_ms") + total(steps, "gap_ms")) / len(steps)
    assert total(answer.path, "per_step_ms") == pytest.approx(cycle)
    assert len(answer.chain) > 1
    for link, following in itertools.pairwise(answer.chain):
        # The members of a collective do not end at the very same instant.
        if link["side"] != "communication":
            end = link["start_ms"] + link["duration_ms"]
            assert end == pytest.approx(following["start_ms"])


@needs_samples
def test_real_paths():
    assert longest(SAMPLES / "xplane/tpu-v6e-4chip", 1)[0][0].startswith("copy-done")
    assert longest(SAMPLES / "jax-cpu/2proc-straggler", 1)[0][1:3] == ("host", "proc1")
    assert longest(SAMPLES / "jax-cpu/input-bound-annotated", 1)[0][0] == "data_loader"
    fsdp = longest(SAMPLES / "nsight/pax-fsdp4", 200)
    # proc0 reaches this collective last in every steady step.
    assert {host for name, _, host, _ in fsdp if name.startswith("reduce-scatter.131")} == {"proc0"}
