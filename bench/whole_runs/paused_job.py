"""A loop with one-off pauses and no annotation but its steps. Usage: -m ... FOLDER FRAMEWORK PLAN

PLAN is JSON, and gives the cause and the seconds of the pause before or in each of some steps.
"""

import gc
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import stepscope

FOLDER, FRAMEWORK = Path(sys.argv[1]), sys.argv[2]
PLAN = {int(step): pause for step, pause in json.loads(sys.argv[3]).items()}
STEPS, WIDTH = max(PLAN) + 10, 384
BYTES_A_SECOND, LISTS_A_SECOND = 4e8, 1e7


def seconds_of(step: int, cause: str) -> float:
    return float(PLAN[step][1]) if PLAN.get(step, [""])[0] == cause else 0


def read_rows(step: int) -> Any:
    time.sleep(seconds_of(step, "data-wait"))
    return np.ones((256 + (step if seconds_of(step, "compilation") else 0), WIDTH), np.float32)


def with_jax() -> tuple[Any, Callable[[Any], Any], Callable[[Any, Path], Any]]:
    import jax
    import orbax.checkpoint as ocp

    def stream() -> Iterator[Any]:
        for step in range(STEPS):
            yield read_rows(step)

    weight = jax.numpy.full((WIDTH, WIDTH), 1 / WIDTH)
    slope = jax.jit(jax.grad(lambda w, x: jax.numpy.tanh(x @ w @ w @ w @ w @ w @ w).mean()))
    saver = ocp.Checkpointer(ocp.StandardCheckpointHandler())
    return (
        stream(),
        lambda x: slope(weight, x).block_until_ready(),
        lambda x, to: saver.save(to, [x]),
    )


def with_torch() -> tuple[Any, Callable[[Any], Any], Callable[[Any, Path], Any]]:
    import torch
    import torch.distributed.checkpoint as distributed

    class Rows(torch.utils.data.Dataset):  # type: ignore[misc]
        def __len__(self) -> int:
            return STEPS

        def __getitem__(self, step: int) -> Any:
            return read_rows(step)

    def save(x: Any, to: Path) -> None:
        state = {"x": torch.from_numpy(x)}
        if int(to.name) % 2:
            torch.save(state, to)
        else:
            distributed.save(state, checkpoint_id=to, no_dist=True)

    torch.set_num_threads(1)
    torch._dynamo.config.recompile_limit = 100
    layers = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(4)))
    model = torch.compile(layers, backend="aot_eager", dynamic=False)
    return torch.utils.data.DataLoader(Rows(), None), lambda x: model(x).mean().backward(), save


def upload_report(seconds: float) -> None:
    time.sleep(seconds)


def main() -> None:
    run = stepscope.init("job", root=FOLDER)
    batches, train, write = with_jax() if FRAMEWORK == "jax" else with_torch()
    heap: list[list[int]] = [[] for _ in range(int(0.1 * LISTS_A_SECOND))]
    state = np.random.default_rng(0).random(int(0.4 * BYTES_A_SECOND / 8))
    for step, batch in enumerate(batches):
        if seconds := seconds_of(step, "checkpoint"):
            write(state[: int(seconds * BYTES_A_SECOND / 8)], FOLDER / str(step))
        with run.step(step):
            train(batch)
            if seconds_of(step, "garbage-collection"):
                gc.collect()
            upload_report(seconds_of(step, "other"))
    del heap


main()
