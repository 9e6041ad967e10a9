"""What counts as communication, and what counts as a device's work."""

import pytest

from support.hlo import Program, packed
from support.kineto import Trace
from support.program import ask, by, column, pick, summary, total
from support.xplane import Space

LOGGER = "record_param_comms"
ALL_GATHER = {"Collective name": "allgather", "Group size": 4, "In msg nelems": 8, "dtype": "Int"}


def job(kernel, operator="custom::op", operator_args=None, kernel_args=None, annotation=None):
    """Each step has a product of 4 ms, and then the kernel for 6."""
    trace = Trace()
    for step in range(3):
        at = 10_020 * step
        trace.step(step, at, 10_020)
        trace.launch(at + 1)
        trace.kernel("gemm", at + 10, 4000)
        if annotation:
            trace.add("user_annotation", annotation, at + 99, 30)
        trace.add("cpu_op", operator, at + 100, 20, args=operator_args)
        trace.launch(at + 105)
        trace.kernel(kernel, at + 4010, 6000, args=kernel_args)
    return trace


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"kernel": "void (anonymous namespace)::multimem_all_reduce_kernel<8>()"}, "all-reduce"),
        ({"kernel": "void dpsk::ep::internode::combine<8>(int4*)"}, "all-to-all"),
        ({"kernel": "vendor_kernel", "kernel_args": ALL_GATHER}, "all-gather"),
        ({"kernel": "k", "operator": LOGGER, "operator_args": ALL_GATHER}, "all-gather"),
        ({"kernel": "k", "operator": "symm_mem::one_shot_all_reduce"}, "all-reduce"),
        ({"kernel": "k", "operator": "_C_custom_ar::all_reduce"}, "all-reduce"),
        (
            {
                "kernel": "ncclKernel_SendRecv_RING_SIMPLE",
                "operator": "record_param_comms",
                "annotation": "nccl:all_to_all",
            },
            "all-to-all",
        ),
        ({"kernel": "triton_poi_fused_add_all_reduce_0"}, None),
        ({"kernel": "triton_red_fused_all_gather_1", "operator": "vllm::all_reduce"}, None),
        ({"kernel": "block_all_reduce_sum", "operator": "aten::sum"}, None),
        ({"kernel": "k", "operator": "fsdp::all_gather_copy_in"}, None),
        ({"kernel": "k", "operator": "symm_mem::fused_all_gather_matmul"}, None),
    ],
)
def test_the_recorder_goes_before_a_kernels_name(tmp_path, options, kind):
    path = job(**options).write(tmp_path)
    parts = {pick(s, "compute_ms", "communication_ms") for s in ask("steps", path).steps}
    assert parts == {(4, 6) if kind else (10, 0)}
    assert column(ask("collectives", path).collectives, "kind") == ([kind] if kind else [])


def test_a_collective_is_named_for_its_kind(tmp_path):
    trace = job("ncclDevKernel_Generic", "record_param_comms", ALL_GATHER, ALL_GATHER)
    report = ask("report", trace.write(tmp_path))
    assert pick(report.top_ops[0], "op", "per_step_ms") == ("all-gather", 6)
    assert report.findings[0]["subject"] == "all-gather"


def on_tpu(program, ops, barrier=0):
    space = Space()
    if program:
        space.hlo("jit_step(7)", program.proto())
    for step in range(4):
        at = 10 * step
        space.tpu("Steps").add(str(step), at, 10)
        space.tpu_run(at, 10)
        if barrier:
            space.tpu("XLA TraceMe").add("barrier-cores", at + 4, barrier)
        for name, category, start, duration in ops:
            space.tpu_op(name, at + start, duration, category)
    return space


def calls(computation):
    return [(38, packed(computation))]


@pytest.mark.parametrize(
    ("wrapper", "inner", "name", "communicates"),
    [
        (None, "all-gather", "async-done.1", True),
        ("call", "all-gather", "call-done.1", True),
        ("custom-call", "all-reduce", "call-done.1", True),
        ("call", "custom-call", "all-gather.382.cloned.1.call-done", True),
        ("call", "gather", "gather.3.cloned.1.call-done", False),
    ],
)
def test_the_wait_for_an_asynchronous_collective(tmp_path, wrapper, inner, name, communicates):
    program = Program()
    program.add("inner", inner, "f32 8", program.parameter("f32 8"))
    if wrapper:
        program.begin()
        program.add("wrapper", wrapper, "f32 8", program.parameter("f32 8"), fields=calls(1))
    wrapped = program.begin() - 1
    x = program.parameter("f32 8")
    start = program.add("start", "async-start", "f32 8", x, fields=calls(wrapped))
    program.add("fusion.1", "add", "f32 8", x, x)
    program.add(name, "async-done", "f32 8", program.add("update", "async-update", "f32 8", start))
    ops = [("fusion.1", "loop fusion", 0, 4), (name, "async-done", 4, 6)]
    report = ask("report", on_tpu(program, ops).write(tmp_path))
    assert by(report.breakdown, "part")["communication"]["step_ms"] == 6 * communicates
    assert ("exposed-communication" in column(report.findings, "code")) == communicates


