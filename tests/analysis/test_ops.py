"""Ops, kernels and programs, on profiles whose answers follow from arithmetic."""

import json

import pytest

from support.program import ask, by, column, exactly, pick, summary
from support.xplane import MS, Space, gpu_job, hlo_proto, instruction

HLO = hlo_proto(
    {
        1: [
            instruction(
                "dot.9",
                "dot",
                "jit(step)/transpose(jvp(layer_1))/mlp/dot_general",
                ("model.py", 88),
            )
        ],
        2: [instruction("add.9", "add")],
        3: [
            instruction(
                "loop_add_fusion.2",
                "fusion",
                "jit(step)/while/body/layer_2/add",
                ("model.py", 12),
                [2],
                "kLoop",
            )
        ],
        4: [instruction("reduce-scatter.9", "reduce-scatter")],
        5: [
            instruction("fusion.1", "fusion", calls=[1], kind="kCustom"),
            instruction("while.1", "while", calls=[3]),
            instruction("async-start.1", "async-start", calls=[4]),
        ],
    }
)


def xla(op, program=7):
    return {"hlo_op": op, "hlo_module": "jit_step", "program_id": program, "tf_op": "XlaModule:"}


def xla_gpu_job(hlo=HLO, enqueues=True):
    space = Space()
    space.hlo("jit_step(7)", hlo)
    for run in range(3):
        at = 100 * run
        if enqueues:
            space.thread().add("jit_step:XLA GPU module", at, 5)
        for i, kernel in enumerate(["pack", "gemm", "unpack"]):
            space.kernel(kernel, at + 10 + 2 * i, 2, launched=at + 1, **xla("fusion.1"))
        for turn in range(4):
            space.kernel(
                "add", at + 20 + turn, 1, launched=at + 2, **xla("while.1::loop_add_fusion.2")
            )
        space.kernel("custom", at + 30, 5, launched=at + 3, **xla("async-start.1"))
    return space


@pytest.mark.parametrize("enqueues", [True, False])
def test_ops_are_described_by_their_hlo(tmp_path, enqueues):
    path = xla_gpu_job(enqueues=enqueues).write(tmp_path)
    names = ("op", "category", "scope", "source", "count", "kernels", "self_ms", "flops")
    assert [pick(op, *names) for op in ask("ops", path).ops] == [
        ("fusion.1", "dot fusion", "layer_1/mlp", "model.py:88", 3, 9, 18, None),
        ("async-start.1", "reduce-scatter", None, None, 3, 3, 15, None),
        ("loop_add_fusion.2", "loop fusion", "layer_2", "model.py:12", 12, 12, 12, None),
    ]
    programs = ask("programs", path)
    assert pick(programs.programs[0], "runs", "steady_runs", "total_ms") == (3, 2, 75)
    assert ("runs-inferred" in programs.caveats) == (not enqueues)
    assert ask("devices", path).devices[0]["communication_ms"] == 15


@pytest.mark.parametrize(
    "hlo",
    [HLO[:40], b"\xff" * 30, hlo_proto({1: [instruction("fusion.1", "fusion", calls=[1, 99])]})],
    ids=["cut", "noise", "cyclic"],
)
def test_bad_hlo_costs_only_the_details(tmp_path, hlo):
    answer = ask("ops", xla_gpu_job(hlo).write(tmp_path))
    assert column(answer.ops, "self_ms") == [18, 15, 12]
    assert "hlo-missing" in answer.caveats


def test_ops_join_their_program_by_id(tmp_path):
    space = Space()
    big_id = 2**64 - 5
    for program, scope in ((3, "stale"), (big_id, "live")):
        space.hlo(
            f"jit_step({program})", hlo_proto({1: [instruction("dot", "dot", f"{scope}/dot")]})
        )
    space.kernel("gemm", 0, 1, **xla("dot", program=-5))
    (op,) = ask("ops", space.write(tmp_path)).ops
    assert pick(op, "scope", "program_id") == ("live", str(big_id))


def test_kernels_of_a_cuda_graph_find_their_ops(tmp_path):
    space = Space()
    space.hlo("jit_step(7)", HLO)
    space.thread().add("cuGraphLaunch", 0, 1, correlation_id=1)
    for start, kernel in enumerate(["fusion_1", "loop_add_fusion_2"], 1):
        space.stream().add(
            kernel, start, 1, correlation_id=1, kernel_details="regs:8", **xla("command_buffer.3")
        )
    path = space.write(tmp_path)
    assert set(column(ask("ops", path).ops, "scope")) == {"layer_1/mlp", "layer_2"}
    assert (
        column(ask("events", path, "--filter", "fusion").events, "cause") == ["cuGraphLaunch"] * 2
    )


