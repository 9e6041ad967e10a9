"""Allocators and memory plans, on profiles built for them and on real ones."""

import json

import pytest
from pytest import approx

from support.kineto import PROCESS, START, torch_job
from support.program import (
    SAMPLES,
    ask,
    by,
    column,
    needs_samples,
    pick,
    sample_folders,
    total,
)
from support.xplane import gpu_job

MIB = 2**20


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


@pytest.mark.parametrize("folder", sample_folders("xplane"))
def test_memory_peaks_equal_xprofs(folder):
    expected = json.loads((folder / "expected.json").read_text())
    if "error" in expected:
        pytest.skip("the sample is damaged")
    answer = ask("memory", folder / "host0.xplane.pb")
    assert {
        row["allocator"]: pick(row, "peak_bytes", "capacity_bytes") for row in answer.allocators
    } == {
        name: pick(row, "peak_bytes", "capacity_bytes")
        for name, row in expected["memory_profile"].items()
    }
    for row in answer.allocators:
        assert (
            total([r for r in answer.live if r["allocator"] == row["allocator"]], "bytes")
            == row["peak_bytes"]
        )
    theirs = by(expected.get("memory_viewer", []), "module")
    assert bool(answer.programs) == bool(theirs)
    for row in answer.programs:
        plan = theirs[f"{row['program']}({row['program_id']})"]
        # That XProf leaves out thread-local buffers.
        assert row["peak_bytes"] == approx(plan["peak_heap_mib"] * MIB, abs=4096)


@needs_samples
def test_pax_heap_equals_nsys_jaxs():
    step = ask("memory", SAMPLES / "nsight" / "pax-fsdp4" / "proc0.zip").programs[0]
    assert step["temporary_bytes"] == approx(16_384_076_800, rel=0.001)
