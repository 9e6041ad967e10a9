"""The finding for elementwise work that a compiler would fuse."""

import pytest
from pytest import approx

from support.hlo import Program
from support.operators import H100, Job, tensor
from support.program import SAMPLES, ask, needs_samples, pick

X = tensor(8192, 8192)
CODE = "unfused-ops"


def findings(folder, *calls):
    """Takes names of operators, with their milliseconds."""
    job = Job(H100)
    for _ in range(4):
        for name, ms in calls:
            job.call(f"aten::{name}", X, X, us=1000 * ms)
        job.end_step()
    rows = ask("diagnose", job.write(folder)).findings
    return [pick(row, "code", "severity", "subject", "cost_ms") for row in rows]


def test_a_fused_run_takes_as_long_as_its_slowest_op(tmp_path):
    run = [("mul", 0.3), ("add", 0.15), ("neg", 0.1)]
    assert findings(tmp_path, ("mm", 1.5), *run) == [
        ("unfused-ops", "high", "aten::mul", approx(0.25))
    ]


def test_a_long_run_keeps_a_third_and_is_claimed_once(tmp_path):
    """These ops are also far under their roofs."""
    assert findings(tmp_path, ("mm", 1.5), *[("mul", 1)] * 9) == [
        ("unfused-ops", "high", "aten::mul", approx(6))
    ]


def test_ops_between_products_have_nothing_to_fuse_with(tmp_path):
    assert findings(tmp_path, *[("mm", 1.2), ("mul", 0.3)] * 5) == []


@needs_samples
def test_an_eager_language_model_is_not_healthy():
    answer = ask("report", SAMPLES / "pytorch-models" / "h100-qwen")
    first = answer.findings[0]
    assert answer.summary[0]["verdict"] == "slow"
    assert pick(first, "code", "severity", "subject") == (
        "unfused-ops",
        "high",
        "Qwen2Model_0/Qwen2DecoderLayer_*/Qwen2Attention_*",
    )
    # Its elementwise ops, copies and reductions take 20 ms in all.
    assert 20 / 2 < first["cost_ms"] < 20 * 2 / 3 + 0.5


def xla_findings(folder, program, **milliseconds):
    space = program.on_gpu({op: [ms] for op, ms in milliseconds.items()})
    return [row for row in ask("diagnose", space.write(folder)).findings if row["code"] == CODE]


@pytest.mark.parametrize(
    ("opcode", "result", "words"),
    [
        ("reshape", "f32 4096", "Reshapes"),
        ("transpose", "f32 64 64", "Layout copies"),
        ("convert", "bf16 64 64", "Casts take"),
    ],
)
def test_an_xla_op_that_only_reformats_would_vanish(tmp_path, opcode, result, words):
    program = Program()
    made = program.add("work", "tanh", "f32 64 64", program.parameter("f32 64 64"))
    program.add("moved", opcode, result, made, scope="layer_0/mlp")
    (finding,) = xla_findings(tmp_path, program, work=5, moved=3.9)
    assert pick(finding, "subject", "measured_ms") == ("layer_0/mlp", approx(3.9))
    assert finding["evidence"].startswith(words)


def test_a_round_trip_through_32_bits(tmp_path):
    program = Program()
    wide = program.add("widen", "convert", "f32 64", program.parameter("bf16 64"))
    program.add("narrow", "convert", "bf16 64", program.add("work", "tanh", "f32 64", wide))
    (finding,) = xla_findings(tmp_path, program, widen=1, work=5, narrow=2)
    assert finding["measured_ms"] == approx(3)
    assert "widened from them (2.00 ms)" in finding["evidence"]


def test_a_copy_that_keeps_its_layout_is_not_unfused(tmp_path):
    program = Program()
    program.add("same", "copy", "f32 64 64", program.parameter("f32 64 64"))
    assert xla_findings(tmp_path, program, same=8) == []
