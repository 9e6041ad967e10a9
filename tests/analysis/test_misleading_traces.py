"""Traces that invite a confident wrong answer."""

import gzip
import json

import pytest

from support.kineto import START, Trace, torch_job
from support.program import ask, column, pick, refusal, summary
from support.xplane import Space


def named(trace, prefix):
    return [event for event in trace.events if event["name"].startswith(prefix)]


@pytest.mark.parametrize("function", ["train_with_dataloader", "process_next_batch"])
def test_a_function_that_runs_the_model_is_no_loader(tmp_path, function):
    trace = Trace()
    for step in range(3):
        at = 1000 * step
        trace.step(step, at, 1000)
        trace.add("python_function", f"run.py(3): {function}", at + 1, 998)
        trace.add("user_annotation", "load_batch", at + 10, 200)
        trace.add("cpu_op", "aten::mm", at + 20, 100)
        trace.add("cpu_op", "aten::mm", at + 300, 300)
        trace.add("cpu_op", "aten::addmm", at + 600, 300)
    steps = ask("steps", trace.write(tmp_path)).steps
    assert {pick(step, "compute_ms", "input_ms") for step in steps} == {(0.6, 0.2)}


@pytest.mark.parametrize("which", [0, 1, 3])
def test_a_step_marker_with_an_absurd_length(tmp_path, which):
    trace = torch_job(4)
    named(trace, "ProfilerStep")[which]["dur"] = 4294967295
    answer = ask("report", trace.write(tmp_path))
    assert pick(answer.summary[0], "steps", "step_max_ms") == (4, 1)
    assert "durations-clipped" in answer.caveats


def test_an_operator_with_an_absurd_length_in_the_last_step(tmp_path):
    trace = torch_job()
    named(trace, "aten::relu")[-1]["dur"] = 4294967295
    assert summary(trace.write(tmp_path))["span_ms"] == 3


@pytest.mark.parametrize("start", [12.5, START + 3600e6])
def test_one_misplaced_kernel_does_not_stretch_the_capture(tmp_path, start):
    trace = torch_job()
    named(trace, "gemm")[1]["ts"] = start
    answer = ask("report", trace.write(tmp_path))
    assert answer.summary[0]["span_ms"] == 3 and "untimed-events" in answer.caveats


def test_a_long_first_wait_is_not_misplaced(tmp_path):
    trace = torch_job(first=1)
    trace.step(0, -600e6, 600e6)
    assert ask("steps", trace.write(tmp_path)).steps[0]["duration_ms"] == 600_000


def test_a_step_that_lost_its_kernels_is_not_steady(tmp_path):
    trace = torch_job(5)
    trace.events = [
        e for e in trace.events if e["cat"] != "kernel" or (e["ts"] - START) // 1000 != 2
    ]
    phases = column(ask("steps", trace.write(tmp_path)).steps, "phase")
    assert phases == ["steady", "steady", "partial", "steady", "steady"]


def test_a_file_cut_among_its_first_kernels_has_no_steady_step(tmp_path):
    trace = torch_job()
    trace.events.sort(key=lambda event: event["cat"] in ("kernel", "gpu_memcpy", "cuda_runtime"))
    path = trace.write(tmp_path)
    path.write_text(path.read_text().partition("void relu")[0])
    answer = ask("report", path)
    assert {"kernels-missing", "no-steady-steps"} <= set(answer.caveats)
    assert answer.findings == []


def test_kernels_of_no_length_are_a_failed_capture(tmp_path):
    trace = torch_job()
    for event in trace.events:
        if event["cat"] == "kernel":
            event["dur"] = 0
    answer = ask("report", trace.write(tmp_path))
    assert "device-events-missing" in answer.caveats and answer.findings == []


def test_what_surrounds_a_document(tmp_path):
    text = json.dumps(torch_job().document())
    path = tmp_path / "trace.json"
    for before in ("[W101 init.cpp:7] Warning: slow\n", "// saved\n", "```json\n"):
        path.write_text(before + text)
        assert pick(summary(path), "steps", "step_ms") == (3, 1)
    path.write_text(text + text)
    assert "json-concatenated" in ask("report", path).caveats
    path.write_bytes(gzip.compress(gzip.compress(text.encode())))
    assert "compressed twice" in refusal(path)


def test_ranks_stay_in_one_window_when_the_newest_is_cut(tmp_path):
    for rank in (0, 1):
        for window in (0, 1):
            name = f"host_{rank}.{1800000000000 + 60000 * window + rank}.pt.trace"
            path = torch_job(first=100 * window, rank=rank).write(tmp_path, name)
    path.write_text(path.read_text()[:2000])
    assert column(ask("steps", tmp_path).steps, "step") == [0, 1, 2] * 2


def test_an_outer_kind_of_step_has_the_work_of_the_inner(tmp_path):
    space = Space()
    for epoch in range(2):
        space.step(epoch, 100 * epoch, 90, kind="epoch")
        for step in range(3):
            at = 100 * epoch + 10 * step + 1
            space.step(step, at, 9)
            space.kernel("gemm", at + 2, 4, launched=at + 1)
    path = space.write(tmp_path)
    assert pick(summary(path), "step_kind", "step_ms") == ("epoch", 24)
    for kind, per_step in (("epoch", 12), ("train", 4)):
        assert column(ask("ops", path, "--kind", kind).ops, "per_step_ms") == [per_step]


@pytest.mark.parametrize(("second", "steps"), [("jit_apply_updates", 6), ("jit_evaluate", 24)])
def test_accumulated_gradients_are_one_step(tmp_path, second, steps):
    space = Space()
    for i in range(30):
        program = (second, 2) if i % 5 == 4 else ("jit_grad", 1)
        space.cpu_op("dot", 10 * i, 8, run=i, program=program)
    row = summary(space.write(tmp_path))
    assert pick(row, "steps", "step_ms") == (steps, 48 if steps == 6 else 8)


def test_two_optimizers_of_one_class_make_one_step(tmp_path):
    trace = Trace()
    for turn in range(12):
        for i in range(2 + turn % 2):
            trace.add("cpu_op", "aten::mm", 1000 * turn + 100 * i, 90)
        trace.add("user_annotation", "Optimizer.step#Adam.step", 1000 * turn + 500, 100)
    assert summary(trace.write(tmp_path))["steps"] == 6


def test_an_optimizer_in_the_backward_pass_ends_no_step(tmp_path):
    trace = Trace()
    for step in range(6):
        trace.add("cpu_op", "aten::mm", 1000 * step, 90)
        for at in range(1000 * step + 100, 1000 * step + 500, 100):
            trace.add("cpu_op", "autograd::engine::evaluate_function: AccumulateGrad", at, 90)
            trace.add("user_annotation", "Optimizer.step#Adam.step", at + 10, 50)
    assert summary(trace.write(tmp_path))["steps"] == 6
