"""A JAX loop with Orbax, and with no annotation but its steps. Usage: -m ... FOLDER"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

import stepscope
from whole_runs import timers as plan

FOLDER, WIDTH = Path(sys.argv[1]), 512
timers = plan.Timers(FOLDER)
run = stepscope.init("job", root=FOLDER, config={"width": WIDTH})


def loss_of(weights: list[Any], x: Any) -> Any:
    for weight in weights * 3:
        x = jax.nn.gelu(x @ weight)
    return jnp.mean(x**2)


@jax.jit
def update(weights: list[Any], x: Any) -> Any:
    loss, slopes = jax.value_and_grad(loss_of)(weights, x)
    return [w - 1e-3 * slope for w, slope in zip(weights, slopes, strict=True)], loss


def examples(first: int) -> Iterator[tuple[int, Any]]:
    for step in range(first, plan.STEPS + 1):
        with timers("data-wait"):
            time.sleep(plan.LOAD_SECONDS)
            batch = np.ones((192 + (step >= plan.LONGER_FROM), WIDTH), np.float32)
        yield step, batch


def evaluate(weights: list[Any]) -> None:
    for _ in range(60):
        np.linalg.matrix_power(np.asarray(weights[0]), 4)


def train() -> None:
    weights = [np.full((WIDTH, WIDTH), 1 / WIDTH, np.float32) for _ in range(4)]
    spare = np.random.default_rng(0).random((3000, 3000))  # It makes a checkpoint worth timing.
    options = ocp.CheckpointManagerOptions(enable_async_checkpointing=False)
    manager = ocp.CheckpointManager(FOLDER / "checkpoints", options=options)
    if saved := manager.latest_step():
        weights = manager.restore(saved, args=ocp.args.StandardRestore([weights, spare]))[0]
    weights, shapes = jax.device_put(weights), set()
    timers.end_start_up()
    for step, batch in examples((saved or 0) + 1):
        timers.step = step
        with run.step(step), timers("productive"):
            with timers("productive" if batch.shape in shapes else "compilation"):
                weights, loss = update(weights, batch)
            shapes.add(batch.shape)
            run.log(loss=float(loss))
        if step % plan.EVALUATE_EVERY == 0 and step < plan.STEPS:
            with timers("evaluation"):
                evaluate(weights)
        if step % plan.SAVE_EVERY == 0:
            with timers("checkpoint"):
                manager.save(step, args=ocp.args.StandardSave([weights, spare]))
        timers.after_step()


train()
