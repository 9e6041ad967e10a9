"""Usage: python -m planted.jax_jobs PLANS [RANK RANKS PORT]"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from planted.plan import Job, read_plans, run

WIDTH = 256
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


def make_job(name: str, rank: int, ranks: int) -> Job:
    def update(weights: Weights, x: jax.Array) -> tuple[Weights, jax.Array]:
        loss, slopes = jax.value_and_grad(lambda w: jnp.mean(MODELS[name](w, x) ** 2))(weights)
        if ranks > 1:
            slopes = jax.lax.pmean(slopes, "hosts")
        return [w - 1e-3 * slope for w, slope in zip(weights, slopes, strict=True)], loss

    step = jax.pmap(update, "hosts") if ranks > 1 else jax.jit(update)
    lead = (1,) if ranks > 1 else ()
    draw = np.random.default_rng(0).standard_normal
    weights = [jnp.asarray(draw((*lead, WIDTH, WIDTH), np.float32) / 16) for _ in range(4)]
    batch = jnp.asarray(draw((*lead, 16, 128, WIDTH), np.float32))

    def train(longer: int) -> jax.Array:
        nonlocal weights
        x = np.ones((16, 64 + longer, WIDTH), np.float32) if longer else batch
        weights, loss = step(weights, x)
        return jnp.asarray(loss)

    @contextmanager
    def capture(folder: str) -> Iterator[None]:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        own = Path(folder) / f".{rank}"
        with jax.profiler.trace(own, profiler_options=options):
            yield
        next(own.rglob("*.xplane.pb")).rename(own.parent / f"rank {rank}.xplane.pb")

    return Job(
        jax.profiler.TraceAnnotation,
        lambda kind, number: jax.profiler.StepTraceAnnotation(kind, step_num=number),
        capture,
        train,
        jax.block_until_ready,
        rank,
        ranks,
    )


def main() -> None:
    rank, ranks, port = map(int, sys.argv[2:] or (0, 1, 0))
    if ranks > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            ranks,
            rank,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    jobs = {name: make_job(name, rank, ranks) for name in MODELS}
    for plan in read_plans(sys.argv[1]):
        run(plan, jobs[plan.model])


if __name__ == "__main__":
    main()
