"""FLOPs of real profiles, against their frameworks' own counts."""

import json

import pytest
from pytest import approx

from support.program import (
    SAMPLES,
    ask,
    by,
    needs_samples,
    summary,
)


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
