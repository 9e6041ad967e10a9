"""Trains a small transformer with JAX and profiles a few steps.

python examples/train.py logs/ --loader-ms 15
stepscope logs/
"""

import argparse
import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

VOCABULARY = 512
WIDTH = 128
HEADS = 4
LAYERS = 2
BATCH = 8
LENGTH = 64
LEARNING_RATE = 0.05

Params = dict[str, Any]


def init_params(rng: np.random.Generator) -> Params:
    def matrix(rows: int, columns: int) -> jax.Array:
        return jnp.asarray(rng.normal(0, rows**-0.5, (rows, columns)), jnp.float32)

    layers = [
        {
            "qkv": matrix(WIDTH, 3 * WIDTH),
            "out": matrix(WIDTH, WIDTH),
            "up": matrix(WIDTH, 4 * WIDTH),
            "down": matrix(4 * WIDTH, WIDTH),
        }
        for _ in range(LAYERS)
    ]
    return {"embed": matrix(VOCABULARY, WIDTH), "layers": layers, "head": matrix(WIDTH, VOCABULARY)}


def normalize(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def attention(layer: Params, x: jax.Array) -> jax.Array:
    q, k, v = jnp.split((x @ layer["qkv"]).reshape(BATCH, LENGTH, 3 * HEADS, -1), 3, axis=2)
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(WIDTH / HEADS)
    weights = jax.nn.softmax(jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -1e9))
    mixed: jax.Array = jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ layer["out"]
    return mixed


def loss_of(params: Params, tokens: jax.Array) -> jax.Array:
    with jax.named_scope("embed"):
        x = params["embed"][tokens[:, :-1]]
    for index, layer in enumerate(params["layers"]):
        with jax.named_scope(f"layer_{index}"):
            with jax.named_scope("attention"):
                x += attention(layer, normalize(x))
            with jax.named_scope("mlp"):
                x += jax.nn.gelu(normalize(x) @ layer["up"]) @ layer["down"]
    with jax.named_scope("head"):
        log_odds = jax.nn.log_softmax(normalize(x) @ params["head"])
    with jax.named_scope("loss"):
        return -jnp.take_along_axis(log_odds, tokens[:, 1:, None], axis=-1).mean()


@functools.partial(jax.jit, donate_argnums=0)
def train_step(params: Params, tokens: jax.Array) -> tuple[Params, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(params, tokens)
    with jax.named_scope("optimizer"):
        return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, params, gradients), loss


def load_batch(rng: np.random.Generator, delay_ms: float) -> jax.Array:
    """Sequences that count upward from a random token, so that there is something to learn."""
    time.sleep(delay_ms / 1000)
    first = rng.integers(VOCABULARY, size=(BATCH, 1))
    batch: jax.Array = jax.device_put(((first + np.arange(LENGTH + 1)) % VOCABULARY).astype("i4"))
    return batch


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small transformer and profile it.")
    parser.add_argument("logdir", help="where the profile goes")
    parser.add_argument("--steps", type=int, default=8, help="steps to profile")
    parser.add_argument("--loader-ms", type=float, default=0, help="make the loader this slow")
    parser.add_argument("--prefetch", action="store_true", help="load batches in the background")
    args = parser.parse_args()

    # Source paths in the profile then start at examples/, wherever the checkout is.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", r".*/(?=examples/)")
    rng = np.random.default_rng(0)
    params = init_params(rng)
    warmup_steps = 3
    for _ in range(warmup_steps):
        params, loss = train_step(params, load_batch(rng, 0))
    loss.block_until_ready()

    workers = ThreadPoolExecutor()
    ahead = 4 if args.prefetch else 0
    coming = [workers.submit(load_batch, own, args.loader_ms) for own in rng.spawn(ahead)]

    def next_batch() -> jax.Array:
        if not coming:
            return load_batch(rng, args.loader_ms)
        coming.append(workers.submit(load_batch, rng.spawn(1)[0], args.loader_ms))
        return coming.pop(0).result()

    for batch in coming:
        batch.result()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(args.logdir, profiler_options=options):
        for step in range(warmup_steps, warmup_steps + args.steps):
            started = time.perf_counter()
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                with jax.profiler.TraceAnnotation("load_batch"):
                    tokens = next_batch()
                params, loss = train_step(params, tokens)
                loss.block_until_ready()
            elapsed_ms = 1000 * (time.perf_counter() - started)
            print(f"step {step}: loss {loss:.3f}, {elapsed_ms:.3f} ms")


if __name__ == "__main__":
    main()
