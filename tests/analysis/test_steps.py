"""Steps, phases and the breakdown, on profiles whose answers follow from arithmetic."""

import pytest

from support.program import PARTS, ask, by, column, pick, summary
from support.xplane import MS, Space, gpu_job

COPY = {"memcpy_details": "size:8"}


def xla(op, program=1, module="jit_step"):
    return {"hlo_op": op, "hlo_module": module, "program_id": program}


def steps_of(space, tmp_path):
    return ask("steps", space.write(tmp_path)).steps


def test_gpu_step_is_the_span_of_its_device_work(tmp_path):
    steps = steps_of(gpu_job(3), tmp_path)
    assert [pick(s, "step", "duration_ms", "gap_ms") for s in steps] == [
        (0, 6, 4),
        (1, 6, 4),
        (2, 6, None),
    ]


def test_each_instant_goes_to_one_class(tmp_path):
    space = Space()
    space.step(0, 0, 30)
    space.kernel("gemm", 1, 4, launched=0)
    space.kernel("ncclDevKernel_AllReduce", 3, 5, launched=0, stream=2)
    space.kernel("MemcpyD2D", 7, 3, launched=0, stream=3, **COPY)
    space.thread().add("next(train_iter)", 9, 5)
    space.thread().add("backend_compile", 15, 6)
    space.kernel("gemm", 20, 5, launched=19)
    (step,) = steps_of(space, tmp_path)
    assert pick(step, "duration_ms", *PARTS) == (24, 9, 3, 2, 4, 5, 1)
    assert pick(step, "hidden_communication_ms", "idle_ms") == (2, 10)


def test_work_follows_its_launch_when_the_host_runs_ahead(tmp_path):
    space = Space()
    for step in range(4):
        space.step(step, step, 1)
        space.kernel("MemcpyH2D", step + 0.2, 0.1, launched=step + 0.1, stream=2, **COPY)
        space.kernel("gemm", 1 + 10 * step, 9, launched=step + 0.5)
    assert column(steps_of(space, tmp_path), "duration_ms") == [9] * 4


def test_launches_on_other_threads_follow_flows_then_time(tmp_path):
    space = Space()
    for step in range(2):
        space.step(step, 10 * step, 10)
    space.thread().add("Execute", 9, 0.5, _pt=5, _p=77)
    space.thread("worker").add("Enqueue", 11, 1, _ct=5, _c=77)
    space.thread("worker").add("launch", 11.5, 0.1, correlation_id=1)
    space.stream().add("late", 12, 1, correlation_id=1)
    space.thread("unlinked").add("launch", 14, 0.1, correlation_id=2)
    space.stream().add("timed", 15, 3, correlation_id=2)
    assert column(steps_of(space, tmp_path), "duration_ms") == [1, 3]


def test_slowest_device_times_the_step(tmp_path):
    space = Space()
    for step in range(2):
        space.step(step, 20 * step, 20)
        for device in range(2):
            length = 8 if device == step else 5
            space.kernel("gemm", 20 * step + 1, length, launched=20 * step, device=device)
    answer = ask("steps", space.write(tmp_path))
    assert [pick(s, "device", "duration_ms") for s in answer.steps] == [("GPU:0", 8), ("GPU:1", 8)]
    assert column(answer.device_steps, "duration_ms") == [8, 5, 5, 8]


def test_a_loader_on_a_background_thread_is_not_a_wait(tmp_path):
    space = gpu_job()
    space.thread("prefetcher").add("load_batch", 0, 40)
    assert by(ask("report", space.write(tmp_path)).breakdown, "part")["input"]["gap_ms"] == 0
    for step in range(4):
        space.thread().add("load_batch", 10 * step, 0.75)
    report = ask("report", space.write(tmp_path))
    assert by(report.breakdown, "part")["input"]["gap_ms"] == 0.75
    assert pick(by(report.findings, "code")["input-bound"], "cost_ms", "severity") == (0.75, "low")