def test_cpu_ops_last_to_their_end_marker_and_nest_by_the_program(tmp_path):
    space = Space()
    space.hlo("jit_step(7)", HLO)
    space.cpu_op("while.1", 0, 0.1, run=1, _pt=0, _p=1)
    space.cpu_op("loop_add_fusion.2", 1, 0.1, run=1, _pt=0, _p=2)
    space.cpu_op("fusion.1", 2, 5, run=1, thread="other")  # During the loop, but not in it.
    space.thread("other").add("end: loop_add_fusion.2", 8, 0, _ct=0, _c=2)
    space.thread("other").add("end: while.1", 10, 0, _ct=0, _c=1)
    path = space.write(tmp_path)
    times = {op["op"]: pick(op, "self_ms", "total_ms") for op in ask("ops", path).ops}
    assert times == {"loop_add_fusion.2": (7, 7), "fusion.1": (5, 5), "while.1": (3, 10)}
    assert ask("devices", path).devices[0]["busy_ms"] == 10


def test_cpu_runs_without_ids_are_told_apart_by_repetition(tmp_path):
    space = Space()
    for run in range(3):
        space.cpu_op("while.1", 10 * run, 8, run=None)
        for turn in range(3):
            space.cpu_op("dot.1", 10 * run + 1 + 2 * turn, 1, run=None)
    assert pick(ask("programs", space.write(tmp_path)).programs[0], "runs", "total_ms") == (3, 24)


def test_grouping_filter_and_step_range(tmp_path):
    path = xla_gpu_job().write(tmp_path)

    def times(key, *options):
        return {row[key]: row["self_ms"] for row in ask("ops", path, *options).ops}

    assert times("scope", "--by", "scope", "--depth", "1") == {
        "layer_1": 18,
        None: 15,
        "layer_2": 12,
    }
    assert times("source", "--by", "source", "--top", "1") == {"model.py:88": 18}
    assert times("op", "--filter", "LAYER_", "--steps", "1:2") == {
        "fusion.1": 12,
        "loop_add_fusion.2": 8,
    }
    assert times("category", "--by", "category", "--phase", "warmup")["dot fusion"] == 6
    assert ask("ops", path).ops[0]["per_step_ms"] == 6
    assert "no-steps-selected" in ask("ops", path, "--steps", "50:").caveats


def test_kernel_columns(tmp_path):
    space = Space()
    wide = "regs:168 static_shared:1024 dynamic_shared:2048 grid:64,2,1 block:256,1,1 occ_pct:12.5"
    name = "sm90_xmma_gemm_bf16bf16_bf16f32"
    space.kernel(name, 0, 5, kernel_details=wide)
    space.kernel(name, 5, 1)
    space.kernel(name, 6, 2)
    space.kernel("gemm_fusion_dot", 10, 3)
    space.kernel("loop_convert_fusion", 14, 2)
    space.kernel("MemcpyH2D", 20, 50, memcpy_details="size:1")
    answer = ask("kernels", space.write(tmp_path))
    assert column(answer.kernels, "tensor_cores") == [True, None, False]
    names = (
        "count",
        "total_ms",
        "min_ms",
        "grid",
        "block",
        "registers",
        "shared_bytes",
        "occupancy",
        "shapes",
    )
    assert pick(answer.kernels[0], *names) == (3, 8, 1, "64,2,1", "256,1,1", 168, 3072, 0.125, 2)
    assert [row["count"] for row in answer.launches if row["kernel"] == name] == [1, 2]
    assert ask("ops", space.write(tmp_path)).unclaimed == [
        {"event": "MemcpyH2D", "count": 1, "total_ms": 50}
    ]


def test_derived_lines_and_idle_devices_count_for_nothing(tmp_path):
    space = gpu_job()
    space.plane("/device:GPU:0").line("XLA Ops - from #1").add("gemm", 0, 40)
    space.plane("/device:GPU:0").line("", id=-559038734).add("gemm", 0, 40)
    space.plane("/device:GPU:1")
    space.plane("/device:CUSTOM:Megascale Trace").line("x").add("x", 0, 40)
    (device,) = ask("devices", space.write(tmp_path)).devices
    assert pick(device, "span_ms", "busy_ms") == (36, 24)


