"""Predictions, against arithmetic and against a simulation of the changed job."""

import random

import pytest
from pytest import approx

from support.gpu_jobs import job
from support.kineto import Trace
from support.nsight import Export
from support.program import SAMPLES, ask, by, column, needs_samples, pick, refusal, run
from support.simulated import NCCL, Simulation, only_on


def predicted(path, *scales, fixes=()):
    options = [f"--scale={scale}" for scale in scales] + [f"--fix={code}" for code in fixes]
    (row,) = ask("what-if", path, *options).prediction
    assert row["replayed_ms"] == approx(row["measured_ms"], rel=0.002)
    return row["predicted_ms"]


def near(ms):
    return approx(ms, abs=0.1)


# After 10 ms of compute, a 30 ms collective runs beside a 20 ms kernel. Then comes a 5 ms update.
OVERLAPPED = [
    ("kernel", "forward", 10_000),
    ("wait", 20, 7),
    ("all_reduce", 30_000, 20),
    ("kernel", "flash_fwd<128>", 20_000),
    ("wait", 7, 20),
    ("kernel", "update", 5000),
    ("sync",),
]


@pytest.mark.parametrize("logs_waits", [True, False])
@pytest.mark.parametrize(
    ("scales", "step"),
    [
        (["kernel:flash*=0.5"], 45),
        (["kernel:flash*=2"], 55),
        (["kernel:forward=0.5"], 40),
        (["class:communication=0"], 35),
        (["class:communication=0.8"], 39),
        (["class:compute=0"], 30),
        (["kernel:flash*=0.5", "class:communication=0"], 25),
        (["kernel:update=2", "kernel:up*=3"], 70),
    ],
)
def test_a_change_gains_only_what_the_arithmetic_says(tmp_path, scales, step, logs_waits):
    Simulation(OVERLAPPED, ranks=2, skew=7000, logs_waits=logs_waits).write(tmp_path)
    assert predicted(tmp_path, *scales) == near(step)


@pytest.mark.parametrize("logs_waits", [True, False])
def test_an_edge_is_inferred_only_where_none_is_recorded(tmp_path, logs_waits):
    answer = ask("what-if", Simulation(OVERLAPPED, 2, logs_waits=logs_waits).write(tmp_path))
    for kind in ("event wait", "host sync"):
        row = by(answer.edges, "type")[kind]
        assert (row["recorded"] > 0) == logs_waits
    assert by(answer.edges, "type")["host sync"]["inferred"] == 0 or not logs_waits
    assert logs_waits or "dependencies-inferred" in answer.caveats


def random_program(draw):
    def duration():
        by_rank = [draw.randrange(2000, 9000) for _ in range(3)]
        return lambda rank, step: by_rank[rank]

    program = [("kernel", "k0", duration()), ("wait", 8, 7)]
    for number in range(1, draw.randint(4, 12)):
        stream = draw.choice([7, 8])
        program += draw.choice(
            [
                [("kernel", f"k{number % 4}", duration(), stream)],
                [("kernel", f"k{number % 4}", duration(), stream)],
                [("host", "tokenize", duration())],
                [("wait", stream, 15 - stream)],
                [("sync", stream)],
                [("wait", 20, 7), ("all_reduce", draw.randrange(2000, 9000), 20)],
            ]
        )
    return [*program, ("wait", 20, 7), ("wait", 20, 8), ("all_reduce", 2000, 20), ("sync",)]


@pytest.mark.parametrize("seed", range(40))
def test_a_prediction_is_what_the_changed_job_takes(tmp_path, seed):
    draw = random.Random(seed)
    program, ranks = random_program(draw), draw.randint(2, 3)
    names = {NCCL} | {each[1] for each in program if each[0] in ("kernel", "host")}
    factors = {name: draw.choice([0.25, 0.5, 2]) for name in draw.sample(sorted(names), 2)}
    scales = [f"{'range' if n == 'tokenize' else 'kernel'}:{n}={f}" for n, f in factors.items()]
    Simulation(program, ranks, skew=draw.choice([0, 40_000])).write(tmp_path)
    changed = Simulation(program, ranks, factors=factors)
    assert predicted(tmp_path, *scales) == approx(changed.step_ms, rel=0.01)


