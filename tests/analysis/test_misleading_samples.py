"""Shared samples that invite a wrong answer, against the right ones that come with them."""

import pytest

from support.program import SAMPLES, ask, column, exactly, needs_samples, pick, run, summary, total

pytestmark = needs_samples
MISREAD, MISJUDGED = SAMPLES / "misread", SAMPLES / "misjudged"


@pytest.mark.parametrize(
    ("name", "communication"),
    [
        ("multimem-all-reduce", 6),
        ("deep-ep-dispatch", 6),
        ("userbuffers", 6),
        ("inductor-names-a-collective", 0),
    ],
)
def test_communication(name, communication):
    steps = ask("steps", MISREAD / f"{name}.json").steps
    parts = {pick(step, "compute_ms", "communication_ms") for step in steps}
    assert parts == {(10 - communication, communication)}


@pytest.mark.parametrize("name", ["pipelined-steps", "queue-fills"])
def test_every_step_takes_ten_milliseconds(name):
    path = MISREAD / f"{name}.json"
    assert set(column(ask("steps", path).steps, "duration_ms")) == {10}
    assert ask("diagnose", path).findings == []


def test_correlation_zero():
    report = ask("report", MISREAD / "correlation-zero.json")
    assert pick(report.findings[0], "code", "cost_ms") == ("exposed-communication", 6)
    assert "kernels-missing" not in report.caveats


def test_graph_replays_partly_recorded():
    path = MISREAD / "graph-replays-partly-recorded.json"
    assert column(ask("steps", path).steps, "phase") == ["steady"] * 2 + ["partial"] * 6
    assert ask("diagnose", path).findings == []


def test_other_accelerator():
    path = MISREAD / "other-accelerator.json"
    assert total(ask("devices", path).devices, "busy_ms") == 8
    assert summary(path)["verdict"] == "slow"


def test_top_ops_by_layer():
    top = ask("report", MISREAD / "top-ops-by-layer.json").top_ops[0]
    assert pick(top, "op", "per_step_ms") == ("aten::mul", exactly(12))


def test_a_step_does_not_hold_work_from_before_the_capture():
    path = SAMPLES / "pytorch-models" / "h100-qwen"
    (step,) = ask("steps", path).steps
    assert pick(step, "duration_ms", "marker_ms") == pytest.approx((34.9, 47.15), abs=0.05)
    assert total(ask("report", path).top_ops, "per_step_ms") > 0.6 * step["duration_ms"]


def test_the_gate_fails_on_a_stall_in_every_third_step():
    before, after = MISJUDGED / "gate-before", MISJUDGED / "gate-after"
    assert run("diff", before, after, "--fail-above", "5%").returncode == 3
    assert run("diff", after, before, "--fail-above", "5%").returncode == 0
    row = ask("diff", before, after).summary[0]
    assert pick(row, "before_cycle_ms", "after_cycle_ms") == pytest.approx((39.5, 109), rel=0.03)


def test_a_recompile_includes_the_backward_pass():
    finding = ask("diagnose", MISJUDGED / "compile-backward").findings[0]
    assert pick(finding, "code", "cost_ms") == ("recompile", pytest.approx(420, rel=0.02))