@pytest.mark.parametrize("inside_op", [False, True])
def test_a_tpus_barrier_is_a_wait_for_other_workers(tmp_path, inside_op):
    ops = [("fusion.1", "loop fusion", 0, 10 if inside_op else 4)]
    report = ask("report", on_tpu(None, ops, barrier=6).write(tmp_path))
    assert pick(report.findings[0], "code", "cost_ms") == ("exposed-communication", 6)
    assert "barriers" in report.findings[0]["evidence"]
    (row,) = ask("collectives", tmp_path).collectives
    assert pick(row, "kind", "count", "exposed_ms") == ("barrier", 4, 24)


def test_a_placeholder_barrier_is_no_communication(tmp_path):
    space = on_tpu(None, [("fusion.1", "loop fusion", 0, 10)], barrier=1.25e-6)
    assert "no-collectives" in ask("collectives", space.write(tmp_path)).caveats


def test_a_fusion_of_a_product_and_a_collective_computes(tmp_path):
    program = Program()
    x = program.parameter("f32 8 8")
    program.add("dot", "convolution", "f32 8 8", program.add("ag", "all-gather", "f32 8 8", x), x)
    program.begin()
    program.add("fusion.1", "fusion", "f32 8 8", program.parameter("f32 8 8"), fields=calls(1))
    space = on_tpu(program, [("fusion.1", "all-gather fusion", 0, 10)])
    answer = ask("steps", space.write(tmp_path))
    assert {pick(s, "compute_ms", "communication_ms") for s in answer.steps} == {(10, 0)}
    assert "collectives-fused" in answer.caveats


def accelerator(category, name="work", args=None, runtime="mtia_runtime", length=2000):
    """The host is in one operator all through each step of 10 ms."""
    trace = Trace()
    for step in range(4):
        at, link = 10_000 * step, {"correlation": step + 1}
        trace.step(step, at, 10_000)
        trace.add("cpu_op", "aten::mm", at + 10, 9900)
        if runtime:
            trace.add(runtime, "runFunction", at + 15, 5, args=link)
        trace.add(category, name, at + 50, length, 9, 4, link if args is None else args)
    return trace


@pytest.mark.parametrize(
    ("category", "name", "part"),
    [
        ("mtia_ccp_events", "gemm", "compute_ms"),
        ("mtia_ccp_events", "dma_request", "copy_ms"),
        ("kernel", "gemm", "compute_ms"),
        ("gpu_memset", "Memset", "copy_ms"),
        ("GCU_MEMCPY", "Memcpy", "copy_ms"),
        ("collective_comm", "exchange", "communication_ms"),
    ],
)
def test_every_type_of_device_work_is_read(tmp_path, category, name, part):
    path = accelerator(category, name).write(tmp_path)
    assert column(ask("steps", path).steps, part) == [2] * 4
    assert pick(summary(path), "device_kind", "verdict") == ("gpu", "slow")


@pytest.mark.parametrize(
    "category",
    [
        "gpu_user_annotation",
        "cuda_sync",
        "cuda_event",
        "xpu_sync",
        "mtia_insight",
        "mtia_counters",
        "overhead",
        "cuda_profiler_range",
        "xpu_scope_profiler",
        "external_correlation",
    ],
)
def test_a_devices_other_events_are_no_work(tmp_path, category):
    trace = accelerator(category, length=9000)
    trace.events += accelerator("kernel").events[3::4]
    answer = ask("devices", trace.write(tmp_path))
    assert total(answer.devices, "busy_ms") == 8
    assert not {"work-unclassified", "device-events-unread"} & set(answer.caveats)


def test_device_work_of_an_unknown_type_is_counted_and_not_judged(tmp_path):
    path = accelerator("npu_task", length=9900).write(tmp_path)
    answer = ask("devices", path)
    assert total(answer.devices, "busy_ms") == 39.6 and "work-unclassified" in answer.caveats
    assert summary(path)["verdict"] == "unknown"


def test_events_that_may_be_a_devices_forbid_a_healthy_verdict(tmp_path):
    report = ask("report", accelerator("npu_task", args={}, runtime=None).write(tmp_path))
    assert report.summary[0]["verdict"] == "unknown" and "device-events-unread" in report.caveats


def test_a_plane_of_an_unknown_device_forbids_a_healthy_verdict(tmp_path):
    space = Space()
    for step in range(3):
        space.step(step, 10 * step, 10)
        space.cpu_op("dot", 10 * step, 10, run=step)
    assert summary(space.write(tmp_path))["verdict"] == "healthy"
    space.plane("/device:CUSTOM:0").line("Queue").add("gemm", 1, 2)
    assert summary(space.write(tmp_path))["verdict"] == "unknown"
