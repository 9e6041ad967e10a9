"""Steps on a GPU whose host runs ahead, starts cold or loses kernels. Times are in microseconds."""

import random
from itertools import pairwise

import pytest

from support.kineto import Trace
from support.program import PARTS, ask, column, exactly, pick, run, summary
from support.xplane import Space

MAIN, SIDE = 7, 20


def steps_of(trace, folder):
    return ask("steps", trace.write(folder)).steps


def launch(trace, at, name, start, duration, stream=MAIN, **options):
    trace.launch(at)
    trace.kernel(name, start, duration, stream, **options)


@pytest.mark.parametrize("side_work_at", [50, 16_500], ids=["early", "late"])
def test_pipelined_steps_take_their_period(tmp_path, side_work_at):
    trace = Trace()
    for step in range(5):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        launch(trace, at + 10, "route", at + side_work_at, 3000, SIDE)
        launch(trace, at + 7000, "gemm", at + 7100, 10_000)
    steps = steps_of(trace, tmp_path)
    assert {pick(s, "phase", "duration_ms", "marker_ms") for s in steps} == {("steady", 10, 10)}
    assert column(steps, "gap_ms") == [0] * 4 + [None]
    assert ask("diagnose", tmp_path).findings == []


def test_side_work_that_nothing_hides_is_part_of_its_step(tmp_path):
    trace = Trace()
    for step in range(3):
        at = 12_000 * step
        trace.step(step, 100 * step, 100)
        launch(trace, 100 * step + 10, "ncclDevKernel_AllGather", at + 100, 2000, SIDE)
        launch(trace, 100 * step + 20, "gemm", at + 2100, 7000)
        launch(trace, 100 * step + 30, "ncclDevKernel_AllReduce", at + 9100, 3000, SIDE)
    steps = steps_of(trace, tmp_path)
    assert {pick(s, "duration_ms", "communication_ms") for s in steps} == {(12, 5)}


def test_a_stream_that_falls_behind_sets_the_pace(tmp_path):
    trace = Trace()
    for step in range(8):
        trace.step(step, 2000 * step, 2000)
        launch(trace, 2000 * step + 10, "gemm", 50 + 4000 * step, 4000)
        launch(
            trace, 2000 * step + 20, "ncclDevKernel_SendRecv", 4050 + 10_000 * step, 10_000, SIDE
        )
    assert column(steps_of(trace, tmp_path), "duration_ms") == [10] * 8
    finding = ask("diagnose", tmp_path).findings[0]
    assert pick(finding, "code", "cost_ms") == ("exposed-communication", exactly(10 - 4))
    assert finding["measured_ms"] == (80 - 28) / 8


def test_a_lone_step_that_is_timed_by_its_work_still_waits_for_its_batch(tmp_path):
    trace = Trace()
    trace.step(0, 0, 110_000)
    trace.add("user_annotation", "load_batch", 5, 100_000)
    launch(trace, 100_100, "gemm", 100_150, 20_000)
    finding = ask("diagnose", trace.write(tmp_path)).findings[0]
    assert pick(finding, "code", "subject", "cost_ms") == ("input-bound", "load_batch", 100)


def test_a_stall_after_the_last_steps_work_counts(tmp_path):
    for name, stall in (("before", 0), ("after", 300_000)):
        trace = Trace()
        for step in range(6):
            trace.step(step, 2000 * step, 2000 if step < 5 else 50_100 + stall)
            launch(trace, 2000 * step + 10, "gemm", 50 + 10_000 * step, 10_000)
        trace.add("user_annotation", "save_checkpoint", 60_060, stall)
        trace.write(tmp_path / name)
    finding = ask("diagnose", tmp_path / "after").findings[0]
    assert pick(finding, "code", "subject") == ("slow-step", "save_checkpoint")
    assert finding["cost_ms"] == pytest.approx(50, rel=0.01)
    assert (
        run("diff", tmp_path / "before", tmp_path / "after", "--fail-above", "5%").returncode == 3
    )