def test_a_host_that_runs_ahead_sets_the_pace_once_the_device_is_faster(tmp_path):
    Simulation([("host", "prepare", 6000), ("kernel", "gemm", 10_000)], steps=12).write(tmp_path)
    assert predicted(tmp_path, "range:prepare=0") == near(10)
    assert predicted(tmp_path, "kernel:gemm=0.8") == near(8)
    assert predicted(tmp_path, "kernel:gemm=0.1") == near(6)
    assert predicted(tmp_path, "range:prepare=2") == near(12)


@pytest.mark.parametrize(
    ("late_in", "code"), [("load_batch", "input-bound"), ("save_metrics", "host-gap")]
)
def test_a_cause_that_only_a_straggler_has_can_be_fixed_by_its_own_code(tmp_path, late_in, code):
    late = ("host", late_in, only_on(2, 30_000))
    Simulation([late, ("kernel", "gemm", 100_000), ("all_reduce", 3000), ("sync",)], 4).write(
        tmp_path
    )
    assert column(ask("diagnose", tmp_path).findings, "code") == ["straggler"]
    assert predicted(tmp_path, fixes=[code]) == near(103)
    assert predicted(tmp_path, fixes=[code, "straggler"]) == near(103)
    assert predicted(tmp_path, fixes=["copy-bound"]) == near(133)


def test_a_loader_that_is_slow_everywhere_is_fixed_apart_from_its_straggler(tmp_path):
    loading = ("host", "load_batch", only_on(2, 50_000, 20_000))
    Simulation([loading, ("kernel", "gemm", 100_000), ("all_reduce", 3000), ("sync",)], 4).write(
        tmp_path
    )
    listed = by(ask("diagnose", tmp_path).findings, "code")["input-bound"]
    assert predicted(tmp_path, fixes=["input-bound"]) == near(133)
    assert listed["predicted_ms"] == near(133)
    assert predicted(tmp_path, fixes=["input-bound", "straggler"]) == near(103)


def test_fixing_a_straggler_gains_only_until_the_next_one(tmp_path):
    loading = ("host", "load_batch", lambda rank, step: [0, 50_000, 0, 0][rank])
    computing = ("kernel", "gemm", only_on(3, 120_000, 100_000))
    Simulation([loading, computing, ("all_reduce", 3000), ("sync",)], 4).write(tmp_path)
    assert predicted(tmp_path, fixes=["straggler"]) == near(123)
    finding = ask("diagnose", tmp_path).findings[0]
    assert pick(finding, "subject", "measured_ms", "cost_ms", "predicted_ms") == (
        "rank 1",
        near(50),
        near(30),
        near(123),
    )
    assert "gains only" in finding["evidence"]


@pytest.mark.parametrize("form", ["xplane", "kineto", "nsight"])
def test_the_levers_are_what_their_options_predict(tmp_path, form):
    job(tmp_path, form, before=(40, "load_batch"))
    levers = ask("what-if", tmp_path).levers
    assert column(levers, "gain_ms") == sorted(column(levers, "gain_ms"), reverse=True)
    assert by(levers, "value")["input-bound"]["predicted_ms"] == near(100)
    assert by(levers, "value")["class:compute=0.5"]["predicted_ms"] == near(90)
    for lever in levers:
        (row,) = ask("what-if", tmp_path, f"--{lever['option']}={lever['value']}").prediction
        assert row["predicted_ms"] == approx(lever["predicted_ms"])


def test_the_predicted_step_is_drawn_beside_the_measured_one(tmp_path):
    Simulation(OVERLAPPED, 2).write(tmp_path)
    rows = ask("what-if", tmp_path, "--scale=class:communication=0").schedule
    updates = [row for row in rows if (row["host"], row["name"]) == ("rank 0", "update")]
    assert [pick(row, "version", "start_ms") for row in updates] == [
        ("measured", near(40)),
        ("predicted", near(30)),
    ]