def test_kinds_are_never_mixed(tmp_path):
    space = Space()
    start = 0
    for number, (kind, length) in enumerate([("eval", 1)] * 5 + [("train", 10), ("train", 12)]):
        space.step(number, start, length, kind)
        space.cpu_op("dot", start, length, run=number)
        start += length
    path = space.write(tmp_path)
    assert pick(summary(path), "step_kind", "steps", "step_ms") == ("train", 2, 11)
    assert pick(summary(path, "--kind", "eval"), "steps", "step_ms") == (5, 1)
    assert len(ask("steps", path).steps) == 7


def compiling_job(compile_at, communicates=False):
    space = Space()
    program = 1
    for step in range(5):
        start = 20 * step
        space.step(step, start, 20)
        if step in compile_at:
            program += 1
            space.thread().add("PjitFunction(step)", start + 1, 9)
            space.thread().add("backend_compile", start + 4, 5)
        else:
            space.thread().add("PjitFunction(step)", start + 1, 1)
        op = "all-reduce.1" if communicates else "dot.1"
        space.cpu_op(op, start + 10, 9, run=step, program=("jit_step", program))
    return space


@pytest.mark.parametrize(
    ("compile_at", "communicates", "warmup"),
    [
        ((), False, 0),
        ((0,), False, 1),
        ((), True, 1),
        ((0,), True, 2),
        ((2,), False, 0),
        (range(5), False, 1),
    ],
)
def test_warmup_is_only_a_prefix(tmp_path, compile_at, communicates, warmup):
    steps = steps_of(compiling_job(compile_at, communicates), tmp_path)
    assert column(steps, "phase") == ["warmup"] * warmup + ["steady"] * (5 - warmup)
    assert column(steps, "compile_ms") == [8 if step in compile_at else 0 for step in range(5)]


def test_with_no_steady_step_the_others_are_used(tmp_path):
    path = compiling_job([0], communicates=True).write(tmp_path)
    report = ask("report", path, "--steps", "0:1")
    assert pick(report.summary[0], "steps", "step_ms") == (2, 20)
    assert "no-steady-steps" in report.caveats


def test_steps_whose_work_the_capture_missed_are_partial(tmp_path):
    space = gpu_job(3)
    space.step(3, 30, 1)
    space.step(4, 31, 1)
    assert column(steps_of(space, tmp_path), "phase") == ["steady"] * 3 + ["partial"] * 2
    assert summary(space.write(tmp_path))["step_ms"] == 6


def test_inferred_steps_take_in_the_programs_that_recur(tmp_path):
    space = Space()
    space.kernel("init", 0, 5, **xla("init", 9, "jit_init"))
    for step in range(4):
        start = 10 + 50 * step
        space.kernel("split", start, 1, **xla("split", 2, "jit_split"))
        space.kernel("a", start + 2, 10, **xla("a"))
        space.kernel("b", start + 12, 10, **xla("b"))
        space.kernel("adam", start + 23, 3, **xla("adam", 3, "jit_update"))
    space.kernel("save", 90, 4, **xla("save", 4, "jit_save"))
    answer = ask("steps", space.write(tmp_path))
    assert [pick(s, "kind", "duration_ms", "compute_ms") for s in answer.steps] == [
        ("jit_step", 26, 24)
    ] * 4
    assert column(answer.steps, "gap_ms") == [24, 24, 24, None]
    assert "steps-inferred" in answer.caveats


def test_inferred_steps_cut_by_the_edges_are_partial(tmp_path):
    space = Space()
    for run in range(5):
        for op in range(10):
            if 7 <= 10 * run + op < 44:
                space.cpu_op(f"op.{op}", 11 * run + op, 1, run=run)
    steps = steps_of(space, tmp_path)
    assert column(steps, "phase") == ["partial", "steady", "steady", "steady", "partial"]
    assert summary(space.write(tmp_path))["step_min_ms"] == 10