def test_short_markers_of_a_filling_queue_do_not_time_steps(tmp_path):
    trace, at = Trace(), 0
    for step, length in enumerate([3000, 7000] + [10_000] * 6):
        trace.step(step, at, length)
        launch(trace, at + 10, "gemm", 50 + 10_000 * step, 10_000)
        at += length
    steps = steps_of(trace, tmp_path)
    assert column(steps, "duration_ms") == [10] * 8
    assert column(steps, "marker_ms") == [3, 7] + [10] * 6


def test_work_from_before_the_capture_is_not_the_first_steps(tmp_path):
    trace = Trace()
    trace.step(0, 0, 47_000)
    launch(trace, 10, "Memcpy HtoD", 20, 100, SIDE, category="gpu_memcpy")
    for i in range(14):
        trace.kernel("earlier", 1000 * i + 50, 1000, args={"correlation": 9000 + i})
    launch(trace, 100, "gemm", 14_050, 32_000)
    (step,) = steps_of(trace, tmp_path)
    assert pick(step, "duration_ms", "marker_ms") == (32, 47)
    assert column(ask("report", tmp_path).top_ops, "op") == ["gemm"]


def test_a_host_that_waits_for_its_own_work_keeps_its_markers(tmp_path):
    trace = Trace()
    for step in range(3):
        trace.step(step, 10_000 * step, 10_000)
        launch(trace, 10_000 * step + 3000, "gemm", 10_000 * step + 3100, 7000)
    answer = ask("steps", trace.write(tmp_path))
    assert column(answer.steps, "duration_ms") == [10] * 3
    assert "steps-timed-by-work" not in answer.caveats


def simulated_job(rng):
    """Streams run their kernels in order, each no sooner than its launch."""
    free = dict.fromkeys(range(1, rng.randint(2, 5)), 0)
    host, markers, kernels = 0, [], []
    host_speed = rng.choice([1, 10, 100])
    for step in range(rng.randint(3, 9)):
        start = host
        for _ in range(rng.choice([0, 6, 6, 6, 6]) if 0 < step < 2 else 6):
            host += rng.randint(1, 5) * host_speed
            stream = rng.choice(list(free))
            begins, length = max(host + 1, free[stream]), rng.randint(1, 400)
            free[stream] = begins + length
            kernels.append((host, begins, length, stream))
        host = max(host + 6, *(free.values() if rng.random() < 0.2 else [0]))
        markers.append((step, start, host - start))
        host += rng.choice([0, 0, 30])
    return markers, kernels


@pytest.mark.parametrize("form", ["kineto", "xplane"])
@pytest.mark.parametrize("seed", range(30))
def test_steps_never_overlap_and_add_up_to_the_wall_time(tmp_path, form, seed):
    markers, kernels = simulated_job(random.Random(seed))
    if form == "kineto":
        file = Trace()
        for step, start, length in markers:
            file.step(step, 1000 * start, 1000 * length)
        for at, start, length, stream in kernels:
            launch(file, 1000 * at, "gemm", 1000 * start, 1000 * length, stream)
    else:
        file = Space()
        for marker in markers:
            file.step(*marker)
        for at, start, length, stream in kernels:
            file.kernel("gemm", start, length, launched=at, stream=stream)
    steps = sorted(steps_of(file, tmp_path), key=lambda s: pick(s, "start_ms", "duration_ms"))
    assert sorted(column(steps, "step")) == [marker[0] for marker in markers]
    for step, following in pairwise(steps):
        assert step["gap_ms"] >= 0
        end = sum(pick(step, "start_ms", "duration_ms", "gap_ms"))
        assert end == exactly(following["start_ms"])
        assert sum(pick(step, *PARTS)) == exactly(step["duration_ms"])
    last_work = max(start + length for _, start, length, _ in kernels)
    last_marker = sum(markers[-1][1:])
    assert sum(pick(steps[-1], "start_ms", "duration_ms")) <= max(last_work, last_marker)


