"""`layers`, by scopes, by attention and by repeats."""

import random

import pytest

from support.kineto import Trace
from support.program import SAMPLES, ask, column, exactly, needs_samples, pick, total
from support.servers import LAYER, LAYERS, MODEL, Server

PARTS = ["attention_ms", "mlp_ms", "experts_ms", "norm_ms", "communication_ms", "other_ms"]


def test_the_parts_of_a_graphs_layers(tmp_path):
    layers = ask("layers", Server(2).decode(4, reduce=25).write(tmp_path)).layers
    assert column(layers, "layer") == list(range(LAYERS))
    for layer in layers:
        assert pick(layer, *PARTS) == pytest.approx((0.18, 0, 0.3, 0.02, 0.05, 0))
        assert layer["differs"] is None


@pytest.mark.parametrize("seed", range(8))
def test_the_layer_that_differs_is_named_with_its_part(tmp_path, seed):
    draw = random.Random(seed)
    odd = draw.randrange(LAYERS)
    kernel, part = draw.choice([(2, "attention"), (6, "experts")])
    model = list(MODEL)
    name, duration = model[1 + odd * len(LAYER) + kernel]
    model[1 + odd * len(LAYER) + kernel] = (name, duration + 200)
    layers = ask("layers", Server().decode(3, kernels=model).write(tmp_path)).layers
    assert {row["layer"]: row["differs"] for row in layers if row["differs"]} == {
        odd: f"+40%, most in {part}"
    }


def test_one_stall_does_not_make_a_layer_differ(tmp_path):
    stalled = [(name, 5000 if i == 10 else duration) for i, (name, duration) in enumerate(MODEL)]
    server = Server().decode(4).decode(1, kernels=stalled)
    assert set(column(ask("layers", server.write(tmp_path)).layers, "differs")) == {None}


def test_a_model_without_attention_is_told_by_its_repeats(tmp_path):
    model = [("stem", 50), *[("conv2d", 100), ("batch_norm", 20), ("relu", 5)] * 7, ("pool", 9)]
    answer = ask("layers", Server().decode(2, kernels=model).write(tmp_path))
    assert pick(answer.stacks[0], "layers", "basis", "layer_ms") == (7, "repeats", exactly(0.125))


def test_an_encoder_and_a_decoder_are_two_stacks(tmp_path):
    trace = Trace()
    for i, (stack, layer) in enumerate(
        [("encoder", 0), ("encoder", 1), *(("decoder", n) for n in range(3))]
    ):
        for depth, name in enumerate([stack, f"layers_{layer}", "mlp"]):
            trace.add("user_annotation", name, 100 * i + depth, 90 - 2 * depth)
        trace.add("cpu_op", "aten::mm", 100 * i + 10, 50)
    answer = ask("layers", trace.write(tmp_path))
    assert {row["stack"]: row["layers"] for row in answer.stacks} == {
        "encoder/layers": 2,
        "decoder/layers": 3,
    }
    assert set(column(answer.layers, "mlp_ms")) == {0.05}


def test_a_model_without_layers_says_so(tmp_path):
    answer = ask("layers", Server().decode(3, kernels=[("gemm", 100), ("relu", 5)]).write(tmp_path))
    assert (answer.layers, "no-layers" in answer.caveats) == ([], True)


@needs_samples
def test_the_layers_of_a_jax_model_add_up_to_their_ops():
    path = SAMPLES / "jax-cpu/regression-wide-mlp"
    ops, layers = ask("ops", path).ops, ask("layers", path).layers
    assert len(layers) > 1
    for layer in layers:
        own = [op for op in ops if layer["scope"] in (op["scope"] or "").split("/")]
        assert layer["self_ms"] == pytest.approx(total(own, "per_step_ms"))
        assert layer["self_ms"] == pytest.approx(sum(pick(layer, *PARTS)))


@needs_samples
@pytest.mark.parametrize("sample", ["pytorch/alexnet", "pytorch/two-ranks", "xplane/tpu-v6e-4chip"])
def test_what_merely_recurs_is_no_layer(sample):
    assert ask("layers", SAMPLES / sample).layers == []


def test_a_backward_pass_without_operators_is_not_more_layers(tmp_path):
    forward = [("gemm_qkv", 10), ("flash_fwd", 20), ("gemm_out", 10), ("gemm_mlp", 30)]
    backward = [
        *[("gemm_mlp_grad", 30)] * 2,
        *[("gemm_out_grad", 10)] * 2,
        ("flash_bwd", 40),
        *[("gemm_qkv_grad", 10)] * 2,
    ]
    model = [*forward * 4, ("gemm_head", 99), *[("gemm_head_grad", 99)] * 2, *backward * 4]
    layers = ask("layers", Server().decode(2, kernels=model, graph=None).write(tmp_path)).layers
    assert [pick(layer, "attention_ms", "mlp_ms") for layer in layers] == [
        exactly((0.12, 0.09))
    ] * 4
