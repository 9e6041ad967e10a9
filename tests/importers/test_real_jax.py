"""Captures with the installed JAX, then reads the result."""

import os
import re
import subprocess
import sys

import pytest

from support.program import ROOT, ask, by, column, pick, summary, total

pytestmark = pytest.mark.slow

UNMARKED_SHARDED_SCAN = """
import sys, jax, jax.numpy as jnp, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

@jax.jit
def update(w, x):
    def body(w, _):
        with jax.named_scope("block"):
            return w - 1e-6 * (x.T @ jnp.tanh(x @ w)), None
    return jax.lax.scan(body, w, length=3)[0]

mesh = Mesh(np.array(jax.devices()), "data")
x = jax.device_put(np.ones((512, 128), "f4"), NamedSharding(mesh, PartitionSpec("data")))
w = jax.device_put(np.ones((128, 128), "f4"), NamedSharding(mesh, PartitionSpec()))
with jax.profiler.trace(sys.argv[1]):
    for _ in range(6):
        w = update(w, x).block_until_ready()
"""

NEVER_WAITS = """
import sys, jax, jax.numpy as jnp
step = jax.jit(lambda x: jnp.tanh(x @ x) @ x / 1e3)
x = step(jnp.ones((1024, 1024))).block_until_ready()
with jax.profiler.trace(sys.argv[1]):
    for i in range(6):
        with jax.profiler.StepTraceAnnotation("train", step_num=i):
            x = step(x)
    x.block_until_ready()
"""

CALLS_A_LIBRARY = """
import sys, flax, jax
step = jax.jit(lambda x: flax.dense(x))
x = step(jax.numpy.ones((256, 256))).block_until_ready()
with jax.profiler.trace(sys.argv[1]):
    step(x).block_until_ready()
"""


def python(*arguments, **variables):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    return subprocess.check_output([sys.executable, *arguments], text=True, env=environment)


def test_the_example(tmp_path):
    script = ROOT / "examples" / "train.py"
    printed = python(script, tmp_path, "--steps=5", "--loader-ms=40")
    timed = re.findall(r"step (\d+): .* ([\d.]+) ms", printed)

    steps = ask("steps", tmp_path).steps
    assert column(steps, "step") == [int(number) for number, _ in timed] == [3, 4, 5, 6, 7]
    for step, (_, ms) in zip(steps, timed, strict=True):
        # The marker lies inside the script's timer, and the sleep inside the marker.
        assert 39 < step["input_ms"] < step["duration_ms"] <= float(ms) + 0.001
        assert step["compute_ms"] > 0
    report = ask("report", tmp_path)
    assert pick(report.summary[0], "device_kind", "hosts", "devices") == ("cpu", 1, 1)
    assert by(report.findings, "code")["input-bound"]["subject"] == "load_batch"

    scopes = set(column(ask("ops", tmp_path, "--by", "scope").ops, "scope"))
    layers = {f"layer_{i}/{part}" for i in (0, 1) for part in ("attention", "mlp")}
    assert scopes - {None} == layers | {"embed", "head", "loss", "optimizer"}
    mlp_line = 1 + ["gelu" in line for line in script.read_text().splitlines()].index(True)
    assert ask("ops", tmp_path, "--filter", "layer_0/mlp", "--by", "source").ops[0]["source"] == (
        f"examples/train.py:{mlp_line}"
    )


def test_unmarked_sharded_loop_that_compiles_in_the_capture(tmp_path):
    python(
        "-c", UNMARKED_SHARDED_SCAN, tmp_path, XLA_FLAGS="--xla_force_host_platform_device_count=2"
    )
    assert pick(summary(tmp_path), "devices", "steps", "steps_inferred") == (2, 6, True)
    assert column(ask("steps", tmp_path).steps, "phase") == ["warmup"] * 2 + ["steady"] * 4
    program = ask("programs", tmp_path).programs[0]
    assert pick(program, "program", "runs", "steady_runs", "compiled") == (
        "jit_update",
        12,
        8,
        True,
    )
    categories = by(ask("ops", tmp_path, "--by", "category").ops, "category")
    assert categories["all-reduce"]["count"] == 6 * 3 * 2
    assert categories["while"]["self_ms"] < categories["while"]["total_ms"]
    # The collectives are inside the loop, whose own event must not hide them.
    devices = ask("devices", tmp_path).devices
    assert total(devices, "communication_ms") == pytest.approx(
        categories["all-reduce"]["self_ms"], rel=0.2
    )
    assert total(devices, "exposed_communication_ms") > 0


def test_an_ops_source_is_the_users_line_and_not_a_librarys(tmp_path):
    library = tmp_path / "site-packages" / "flax"
    library.mkdir(parents=True)
    (library / "__init__.py").write_text("def dense(x):\n    return x @ x\n")
    (tmp_path / "model.py").write_text(CALLS_A_LIBRARY)
    python(tmp_path / "model.py", tmp_path / "logs", PYTHONPATH=str(library.parent))
    assert ask("ops", tmp_path / "logs").ops[0]["source"] == f"{tmp_path}/model.py:3"


def test_markers_that_only_time_the_dispatch_give_way_to_the_work(tmp_path):
    python("-c", NEVER_WAITS, tmp_path)
    steps = ask("steps", tmp_path)
    assert "steps-timed-by-work" in steps.caveats
    (program,) = ask("programs", tmp_path).programs
    assert total(steps.steps, "duration_ms") == pytest.approx(program["total_ms"], rel=0.1)
    # The last step's work ran long after its marker, and is still its own.
    assert set(column(ask("ops", tmp_path, "--steps", "5").ops, "count")) == {1}
