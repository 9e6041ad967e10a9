"""What the report says of where the time goes, and whether its advice fits the job."""

import pytest
from pytest import approx

from support.kineto import Trace
from support.operators import H100, Job, tensor
from support.program import SAMPLES, ask, by, column, needs_samples, pick, run
from support.simulated import Simulation

X = tensor(8192, 8192)
MULTIPLY = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, float, "
    "float, at::native::binary_internal::MulFunctor<float> >, std::array<char*, 3ul> >(int, float)"
)


def details(answer, part, name="step_ms"):
    return {row["detail"]: row[name] for row in answer.details if row["part"] == part and row[name]}


def test_compute_is_split_by_kind_of_work(tmp_path):
    job = Job(H100)
    for _ in range(3):
        job.call("aten::mm", X, X, us=4000).call("aten::mul", X, X, us=1000)
        job.call("aten::_flash_attention_forward", us=3000).call("aten::_fused_adamw_", us=2000)
        job.call("mine::sort", us=500).end_step()
    assert details(ask("report", job.write(tmp_path)), "compute") == approx(
        {"products": 4, "attention": 3, "optimizer": 2, "elementwise": 1, "other": 0.5}
    )


def test_idle_time_is_named_by_its_cause(tmp_path):
    step = [("kernel", "gemm", 5000), ("sync",), ("host", "log", 3000), ("kernel", "gemm", 5000)]
    folder = Simulation([*step, ("sync",)]).write(tmp_path)
    assert details(ask("report", folder), "other")["host work"] == approx(3, abs=0.05)
    screen = run(folder).stdout
    assert "idle: host work" in screen and "  other " not in screen


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (MULTIPLY, "vectorized_elementwise_kernel<MulFunctor>"),
        ("void (anonymous namespace)::softmax<float, 8>(float*)", "softmax"),
        ("ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn"),
        ("my kernel (new::one)", "my kernel (new::one)"),
    ],
)
def test_a_long_kernel_name_stays_readable(tmp_path, name, short):
    top = ask("report", Simulation([("kernel", name, 900)]).write(tmp_path)).top_ops[0]
    assert pick(top, "op", "short_name") == (name, short)


def test_a_capture_without_steps_is_one_window(tmp_path):
    trace = Trace()
    trace.add("user_annotation", "tokenize", 1100, 85_000)
    for name, start, duration in ("first", 0, 1000), ("second", 87_000, 13_000):
        trace.launch(start)
        trace.kernel(name, start + 10, duration)
    answer = ask("report", trace.write(tmp_path))
    assert pick(answer.summary[0], "steps", "verdict") == (0, "slow")
    assert pick(answer.findings[0], "code", "subject", "kind") == ("host-gap", "tokenize", None)
    assert answer.findings[0]["cost_ms"] == approx(86, rel=0.01)


@pytest.mark.parametrize(("memory", "told_to_pin"), [("Pageable", True), ("Pinned", False)])
def test_only_pageable_memory_is_to_be_pinned(tmp_path, memory, told_to_pin):
    job = Job(H100)
    for _ in range(4):
        copy = f"Memcpy HtoD ({memory} -> Device)"
        job.call("aten::copy_", X, X, us=5000, kernel=copy, category="gpu_memcpy")
        job.call("aten::mm", X, X, us=1500).end_step()
    advice = by(ask("diagnose", job.write(tmp_path)).findings, "code")["copy-bound"]["advice"]
    assert ("pinned" in advice) == told_to_pin


@pytest.mark.parametrize(
    ("kernel", "told_to_allow"),
    [("ampere_sgemm_128x64_nn", True), ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", False)],
)
def test_tf32_is_advised_only_where_it_is_off(tmp_path, kernel, told_to_allow):
    job, wide = Job(H100), tensor(8192, 8192, kind="float")
    job.header["deviceProperties"][0] |= {"computeMajor": 9, "computeMinor": 0}
    for _ in range(4):
        job.call("aten::mm", wide, wide, us=25_000, kernel=kernel).end_step()
    (finding,) = ask("diagnose", job.write(tmp_path)).findings
    assert ("TF32" in finding["advice"]) == told_to_allow


@needs_samples
def test_one_long_checkpoint_is_not_noise():
    answer = ask("diagnose", SAMPLES / "misjudged" / "save-once")
    assert pick(answer.findings[0], "code", "severity") == ("slow-step", "high")
    assert "noise" not in answer.findings[0]["evidence"]


@needs_samples
def test_host_time_is_explained_by_the_ranges_that_are_there():
    findings = ask("diagnose", SAMPLES / "pytorch" / "nccl").findings
    assert "Optimizer.step" in by(findings, "code")["host-gap"]["evidence"]
    advice = " ".join(column(findings, "advice"))
    assert "load_batch" not in advice and "bucket_cap_mb" not in advice