def test_a_replay_that_is_far_off_predicts_nothing(tmp_path):
    trace = Trace()
    for step in range(5):
        at = 100_000 * step
        trace.step(step, at, 100_000)
        trace.launch(at + 10)
        trace.kernel("first", at + 20, 30_000)
        trace.launch(at + 30)
        trace.kernel("held up by another process", at + 70_000, 29_990)
        trace.add("cuda_runtime", "cudaDeviceSynchronize", at + 50, 99_945)
    answer = ask("what-if", trace.write(tmp_path), "--scale=kernel:first=0.5")
    assert pick(answer.prediction[0], "replayed_ms", "predicted_ms") == (near(60), None)
    assert "40% off" in answer.caveats["replay-inexact"]["message"]
    assert ask("report", tmp_path).summary[0]["verdict"] == "unknown"


def test_nsights_waits_are_read_although_their_device_is_wrong(tmp_path):
    export = Export()
    for step in range(5):
        at = 20_000 * step
        export.range(f"step {step}", at, 20_000)
        export.launch(at + 10)
        export.kernel("awaited", at + 20, 10_000, device=1, stream=7)
        export.launch(at + 30)
        export.kernel("other", at + 40, 9000, device=1, stream=8)
        export.launch(at + 50, "cudaStreamSynchronize_v3020")
        export.tables["CUPTI_ACTIVITY_KIND_RUNTIME"][-1]["end"] = 1000 * (at + 10_025)
        export.kernel("", at + 50, 9975, "SYNCHRONIZATION", device=0, stream=7, eventId=0)
    path = export.write(tmp_path)
    assert by(ask("what-if", path).edges, "type")["host sync"]["inferred"] == 0
    assert predicted(path, "kernel:awaited=0.5") == near(15)


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--scale=gemm=0.5", "SELECTOR=FACTOR"),
        ("--scale=kernel:gemm", "SELECTOR=FACTOR"),
        ("--scale=thing:gemm=0.5", "kernel:, op:"),
        ("--scale=kernel:gemm=-1", "a factor"),
        ("--scale=kernel:gemm=nan", "a factor"),
        ("--scale=kernel:gemm=0,5", "a factor"),
        ("--scale=class:input=0", "the class"),
        ("--fix=stragler", "straggler"),
    ],
)
def test_a_mistyped_option_is_wrong_usage(tmp_path, option, said):
    assert said in refusal("what-if", job(tmp_path), option, status=2)


def test_a_change_that_selects_nothing_does_not_pass_for_no_gain(tmp_path):
    assert "selects nothing" in refusal("what-if", job(tmp_path), "--scale=kernel:gem=0.5")
    assert "nothing-to-change" in ask("what-if", tmp_path, "--fix=straggler").caveats
    assert "Best levers" in run("what-if", tmp_path).stdout


@needs_samples
@pytest.mark.parametrize(
    ("name", "scale", "least", "most"),
    [
        # Its devices compute for 24 ms, and wait for copies in the rest of 784 ms.
        ("xplane/tpu-v6e-4chip", "class:copy=0", 23, 90),
        # The host waits in each step for 8 ms of attention.
        ("nsight/nccl-2gpu-2026", "kernel:*flash_fwd*=0.5", 13, 14.5),
    ],
)
def test_real_hosts_wait_for_their_devices(name, scale, least, most):
    assert least < predicted(SAMPLES / name, scale) < most


def test_a_blocking_copy_waits_for_what_its_stream_waits_for(tmp_path):
    """The host sits in the copy while a 30 ms collective runs on another stream."""
    trace = Trace()
    for step in range(5):
        at = 40_100 * step
        trace.step(step, at, 40_100)
        trace.launch(at + 5)
        trace.kernel(NCCL, at + 20, 30_000, stream=20)
        trace.add("cuda_runtime", "hipStreamWaitEvent", at + 12, 1)
        trace.launch(at + 15, "hipMemcpyWithStream")
        trace.events[-1]["dur"] = 30_020
        trace.kernel("Memcpy DtoD (Device -> Device)", at + 30_022, 5, category="gpu_memcpy")
        trace.launch(at + 30_040)
        trace.kernel("gemm", at + 30_050, 10_000)
        trace.add("cuda_runtime", "cudaDeviceSynchronize", at + 30_055, 10_000)
    assert predicted(trace.write(tmp_path), "class:communication=0") == near(10.1)
