"""Cost, memory and text of programs that JAX compiles here, against XLA's own answers."""

import json
import re
import subprocess
import sys

import pytest
from pytest import approx

from support.program import ROOT, ask, by, run, total

pytestmark = pytest.mark.slow
NAMES = (
    "mlp attention pooled strided grouped remat elementwise embedding sharded "
    "scan scan-gradient small-loop branch"
)
EACH = pytest.mark.parametrize("name", NAMES.split())


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    script = ROOT / "tests" / "support" / "jax_programs.py"
    truth = json.loads(subprocess.check_output([sys.executable, script, folder]))
    return {name: (folder / name, facts) for name, facts in truth.items()}


@EACH
def test_flops_and_bytes(programs, name):
    path, truth = programs[name]
    ops = ask("ops", path).ops
    assert total(ops, "flops") / truth["executions"] == approx(truth["flops"], rel=0.03)
    if truth["bytes"]:
        assert total(ops, "bytes") / truth["executions"] == approx(truth["bytes"], rel=0.15)
    for grouping in (ask("ops", path, "--by", "scope").ops, ask("roofline", path).roofline):
        assert total(grouping, "flops") == approx(total(ops, "flops"))
    for key in ("program", "scope"):
        roots = [node for node in ask("tree", path, "--by", key).tree if node["depth"] == 0]
        assert total(roots, "flops") == approx(total(ops, "flops"))
        assert total(roots, "time_ms") == approx(total(ops, "self_ms"))


@EACH
def test_memory(programs, name):
    path, truth = programs[name]
    answer = ask("memory", path)
    (plan,) = (row for row in answer.programs if row["ran"])
    assert (plan["argument_bytes"], plan["output_bytes"]) == (truth["arguments"], truth["outputs"])
    # XLA's figure has the holes between temporary buffers, and leaves out constants.
    everything = truth["arguments"] + truth["outputs"] + truth["temporary"]
    assert plan["allocated_bytes"] == approx(everything, abs=4096)
    assert 0.8 * everything - 256 <= plan["peak_bytes"] <= plan["allocated_bytes"]

    def own(rows):
        return [row for row in rows if row["program_id"] == plan["program_id"]]

    assert total(own(answer.buffers), "bytes") == plan["peak_bytes"]
    assert max(point["bytes"] for point in own(answer.curve)) == plan["peak_bytes"]


def instructions(text):
    """Without what the manual says is left out."""
    text = re.sub(
        r"/\*index=\d+\*/|  // .*|, (metadata|backend_config|sharding|frontend_attributes)=.*",
        "",
        text,
    )
    text = re.sub(
        r", (replica_groups|use_global_device_ids|is_stable|\w*_sorted|unique_indices)=.*", "", text
    )
    text = re.sub(r"constant\(.*\)", "constant()", text)
    return sorted(line.strip() for line in text.splitlines() if re.match(r"  (ROOT )?%", line))


@EACH
def test_text(programs, name):
    path, truth = programs[name]
    program = ask("hlo", path).programs[0]["program_id"]
    assert instructions(run("hlo", path, "--program", program).stdout) == instructions(
        truth["text"]
    )


def test_each_scope_has_the_flops_of_its_own_products(programs):
    path, truth = programs["mlp"]
    scopes = by(ask("ops", path, "--by", "scope").ops, "scope")
    for scope in ("first", "second"):
        assert scopes[scope]["flops"] / truth["executions"] == approx(6 * 128 * 256 * 512, rel=0.03)
