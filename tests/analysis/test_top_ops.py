"""The report's top ops: repeated layers as one row, and the user's own source lines."""

import pytest

from support.kineto import Trace
from support.program import ask, column, pick
from support.xplane import Space

FLAX = "/env/lib/python3.12/site-packages/flax/linen/linear.py"


def test_an_operator_in_repeated_modules_is_one_row(tmp_path):
    trace = Trace()
    trace.step(0, 0, 16_000)
    for layer in range(24):
        at = 500 * layer
        trace.add("python_function", f"nn.Module: Block_{layer}", at + 1, 90)
        trace.add("cpu_op", "aten::mul", at + 10, 20)
        trace.launch(at + 15)
        trace.kernel("mul", at + 50, 500)
    trace.add("python_function", "nn.Module: Head_0", 12_001, 90)
    trace.add("cpu_op", "aten::mul", 12_010, 20)
    trace.launch(12_015)
    trace.kernel("mul", 12_050, 3000)
    top = ask("report", trace.write(tmp_path)).top_ops
    assert [pick(op, "op", "scope", "count", "per_step_ms", "share") for op in top] == [
        ("aten::mul", "Block_*", 24, pytest.approx(12), pytest.approx(0.8)),
        ("aten::mul", "Head_0", 1, 3, pytest.approx(0.2)),
    ]
    assert len(ask("ops", tmp_path).ops) == 25


def test_xla_ops_fold_across_layers_and_not_within_one(tmp_path):
    space = Space()
    space.tpu("Steps").add("0", 0, 30)
    scopes = [f"tower_1/layer_{i}/mlp" for i in (0, 1, 10)] + ["head", "head"]
    for i, (scope, length) in enumerate(zip(scopes, [2, 3, 2, 5, 4], strict=True)):
        space.tpu_op(f"fusion.{i}", 6 * i, length, tf_op=f"jit(step)/{scope}/dot_general:")
    top = ask("report", space.write(tmp_path)).top_ops
    assert [pick(op, "op", "scope", "per_step_ms") for op in top] == [
        ("fusion.1", "tower_1/layer_*/mlp", 7),
        ("fusion.3", "head", 5),
        ("fusion.4", "head", 4),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_tpu_ops_source_is_the_users_line(tmp_path, order):
    frames = [f"{FLAX}:287:8", "/home/ml/flax/examples/model.py:88:4", "/home/ml/train.py:12:1"]
    space = Space()
    space.tpu_op("fusion.1", 0, 5, source=f"{FLAX}:287", source_stack="\n".join(frames[::order]))
    space.tpu_op("fusion.2", 5, 4, source=f"{FLAX}:290")
    sources = column(ask("ops", space.write(tmp_path)).ops, "source")
    assert sources == ["/home/ml/flax/examples/model.py:88", f"{FLAX}:290"]
