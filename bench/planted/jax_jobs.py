"""Usage: python -m planted.jax_jobs PLANS [RANK RANKS PORT]"""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from planted.plan import Job, read_plans, run

ON_GPU = os.environ.get("JAX_PLATFORMS") == "cuda"
WIDTH, TYPE = (8192, jnp.bfloat16) if ON_GPU else (256, jnp.float32)
Weights = list[jax.Array]


def perceptron(weights: Weights, x: jax.Array) -> jax.Array:
    for weight in weights * 2:
        x = jax.nn.gelu(x @ weight)
    return x


def attention(weights: Weights, x: jax.Array) -> jax.Array:
    query, key, value = (x @ weight for weight in weights[:3])
    return jax.nn.softmax(query @ key.swapaxes(1, 2) / 16) @ value @ weights[3]


def recurrent(weights: Weights, x: jax.Array) -> jax.Array:
    def cell(state: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        state = jnp.tanh(row @ weights[0] + state @ weights[1])
        return state, state @ weights[2]

    return jax.lax.scan(cell, jnp.zeros_like(x[0]), x)[1]


def convolution(weights: Weights, x: jax.Array) -> jax.Array:
    kernel = jnp.stack(weights[:3])
    layout = ("NWC", "WIO", "NWC")
    return jax.lax.conv_general_dilated(x, kernel, (1,), "SAME", dimension_numbers=layout)


MODELS: dict[str, Callable[[Weights, jax.Array], jax.Array]] = {
    model.__name__: model for model in (perceptron, attention, recurrent, convolution)
}


def make_job(name: str, graphs: bool, rank: int, ranks: int) -> Job:
    def update(weights: Weights, x: jax.Array) -> tuple[Weights, jax.Array]:
        loss, slopes = jax.value_and_grad(lambda w: jnp.mean(MODELS[name](w, x) ** 2))(weights)
        if ranks > 1:
            slopes = jax.lax.pmean(slopes, "hosts")
        return [w - 1e-3 * slope for w, slope in zip(weights, slopes, strict=True)], loss

    # XLA makes graphs by default, but leaves them aside under its profiler.
    flags = {"xla_enable_command_buffers_during_profiling": True} if graphs else None
    step = jax.pmap(update, "hosts") if ranks > 1 else jax.jit(update, compiler_options=flags)
    lead = (1,) if ranks > 1 else ()
    keys = jax.random.split(jax.random.key(0), 5)
    weights = [jax.random.normal(k, (*lead, WIDTH, WIDTH), TYPE) / WIDTH**0.5 for k in keys[:4]]
    batch = jax.random.normal(keys[4], (*lead, 16, 128, WIDTH), TYPE)

    def train(longer: int) -> jax.Array:
        nonlocal weights
        x = np.ones((16, 64 + longer, WIDTH), TYPE) if longer else batch
        weights, loss = step(weights, x)
        return jnp.asarray(loss)

    annotate, capture = jax.profiler.TraceAnnotation, functools.partial(capture_rank, rank)
    return Job(annotate, mark_step, capture, train, jax.block_until_ready, rank, ranks)


def mark_step(kind: str, number: int) -> AbstractContextManager[object]:
    return jax.profiler.StepTraceAnnotation(kind, step_num=number)


@contextmanager
def capture_rank(rank: int, folder: str) -> Iterator[None]:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    own = Path(folder) / f".{rank}"
    with jax.profiler.trace(own, profiler_options=options):
        yield
    next(own.rglob("*.xplane.pb")).rename(own.parent / f"rank {rank}.xplane.pb")


def join_ranks(rank: int, ranks: int, port: int) -> None:
    if ranks > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            ranks,
            rank,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )


def main() -> None:
    rank, ranks, port = map(int, sys.argv[2:] or (0, 1, 0))
    join_ranks(rank, ranks, port)
    job_of = functools.cache(make_job)
    for plan in read_plans(sys.argv[1]):
        run(plan, job_of(plan.model, plan.graphs, rank, ranks))


if __name__ == "__main__":
    main()