def test_a_function_compiled_for_two_shapes_is_one_kind_of_step(tmp_path):
    space = Space()
    for run in range(6):
        for op in range(10):
            space.cpu_op(f"op.{op}", 11 * run + op, 1, run=run, program=("jit_step", run % 2))
    assert summary(space.write(tmp_path))["steps"] == 6


def test_a_trifle_that_repeats_beside_one_long_run_makes_no_steps(tmp_path):
    space = Space()
    space.cpu_op("while.1", 0, 1000, run=0, program=("jit_generate", 1))
    for run in (1, 2):
        space.cpu_op("convert", 1000 + run, 0.01, run=run, program=("jit_convert", 2))
    answer = ask("report", space.write(tmp_path))
    assert pick(answer.summary[0], "steps", "steps_inferred", "step_ms") == (0, False, None)
    assert "no-steps" in answer.caveats


def test_devices_that_join_the_capture_late_are_matched_by_time(tmp_path):
    space = Space()
    for device, first in ((0, 0), (1, 1)):
        for run in range(first, 4):
            space.tpu_run(10 * run, 5 + run, device=device)
            space.tpu_op("fusion", 10 * run, 5 + run, device=device)
    rows = ask("steps", space.write(tmp_path)).device_steps
    assert all(row["duration_ms"] == 5 + row["step"] for row in rows)
    assert len(rows) == 7


@pytest.mark.parametrize("link", ["flow", "run_id"])
def test_tpu_markers_take_the_host_step_that_launched_them(tmp_path, link):
    space = Space()
    for step in range(3):
        space.step(100 + step, step, 1)
        for device in range(2):
            # Two programs a step, each with a marker of its own.
            for part in range(2):
                run, start = 2 * step + part, 5 + 20 * step + 8 * part
                flow = 10 * run + device
                sent, received = (
                    ({"_pt": 12, "_p": flow}, {"_ct": 12, "_c": flow})
                    if link == "flow"
                    else ({"run_id": run, "device_ordinal": device}, {"run_id": run})
                )
                space.thread().add(
                    "DoEnqueueProgram", step + 0.1 * (1 + part + 2 * device), 0.01, **sent
                )
                space.tpu("Steps", device).add(str(run), start, 8 + part * device)
                space.tpu_run(start, 8, device=device, **received)
                space.tpu_op("fusion", start, 8, device=device)
    assert [
        pick(s, "kind", "step", "duration_ms", "device") for s in steps_of(space, tmp_path)
    ] == [("train", number, 17, "TPU:1") for number in (100, 101, 102)]


def test_unnamed_tpu_markers_around_different_programs_are_different_kinds(tmp_path):
    space = Space()
    for number in range(9):
        program, length = ("jit_step(7)", 9) if number % 3 == 0 else ("jit_split(8)", 0.1)
        space.tpu("Steps").add(str(number), 10 * number, length)
        space.tpu_run(10 * number, length, program)
        space.tpu_op("fusion", 10 * number, length)
    assert pick(summary(space.write(tmp_path)), "step_kind", "steps", "step_ms") == (
        "jit_step",
        3,
        9,
    )


def test_tpu_loops_hide_neither_collectives_nor_infeed(tmp_path):
    space = Space()
    space.tpu("Steps").add("0", 0, 20)
    space.tpu_op("while.1", 0, 19, "while", flops=800)
    space.tpu_op("infeed.1", 1, 2, "infeed")
    space.tpu_op("fusion.1", 3, 6, flops=800)
    space.tpu_op("all-gather-done.1", 9, 4, "all-gather-done")
    in_flight = {"hlo_category": "all-gather-start", "program_id": 7}
    space.tpu("Async XLA Ops").add("%all-gather-start.1 = op()", 4, 9, in_flight, _a=1)
    space.tpu("Async XLA Ops").add("%copy-start = op()", 0, 20, {"hlo_category": "copy-start"})
    (step,) = steps_of(space, tmp_path)
    assert pick(step, *PARTS, "hidden_communication_ms") == (13, 4, 0, 2, 0, 1, 5)
    ops = by(ask("ops", space.write(tmp_path)).ops, "op")
    assert {name: pick(op, "self_ms", "flops") for name, op in ops.items()} == {
        "while.1": (7, None),
        "fusion.1": (6, 800),
        "all-gather-done.1": (4, None),
        "infeed.1": (2, None),
    }


