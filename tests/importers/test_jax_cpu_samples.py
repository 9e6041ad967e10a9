"""Real JAX profiles on CPU, against the script's own timer and what it planted."""

import json
from collections import defaultdict

import pytest

from support.program import (
    PARTS,
    SAMPLES,
    ask,
    by,
    column,
    exactly,
    needs_samples,
    pick,
    sample_folders,
    summary,
    total,
)

HEALTHY = """baseline baseline-noisy baseline-repeat baseline-python-tracer async-dispatch
    no-step-annotation regression-wide-mlp scan-microbatches"""
CASES = SAMPLES / "jax-cpu"


@pytest.fixture(params=sample_folders("jax-cpu"))
def case(request):
    return request.param, json.loads((request.param / "truth.json").read_text())


def files_of(folder, truth):
    for name, read_back in truth["read_back"].items():
        if name != "note":
            yield next(folder.rglob(name)), read_back


def test_step_times(case):
    folder, truth = case
    answer = ask("steps", folder)
    for index, (path, read_back) in enumerate(files_of(folder, truth)):
        process = truth["processes"][index] if "processes" in truth else truth
        steps = [step for step in answer.steps if f"{step['host']}.xplane.pb" == path.name]
        timed = process.get("steps")
        if read_back["step_nums"]:
            assert column(steps, "step") == read_back["step_nums"]
            assert set(column(steps, "kind")) == {"train"}
            if timed:
                assert column(steps, "marker_ms") == pytest.approx(
                    column(timed, "step_ms"), abs=0.15
                )
        elif len(timed) < 2:
            assert steps == []
        else:
            assert "steps-inferred" in answer.caveats
            assert len(steps) == len(timed)
            for step, script in zip(steps, timed, strict=True):
                assert script["step_ms"] * 0.9 < step["duration_ms"] < script["step_ms"] + 0.15
        for step in steps:
            assert sum(pick(step, *PARTS)) == exactly(step["duration_ms"])


def test_ops_last_until_their_end_markers(case):
    for path, read_back in files_of(*case):
        ops = ask("ops", path).ops
        assert total(ops, "count") == read_back["op_events"]
        assert summary(path)["events"] == read_back["events"]
        by_opcode, by_scope = defaultdict(float), defaultdict(float)
        for op in ops:
            by_opcode[op["category"].split()[-1]] += op["total_ms"]
            # The all-reduce of all gradients has no one scope; the reference picks this.
            combined = op["category"] == "all-reduce" and op["scope"] is None
            by_scope["layer_0/mlp" if combined else op["scope"] or ""] += op["self_ms"]
        expected = {name: row["to_end_marker_ms"] for name, row in read_back["by_opcode"].items()}
        assert by_opcode == pytest.approx(expected, abs=0.006)
        for scope, ms in read_back["scope_ms_to_end_marker"].items():
            inside = [t for name, t in by_scope.items() if f"{name}/".startswith(f"{scope}/")]
            assert scope == "other" or sum(inside) == pytest.approx(ms, abs=0.06)


def test_program_runs(case):
    for path, read_back in files_of(*case):
        programs = ask("programs", path).programs
        assert len(programs) == read_back["programs_executed"]
        assert total(programs, "runs") == read_back["executions"] * summary(path)["devices"]
        assert total(programs, "compiled") == read_back["compiles"]


@needs_samples
@pytest.mark.parametrize(
    ("name", "code", "subject", "cost_ms"),
    [
        ("input-bound-annotated", "input-bound", "data_loader", 300),
        ("input-bound-unannotated", "host-gap", "vm", 300),
        ("recompile", "recompile", "train_step", 2965),
        ("2proc-straggler", "straggler", "proc1", 250),
        ("host-sync", "host-sync", "np.asarray(jax.Array)", 30),
        ("one-slow-step", "slow-step", "checkpoint", 600 / 8),
    ],
)
def test_planted_time_is_found(name, code, subject, cost_ms):
    finding = ask("report", CASES / name).findings[0]
    assert pick(finding, "code", "subject", "severity") == (code, subject, "high")
    assert finding["measured_ms"] == pytest.approx(cost_ms, rel=0.05)
    assert finding["cost_ms"] == pytest.approx(cost_ms, rel=0.1)


@needs_samples
@pytest.mark.parametrize("name", HEALTHY.split())
def test_healthy_runs_are_called_healthy(name):
    # The machine's noise adds over a fifth to the steps of the repeat.
    expected = "unknown" if name == "baseline-repeat" else "healthy"
    assert summary(CASES / name)["verdict"] == expected


@needs_samples
@pytest.mark.parametrize("name", ["2proc-healthy", "sharded-4dev"])
def test_communication_without_a_straggler(name):
    assert column(ask("diagnose", CASES / name).findings, "code") == ["exposed-communication"]


@needs_samples
def test_the_argument_that_changed_is_named():
    assert column(ask("compile", CASES / "recompile").compilations, "reason")[1:] == [
        "tok changed from s32[8,66] to s32[8,67]",
        "tok changed from s32[8,67] to s32[8,68]",
    ]


@needs_samples
def test_one_slow_step_is_called_out():
    assert "steps-vary" in ask("report", CASES / "one-slow-step").caveats
    assert "steps-vary" not in ask("report", CASES / "baseline").caveats


@needs_samples
def test_a_loop_does_not_count_its_body_twice():
    loop = by(ask("ops", CASES / "scan-microbatches", "--by", "category").ops, "category")["while"]
    assert loop["self_ms"] < loop["total_ms"] * 0.05


@needs_samples
def test_phases():
    def phases(name):
        return column(ask("steps", CASES / name).steps, "phase")

    assert phases("recompile") == ["warmup", "steady", "steady"]
    assert phases("sharded-4dev") == ["warmup", "steady", "steady", "steady"]
    assert pick(ask("programs", CASES / "on-demand").programs[0], "runs", "steady_runs") == (16, 14)


@needs_samples
def test_captures_with_little_in_them_are_answers():
    empty = ask("report", CASES / "empty")
    assert pick(empty.summary[0], "devices", "steps", "step_ms") == (0, 0, None)
    assert "nothing-recorded" in empty.caveats
    single = ask("report", CASES / "single-execution")
    assert pick(single.summary[0], "hosts", "devices", "steps", "step_ms") == (1, 1, 0, None)
    assert single.top_ops
