"""Usage: python -m pairs.jax_jobs PAIRS RANK RANKS PORT"""

import functools
import os
import sys

import jax
import jax.numpy as jnp
import numpy as np

from pairs.pair import Pair, read_pairs, run
from planted.jax_jobs import Weights, capture_rank, join_ranks, mark_step
from planted.plan import Job


def apply_block(block: str, weights: Weights, x: jax.Array) -> jax.Array:
    if block == "perceptron":
        return jax.nn.gelu(x @ weights[0]) @ weights[1]
    if block == "gated":
        return jax.nn.sigmoid(x @ weights[0]) * jnp.tanh(x @ weights[1])
    return jax.nn.softmax(x @ weights[0] @ x.swapaxes(1, 2) / 16) @ x @ weights[1]


def make_job(pair: Pair, fixed: bool, rank: int, ranks: int) -> Job:
    def loss_of(weights: list[Weights], x: jax.Array) -> jax.Array:
        with jax.named_scope("embed"):
            x = x @ weights[-1][0]
        for layer in range(pair.layers):
            with jax.named_scope(f"layer_{layer}"):
                for _ in range(pair.repeats(layer, fixed)):
                    x = x + apply_block(pair.block, weights[layer], x) / 8
        return jnp.mean(x**2)

    def update(weights: list[Weights], x: jax.Array) -> tuple[list[Weights], jax.Array]:
        loss, slopes = jax.value_and_grad(loss_of)(weights, x)
        if ranks > 1:
            slopes = jax.lax.pmean(slopes, "hosts")
        return jax.tree.map(lambda w, slope: w - 1e-3 * slope, weights, slopes), loss

    def normal(*shape: int) -> jax.Array:
        return jnp.asarray(choose.standard_normal((1,) * (ranks > 1) + shape, np.float32) / 16)

    choose = np.random.default_rng(0)
    step = jax.pmap(update, "hosts") if ranks > 1 else jax.jit(update)
    weights = [[normal(pair.width, pair.width) for _ in range(2)] for _ in range(pair.layers)]
    weights.append([normal(pair.width, pair.width)])
    batch = normal(4 // ranks * pair.batches(rank, fixed), 128, pair.width)

    def train(_longer: int) -> jax.Array:
        nonlocal weights
        weights, loss = step(weights, batch)
        return jnp.asarray(loss)

    annotate, capture = jax.profiler.TraceAnnotation, functools.partial(capture_rank, rank)
    return Job(annotate, mark_step, capture, train, jax.block_until_ready, rank, ranks)


def main() -> None:
    rank, ranks, port = map(int, sys.argv[2:])
    if ranks > 1:
        # A rank has a core to itself, as it would have a device.
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    join_ranks(rank, ranks, port)
    for pair in read_pairs(sys.argv[1]):
        before = make_job(pair, False, rank, ranks)
        differ = pair.variant in ("repeated", "more-work")
        run(pair, before, make_job(pair, True, rank, ranks) if differ else before)


if __name__ == "__main__":
    main()
