"""Allocators, the input pipeline and the rarer tools, on profiles built for them."""

import pytest

from support.kineto import PROCESS, START, Trace, torch_job
from support.program import ask, by, column, exactly, pick
from support.rare_tools import COUNTS, counted, multislice, server
from support.xplane import Space, gpu_job


def test_an_allocator_that_leaks(tmp_path):
    space, in_use = gpu_job(4), 1000
    for step in range(4):
        changes = [("net/keep", 10, step), ("net/mlp/scratch", 500, 99), ("", -500, 99)]
        for i, (op, size, address) in enumerate(changes):
            in_use += size
            state = {
                "bytes_reserved": 100,
                "bytes_allocated": in_use,
                "bytes_available": 9900 - in_use,
            }
            space.thread().add(
                "MemoryAllocation" if size > 0 else "MemoryDeallocation", 10 * step + 3 + i, 0,
                allocator_name="GPU_0_bfc", allocation_bytes=abs(size), addr=address, tf_op=op,
                shape=f"[{size}]", fragmentation=0.25, **state,
            )  # fmt: skip
    answer = ask("memory", space.write(tmp_path))
    (row,) = answer.allocators
    assert pick(row, "peak_bytes", "capacity_bytes", "fragmentation", "growth_bytes") == (
        1640,
        10000,
        0.25,
        10,
    )
    assert [pick(r, "op", "scope", "shape", "count", "bytes") for r in answer.live] == [
        ("(earlier)", None, None, None, 1100),
        ("net/mlp/scratch", "net/mlp", "[500]", 1, 500),
        ("net/keep", "net", "[10]", 4, 40),
    ]
    assert column(answer.steps, "peak_bytes") == [1610, 1620, 1630, 1640]
    assert len(answer.use) == 12 and "no-memory-plans" in answer.caveats


def test_pytorchs_gpu_allocator(tmp_path):
    trace = torch_job()
    trace.header["deviceProperties"] = [{"id": 0, "name": "A100", "totalGlobalMem": 8000}]
    for at, size, in_use in ((31, 3000, 3000), (500, -3000, 0)):
        state = {"Device Type": 1, "Device Id": 0, "Addr": 5, "Total Reserved": 4000}
        args = state | {"Bytes": size, "Total Allocated": in_use}
        trace.events.append(
            {
                "ph": "i",
                "name": "[memory]",
                "pid": PROCESS,
                "tid": PROCESS,
                "ts": START + at,
                "args": args,
            }
        )
    answer = ask("memory", trace.write(tmp_path))
    assert [
        pick(r, "allocator", "peak_bytes", "capacity_bytes", "fragmentation")
        for r in answer.allocators
    ] == [("GPU:0", 3000, 8000, 0.25)]
    assert [pick(r, "op", "bytes") for r in answer.live] == [("aten::mm", 3000)]


def test_a_step_waits_only_for_what_holds_the_device_up(tmp_path):
    space = Space()
    for step in range(4):
        at = 10 * step
        space.step(step, at, 10)
        space.thread().add("IteratorGetNext:IteratorGetNext", at, 3)
        space.thread().add("Iterator::Prefetch", at + 0.5, 2)
        space.thread("reader").add("decode", at + 1, 8, _ipl_stage_name="decode")
        space.kernel("MemcpyH2D", at + 3, 2, launched=at + 3, stream=2, memcpy_details="size:8")
        space.kernel("gemm", at + 4, 6, launched=at + 3.5)
    stages = by(ask("input", space.write(tmp_path), "--steps", "0:2").stages, "stage")
    assert {name: pick(s, "kind", "self_ms", "wait_ms") for name, s in stages.items()} == {
        "IteratorGetNext:IteratorGetNext": ("loader", 4, 3),
        "Iterator::Prefetch": ("stage", 8, 2),
        "decode": ("stage", 32, 2),
        "MemcpyH2D": ("host-to-device", 8, 1),
    }


def test_a_dataloader_and_an_infeed(tmp_path):
    trace, space = Trace(), Space()
    for step in range(3):
        trace.step(step, 1000 * step, 1000)
        trace.add(
            "user_annotation",
            "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
            1000 * step,
            250,
        )
        trace.add("cpu_op", "aten::mm", 1000 * step + 300, 700)
        space.tpu_run(4 * step, 4)
        space.tpu_op("infeed", 4 * step, 1, "infeed")
        space.tpu_op("fusion", 4 * step + 1, 3)
    for path, kind in ((trace.write(tmp_path), "loader"), (space.write(tmp_path), "infeed")):
        assert [pick(s, "kind", "wait_share") for s in ask("input", path).stages] == [(kind, 0.25)]


@pytest.mark.parametrize(
    ("kind", "sent"), [("ALL_REDUCE", 6e6), ("ALL_GATHER", 3e6), ("REDUCE_SCATTER", 12e6)]
)
def test_megascale(tmp_path, kind, sent):
    (row,) = ask("megascale", multislice(kind).write(tmp_path)).transfers
    assert pick(row, "rendezvous", "count", "bytes") == ("grads", 2, sent)
    assert pick(row, "stall_ms", "slack_ms", "observed_ms", "needed_gbit_per_s") == exactly(
        (1.5, 6, 7.5, sent * 8 / 6e6)
    )


def test_inference(tmp_path):
    answer = ask("inference", server().write(tmp_path))
    first = answer.requests[0]
    assert pick(first, "model", "latency_ms", "device_ms", "batching_delay_ms", "batch_size") == (
        "ranker:1",
        13,
        4,
        3,
        2,
    )
    assert column(answer.batches, "padding") == [0, 0, 0, 0, 6]
    rows = [
        pick(r, "batch_size", "count", "p50_ms", "p99_ms")
        for r in answer.latency
        if r["level"] == "request"
    ]
    assert rows == [(None, 10, 14, 17), (2, 8, 13, 16), (8, 2, 15, 17)]


def test_counters(tmp_path):
    answer = ask("counters", counted().write(tmp_path))
    assert column(answer.counters, "value") == list(COUNTS.values())
    assert {row["unit"]: row["utilization"] for row in answer.units} == {
        "matrix units busy": 0.4,
        "vector ALUs": 0.25,
    }


def test_sparse_core_ops_are_listed_but_time_no_step(tmp_path):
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


@pytest.mark.parametrize(
    ("analysis", "code", "option"),
    [
        ("roofline", "cost-unknown", "record_shapes"),
        ("memory", "no-allocations", "profile_memory"),
        ("hlo", "hlo-missing", "enable_hlo_proto"),
        ("input", "no-loader", "record_function"),
        ("megascale", "no-megascale", "multislice"),
        ("inference", "no-requests", "host_tracer_level"),
        ("counters", "no-counters", "tpu_perf_counters"),
    ],
)
def test_a_tool_without_its_data_says_how_to_get_it(tmp_path, analysis, code, option):
    answer = ask(analysis, (counted() if analysis == "inference" else gpu_job()).write(tmp_path))
    assert next(iter(answer.tables.values())) == []
    assert option in answer.caveats[code]["message"]


def test_a_device_outside_the_steps_waits_for_no_batch(tmp_path):
    space = gpu_job()
    for step in range(4):
        space.thread().add("load_batch", 10 * step + 4, 4)
    space.kernel("MemcpyH2D", 50, 1, device=1, memcpy_details="size:8")
    stages = by(ask("input", space.write(tmp_path)).stages, "stage")
    assert stages["load_batch"]["wait_ms"] == 0