@pytest.mark.parametrize("lag", [0, 2, 15])
@pytest.mark.parametrize("seed", range(5))
def test_steps_add_up_whichever_device_is_the_slowest(tmp_path, seed, lag):
    rng, space, free = random.Random(seed), Space(), [1, 1 + lag]
    for step in range(10):
        space.step(step, step / 10, 0.1)
        for device in range(2):
            length = rng.randint(8, 12)
            space.kernel("gemm", free[device], length, launched=step / 10 + 0.01, device=device)
            free[device] += length if lag else 20
    steps = steps_of(space, tmp_path)
    assert len(steps) == 10
    for step, following in pairwise(steps):
        assert step["gap_ms"] >= 0 and step["duration_ms"] >= 8
        assert sum(pick(step, "start_ms", "duration_ms", "gap_ms")) == exactly(
            following["start_ms"]
        )


def job_with_a_slow_step(slow, category, name, waits=False):
    trace, at = Trace(), 0
    for step in range(6):
        delay = 4_850_000 if step == slow else 0
        trace.step(step, at, delay + 10_000)
        launch(trace, at + 10, "fill", at + 20, 100)
        trace.add(category, name, at + 200, delay + 50)
        if waits:
            trace.add("cuda_runtime", "cudaStreamSynchronize", at + 210, delay + 10)
            launch(trace, at + 201, "more", at + 210, delay + 10)
        launch(trace, at + delay + 230, "conv", at + delay + 300, 9600)
        at += delay + 10_000
    return trace


@pytest.mark.parametrize(
    ("slow", "category", "name", "waits", "warmup"),
    [
        (0, "cpu_op", "aten::cudnn_convolution", False, 1),
        (0, "cpu_op", "aten::cudnn_convolution", True, 1),
        (0, "cuda_runtime", "cudaFree", False, 1),
        (2, "cpu_op", "aten::cudnn_convolution", False, 0),
        (0, "user_annotation", "save_checkpoint", False, 0),
        (0, "cpu_op", "aten::item", True, 0),
    ],
)
def test_a_first_step_is_warmup_if_first_calls_slow_it(
    tmp_path, slow, category, name, waits, warmup
):
    steps = steps_of(job_with_a_slow_step(slow, category, name, waits), tmp_path)
    assert column(steps, "phase") == ["warmup"] * warmup + ["steady"] * (6 - warmup)
    assert (summary(tmp_path)["step_mean_ms"] == 10) == bool(warmup)


def test_a_first_step_is_warmup_if_its_collective_connects(tmp_path):
    trace = job_with_a_slow_step(0, "cpu_op", "aten::item", waits=True)
    for event in trace.events:
        event["name"] = event["name"].replace("more", "ncclDevKernel_AllReduce")
    assert column(steps_of(trace, tmp_path), "phase") == ["warmup"] + ["steady"] * 5


@pytest.mark.parametrize("lead", [0, 9000], ids=["waits", "runs-ahead"])
@pytest.mark.parametrize("link", ["operator", "external id", "order"])
def test_collectives_with_correlation_zero_are_not_lost(tmp_path, link, lead):
    trace = Trace()
    for step in range(4):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        launch(trace, at + 10, "gemm", at + lead + 50, 3900)
        known = {"External id": step + 1} if link == "external id" else {}
        if link != "order":
            trace.add("cpu_op", "record_param_comms", at + 100, 20, args=known)
        trace.launch(at + 105, "hipExtLaunchKernel")
        unlinked = known | {"correlation": 0}
        trace.kernel("ncclDevKernel_Generic", at + lead + 3950, 6000, SIDE, args=unlinked)
    steps = steps_of(trace, tmp_path)
    assert {pick(s, "phase", "communication_ms") for s in steps} == {("steady", 6)}
    report = ask("report", tmp_path)
    assert pick(report.findings[0], "code", "cost_ms") == ("exposed-communication", 6)
    assert "kernels-missing" not in report.caveats


def replays(recorded, waits):
    """Each step replays a graph of ten kernels, of which these are recorded."""
    trace = Trace()
    for step, kernels in enumerate(recorded):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        trace.launch(at + 20, "hipGraphLaunch")
        if waits:
            trace.add("cuda_runtime", "hipStreamSynchronize", at + 40, 9900)
        for i in kernels:
            trace.kernel(f"layer_{i}", at + 100 + 980 * i, 980)
    return trace


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("few", [[0], [0, 4, 7]])
def test_replays_that_lost_most_kernels_are_partial(tmp_path, few, waits):
    steps = steps_of(replays([range(10)] * 2 + [few] * 6, waits), tmp_path)
    assert column(steps, "phase") == ["steady"] * 2 + ["partial"] * 6
    report = ask("report", tmp_path)
    assert report.findings == [] and "kernels-missing" in report.caveats