@pytest.mark.parametrize("counter_resets", [False, True])
def test_tpu_times_come_from_the_devices_clock(tmp_path, counter_resets):
    space = Space()
    # The ordinary clock is up to 150 ms late at the bounds between ops.
    bounds = [1000 * i + (150 if i % 3 == 2 else 0) for i in range(9)]
    for i in range(8):
        op = space.tpu_op(f"fusion.{i % 2}", bounds[i], bounds[i + 1] - bounds[i])
        device_ms = 1000 * (i % 4 if counter_resets else i) + 77_000
        stats = {"device_offset_ps": device_ms * MS, "device_duration_ps": 1000 * MS}
        space.plane("/device:TPU:0").add_stats(op.stats, stats)
        if i % 2 == 0:
            space.tpu_run(bounds[i], bounds[i + 2] - bounds[i])
    steps = steps_of(space, tmp_path)
    assert [pick(s, "duration_ms", "compute_ms") for s in steps] == [(2000, 2000)] * 4


def test_grouped_tensorflow_file_without_a_steps_line(tmp_path):
    space = Space()
    for group in range(2):
        space.thread().add(
            "TraceContext", 9 * group, 1, graph_type="train", step_num=40 + group, group_id=group
        )
        space.kernel("gemm", 20 + 10 * group, 3, group_id=group)
        space.kernel("relu", 24 + 10 * group, 3, group_id=group)
    assert [pick(s, "kind", "step", "duration_ms") for s in steps_of(space, tmp_path)] == [
        ("train", 40, 7),
        ("train", 41, 7),
    ]


def test_tensorflow_on_cpu_without_user_markers(tmp_path):
    space = Space()
    for call in range(3):
        start = 20 * call
        space.thread().add("FunctionRun", start, 0.01, _r=1, _pt=2, _p=call)
        executor = space.thread("tf_Compute")
        executor.add("ExecutorState::Process", start + 1, 13, _ct=2, _c=call)
        executor.add("model/Cast:Cast", start + 1, 1)
        executor.add("IteratorGetNext:IteratorGetNext", start + 2, 3)
        executor.add("model/dense/MatMul:MatMul", start + 5, 8)
        loader = space.thread("tf_data")
        loader.add("Iterator::Map", start, 19)
        loader.add("InstantiatedCapturedFunction::Run", start + 1, 17, id=call)
        loader.add("FunctionRun", start + 1.5, 1, _r=1)
        space.thread("tf_Compute/2").add("ExecutorState::Process", start + 2, 15, id=call)
        space.thread("tf_Compute/2").add("PyFunc:PyFunc", start + 3, 13)
    steps = steps_of(space, tmp_path)
    assert [pick(s, "duration_ms", "compute_ms", "input_ms") for s in steps] == [(12, 9, 3)] * 3
    op, _ = ask("ops", space.write(tmp_path)).ops
    assert pick(op, "op", "scope", "category", "count") == (
        "model/dense/MatMul",
        "model/dense",
        "MatMul",
        3,
    )


def test_a_failed_gpu_capture_is_not_an_idle_gpu(tmp_path):
    space = gpu_job()
    space.message.planes.pop()
    report = ask("report", space.write(tmp_path))
    assert "device-events-missing" in report.caveats
    assert pick(report.summary[0], "device_kind", "devices", "step_ms") == ("gpu", 0, 10)
    assert report.findings == []
    assert set(column(steps_of(space, tmp_path), "other_ms")) == {None}