def test_sparse_cores_list_their_ops_but_do_not_time_steps(tmp_path):
    space = Space()
    space.tpu("Steps").add("0", 0, 5)
    space.tpu_op("fusion", 0, 5)
    space.plane("/device:TPU:0 SparseCore 1").line("Sparse Core Ops").add("gather.1", 1, 20)
    path = space.write(tmp_path)
    assert pick(summary(path), "devices", "step_ms") == (1, 5)
    assert column(ask("ops", path).ops, "op") == ["gather.1", "fusion"]


def test_costs_of_custom_calls_and_aggregated_events(tmp_path):
    space = Space()
    for start, flops in ((0, 100), (2, 300)):
        event = space.tpu_op("custom-call.1", start, 1, "custom-call", flops=1)
        space.plane("/device:TPU:0").add_stats(event.stats, {"flops": flops})
    space.tpu_op("fusion.1", 0, 50, flops=7).num_occurrences = 10
    path = space.write(tmp_path)
    ops = by(ask("ops", path).ops, "op")
    assert pick(ops["custom-call.1"], "count", "flops") == (2, 400)
    assert pick(ops["fusion.1"], "count", "self_ms", "flops") == (10, 50, 70)
    assert ask("devices", path).devices[0]["busy_ms"] == 2


def test_hosts_that_number_a_program_differently_still_merge(tmp_path):
    for host, program in (("a", 3), ("b", 5)):
        space = Space()
        space.cpu_op("dot", 0, program, run=1, program=("jit_step", program))
        space.write(tmp_path, host)
    (row,) = ask("programs", tmp_path).programs
    assert pick(row, "program_id", "runs", "total_ms", "stddev_ms") == (None, 2, 8, exactly(2**0.5))
    assert column(ask("ops", tmp_path).ops, "count") == [2]


def test_lines_with_timestamps_since_1970(tmp_path):
    space = Space()
    now_ns = 1_800_000_000_123_456_789
    plane = space.plane("/device:GPU:0")
    plane.line("Stream #1", timestamp_ns=now_ns).add("a", 0, 1)
    plane.line("Stream #2", timestamp_ns=now_ns + 5_000_001).add("b", 1, 1, size=2**60, note="é")
    events = ask("events", space.write(tmp_path)).events
    assert column(events, "start_ps") == [0, 6 * MS + 1000]
    assert json.loads(events[1]["arguments"]) == {"size": str(2**60), "note": "é"}


@pytest.mark.parametrize(("later_task", "exposed_ms"), [(False, 3), (True, 0)])
def test_a_late_end_marker_does_not_hide_the_collective_it_fed(tmp_path, later_task, exposed_ms):
    space = Space()
    space.cpu_op("dot.1", 0, 0.1, run=1, thread="client", _pt=0, _p=1)
    space.thread("pool").add("ThreadpoolListener::StartRegion", 1, 0)
    space.cpu_op("all-reduce.1", 5, 3, run=1)
    if later_task:  # The thread came back to the dot, which so really ran meanwhile.
        space.thread("pool").add("ThreadpoolListener::StartRegion", 8.5, 0)
    space.thread("pool").add("end: dot.1", 9, 0, _ct=0, _c=1)
    assert (
        ask("devices", space.write(tmp_path)).devices[0]["exposed_communication_ms"] == exposed_ms
    )


def test_without_end_markers_a_whole_cpu_run_is_busy(tmp_path):
    space = Space()
    space.cpu_op("dot.1", 0, 0.1, run=None)
    space.cpu_op("add.1", 9, 1, run=None)
    answer = ask("devices", space.write(tmp_path))
    assert pick(answer.devices[0], "busy_ms", "compute_ms") == (10, 10)
    assert "op-ends-missing" in answer.caveats


def test_sparse_core_ops_have_costs_and_lengthen_no_inferred_step(tmp_path):
    space = Space()
    for at in (0, 10):
        space.tpu_run(at, 4)
        space.tpu_op("fusion", at, 4)
        ops = space.plane("/device:TPU:0 SparseCore 0").line("Sparse Core Ops")
        ops.add(
            "%gather = f32[] op()",
            at + 1,
            7,
            {"hlo_category": "gather", "program_id": 7, "bytes_accessed": 64, "flops": 0},
        )
    path = space.write(tmp_path)
    assert [pick(op, "op", "self_ms", "bytes") for op in ask("ops", path).ops] == [
        ("gather", 14, 128),
        ("fusion", 8, None),
    ]
    assert column(ask("steps", path).steps, "duration_ms") == [4, 4]