def test_no_verdict_if_every_replay_lost_most_kernels(tmp_path):
    report = ask("report", replays([[9]] * 5, waits=True).write(tmp_path))
    assert (report.summary[0]["verdict"], report.findings) == ("unknown", [])


def test_a_replay_with_no_kernel_among_other_work_is_partial(tmp_path):
    trace = replays([range(9), range(9), [], range(9)], waits=False)
    for at in range(9000, 40_000, 10_000):
        for i in range(12):
            launch(trace, at + 10 * i, "sample", at + 10 * i + 6, 5)
    assert column(steps_of(trace, tmp_path), "phase") == ["steady"] * 2 + ["partial", "steady"]


def test_a_smaller_graph_has_lost_nothing(tmp_path):
    trace = Trace()
    for step in range(4):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        for start, count in ((100, 2), (1700, 10)):
            trace.launch(at + count, "cudaGraphLaunch")
            for i in range(count):
                trace.kernel(f"layer_{i}", at + start + 800 * i, 800)
    assert set(column(steps_of(trace, tmp_path), "phase")) == {"steady"}


@pytest.mark.parametrize("call", ["cudaDeviceSynchronize", "hipMemcpyWithStream"])
def test_a_gpu_that_the_host_waits_for_is_not_waiting_for_the_host(tmp_path, call):
    trace = Trace()
    for step in range(4):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        launch(trace, at + 10, "gemm", at + 20, 3000)
        link = {"correlation": 100 + step}
        trace.add("cuda_runtime", call, at + 30, 9960, args=link)
        if "Memcpy" in call:
            trace.kernel("Memcpy DtoH", at + 9980, 5, category="gpu_memcpy", args=link)
    report = ask("report", trace.write(tmp_path))
    assert (report.summary[0]["verdict"], report.findings) == ("unknown", [])
    assert "(70%)" in report.caveats["time-unexplained"]["message"]


def test_the_sdks_markers_give_each_kind_of_step(tmp_path):
    trace = Trace()
    for i, (kind, number) in enumerate([("train", 7), ("eval#a", 0), ("train", 8)]):
        trace.add("user_annotation", f"stepscope.step#{kind}#{number}", 1000 * i, 1000)
        if kind == "train":
            trace.step(number, 1000 * i + 1, 998)
        trace.add("cpu_op", "aten::mm", 1000 * i + 10, 900)
    assert [pick(s, "kind", "step", "duration_ms") for s in steps_of(trace, tmp_path)] == [
        ("train", 7, 1),
        ("eval#a", 0, 1),
        ("train", 8, 1),
    ]


def test_compiling_the_backward_pass_is_not_compute(tmp_path):
    trace, at = Trace(), 0
    for step in range(4):
        compiles = 80_000 if step == 2 else 0
        trace.step(step, at, 10_000 + compiles)
        trace.add("cpu_op", "CompiledFunction", at, 4000)
        trace.add("cpu_op", "CompiledFunctionBackward", at + 4000, 6000 + compiles)
        if compiles:
            trace.add("cpu_op", "backward._backward_impl (dynamo_timed)", at + 4100, compiles)
            trace.add("cpu_op", "compile_fx_inner (dynamo_timed)", at + 4200, 50_000)
            trace.add("cpu_op", "aten::mm", at + 5000, 1000)
        at += 10_000 + compiles
    steps = steps_of(trace, tmp_path)
    assert [pick(s, "compute_ms", "compile_ms") for s in steps[1:3]] == [(10, 0), (10, 80)]
    report = ask("report", tmp_path)
    assert pick(report.findings[0], "code", "cost_ms") == ("recompile", 20)
    assert [pick(op, "op", "per_step_ms") for op in report.top_ops] == [
        ("CompiledFunctionBackward", 6),
        ("CompiledFunction", 4),
    ]
