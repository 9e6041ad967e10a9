"""Profiles varied programs into FOLDER/NAME, and prints what XLA and arithmetic say they cost."""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_num_cpu_devices", 4)
rng = np.random.default_rng(0)


def random(*shape):
    return jnp.asarray(rng.normal(size=shape), jnp.float32)


def gradient(function):
    return jax.grad(lambda *arguments: jnp.square(function(*arguments)).sum(), argnums=(0, 1))


def mlp(x, w):
    with jax.named_scope("first"):
        x = jax.nn.gelu(x @ w)
    with jax.named_scope("second"):
        return x @ w.T


def attention(q, k):
    return jax.nn.dot_product_attention(q, k, k, is_causal=True)


def convolution(**options):
    return lambda x, w: lax.conv_general_dilated(
        x, w, dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
    )


def pooled(x, w):
    y = convolution(window_strides=(1, 1), padding="SAME")(x, w)
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def scanned(x, w):
    return lax.scan(lambda carry, layer: (jnp.tanh(carry @ layer), None), x, w)[0]


def normalized(x, scale):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True)) * scale


def sharded(*spec):
    mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))
    return NamedSharding(mesh, PartitionSpec(*spec))


def branching(x, w):
    return lax.cond(x[0, 0] > 1e9, lambda: x @ w @ w @ w, lambda: x @ w)


IMAGES, SQUARE = (8, 24, 24, 16), (256, 256)
# The function, its arguments, and its FLOPs where XLA does not count what runs.
PROGRAMS = {
    "mlp": (gradient(mlp), [random(128, 256), random(256, 512)], None),
    "attention": (gradient(attention), [random(2, 128, 4, 32), random(2, 128, 4, 32)], None),
    "pooled": (gradient(pooled), [random(*IMAGES), random(3, 3, 16, 32)], None),
    "strided": (
        gradient(convolution(window_strides=(2, 2), padding="SAME", rhs_dilation=(2, 1))),
        [random(*IMAGES), random(5, 3, 16, 32)],
        None,
    ),
    "grouped": (
        convolution(window_strides=(1, 1), padding="VALID", feature_group_count=4),
        [random(*IMAGES), random(3, 3, 4, 32)],
        None,
    ),
    "remat": (gradient(jax.checkpoint(mlp)), [random(128, 256), random(256, 512)], None),
    "elementwise": (gradient(normalized), [random(512, 1024), random(1024)], None),
    "embedding": (
        gradient(lambda table, w: table[jnp.arange(256) * 3] @ w),
        [random(1000, 256), random(*SQUARE)],
        None,
    ),
    "sharded": (
        gradient(mlp),
        [
            jax.device_put(random(128, 256), sharded("data")),
            jax.device_put(random(256, 512), sharded(None, "model")),
        ],
        None,
    ),
    "scan": (scanned, [random(*SQUARE), random(6, *SQUARE)], 6 * 2 * 256**3),
    "scan-gradient": (gradient(scanned), [random(*SQUARE), random(5, *SQUARE)], 15 * 2 * 256**3),
    "small-loop": (
        lambda x, w: lax.fori_loop(0, 50, lambda _, y: y * w + w, x),
        [random(32), random(32)],
        50 * (2 * 32 + 1),
    ),
    "branch": (branching, [random(*SQUARE), random(*SQUARE)], 2 * 256**3),
}

if __name__ == "__main__":
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    truth = {}
    for name, (function, arguments, flops) in PROGRAMS.items():
        compiled = jax.jit(function).lower(*arguments).compile()
        jax.block_until_ready(compiled(*arguments))
        with jax.profiler.trace(Path(sys.argv[1]) / name, profiler_options=options):
            for _ in range(2):
                jax.block_until_ready(compiled(*arguments))
        cost, memory = compiled.cost_analysis(), compiled.memory_analysis()
        truth[name] = {
            "flops": flops or cost["flops"],
            # XLA has a scatter read and write its whole table.
            "bytes": None if flops or name == "embedding" else cost["bytes accessed"],
            "executions": 8 if name == "sharded" else 2,
            "arguments": memory.argument_size_in_bytes,
            "outputs": memory.output_size_in_bytes - memory.alias_size_in_bytes,
            "temporary": memory.temp_size_in_bytes,
            "text": compiled.as_text(),
        }
    print(json.dumps(truth))
