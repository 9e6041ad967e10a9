"""Cost and memory on real profiles."""

import json

import pytest
from pytest import approx

from support.program import SAMPLES, ask, by, needs_samples, pick, sample_folders, summary, total

MIB = 2**20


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
def test_pytorch_flops_equal_its_own_count():
    folder = SAMPLES / "pytorch" / "cpu-training"
    truth = json.loads((folder / "truth.json").read_text())
    ours = {
        row["op"]: row["flops"] for row in ask("ops", folder, "--by", "name").ops if row["flops"]
    }
    # PyTorch gives attention none. Each of 8 calls has 2 products forward and 5 backward.
    attention = {name: ours.pop(name) for name in list(ours) if "attention" in name}
    # It counts only products, `add` and `mul`.
    theirs = {row["name"]: row["flops"] for row in truth["key_averages"] if row["flops"]}
    assert {name: ours[name] for name in theirs} == theirs
    assert sorted(attention.values()) == [8 * n * 2 * 8 * 4 * 64 * 64 * 32 for n in (2, 5)]


@needs_samples
@pytest.mark.parametrize("case", ["baseline", "regression-wide-mlp", "sharded-4dev"])
def test_jax_cpu_cost_equals_xlas(case):
    folder = SAMPLES / "jax-cpu" / case
    truth = json.loads((folder / "truth.json").read_text())
    assert summary(folder)["step_flops"] == approx(
        truth["xla_cost_analysis_per_device"]["flops"], rel=0.005
    )
    scopes = by(ask("ops", folder, "--by", "scope", "--depth", 2).ops, "scope")
    for scope, flops in truth["analytic_matmul_flops_per_step_global"].items():
        if case != "sharded-4dev":
            assert scopes[scope]["flops"] / truth["num_steps"] == approx(flops, rel=0.04)


@needs_samples
def test_pax_heap_equals_nsys_jaxs():
    step = ask("memory", SAMPLES / "nsight" / "pax-fsdp4" / "proc0.zip").programs[0]
    assert step["temporary_bytes"] == approx(16_384_076_800, rel=0.001)
