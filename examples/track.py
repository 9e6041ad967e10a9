"""Trains a small network with JAX, and records it as a run.

python examples/track.py --seconds 60 &
stepscope capture runs/example --steps 5
stepscope runs show runs/example
stepscope runs/example
"""

import argparse
import itertools
import time

import jax
import jax.numpy as jnp

import stepscope

WIDTH = 256
LAYERS = 4


def loss_of(weights: list[jax.Array], batch: jax.Array) -> jax.Array:
    hidden = batch
    for index, layer in enumerate(weights):
        with jax.named_scope(f"layer_{index}"):
            hidden = jnp.tanh(hidden @ layer)
    return jnp.mean((hidden - batch) ** 2)


@jax.jit
def train_step(
    weights: list[jax.Array], batch: jax.Array, rate: float
) -> tuple[list[jax.Array], jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return [w - rate * g for w, g in zip(weights, gradients, strict=True)], loss


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small network and record the run.")
    parser.add_argument("--name", default="example", help="the run's name")
    parser.add_argument("--rate", type=float, default=0.1, help="the learning rate")
    parser.add_argument("--seconds", type=float, default=5, help="how long to train")
    args = parser.parse_args()

    run = stepscope.init(
        args.name,
        group="examples",
        config={"rate": args.rate, "model": {"width": WIDTH, "layers": LAYERS}},
        schedule=stepscope.Schedule(skip=10, steps=5),
        tokens_per_step=WIDTH,
    )
    weights = [jnp.eye(WIDTH) for _ in range(LAYERS)]
    batch = jax.random.normal(jax.random.key(0), (WIDTH, WIDTH))
    end = time.monotonic() + args.seconds
    for step in itertools.count():
        with run.step(step):
            weights, loss = train_step(weights, batch, args.rate)
        run.log(loss=loss)
        if time.monotonic() > end:
            break
    print(f"Recorded {run.path}")


if __name__ == "__main__":
    main()
