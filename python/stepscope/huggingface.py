"""Tracks Hugging Face's Trainer: `Trainer(..., callbacks=[StepscopeCallback()])`."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from transformers import TrainerCallback

from stepscope.sdk.api.start import init
from stepscope.sdk.base.problems import warn_once
from stepscope.sdk.pauses.record import CHECKPOINT, DATA_WAIT, EVALUATION
from stepscope.trainers import Loop, tokens_in


def _calling_trainer(state: Any) -> Any:
    """A callback is not given its trainer, and no event tells it when a batch or a save begins."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((each for each in callers if getattr(each, "state", None) is state), None)


class StepscopeCallback(TrainerCallback):  # type: ignore[misc]
    """Takes the arguments of `stepscope.init`. Steps are numbered as the Trainer's logs are."""

    def __init__(self, name: str | None = None, **options: Any) -> None:
        self._options = {"name": name, **options}
        self._loop: Loop | None = None

    def _start(self, args: Any, model: Any) -> Loop:
        config = args.to_dict()
        config.pop("local_rank", None)
        if hasattr(settings := getattr(model, "config", None), "to_dict"):
            config["model"] = settings.to_dict()  # type: ignore[union-attr]
        run = init(**{"config": config} | self._options)
        if "config" in self._options:
            run.update_config({"trainer": config})
        self._loop = Loop(run)
        return self._loop

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._loop is not None:  # An earlier call of `train` may have ended with an error.
            self._loop.end(completed=False)
            self._loop.restore()
        loop = self._start(args, given.get("model"))
        loop.set_training(True)
        if (trainer := _calling_trainer(state)) is None:
            return warn_once("the Trainer was not found, so its loader is outside the steps")
        self._follow_batches(loop, trainer)
        loop.around(trainer, "compute_loss", lambda: loop.phase("forward"))
        loop.around(trainer.accelerator, "backward", lambda: loop.phase("backward"))
        loop.around(trainer, "evaluate", lambda: loop.run.pause(EVALUATION))
        loop.around(trainer, "prediction_step", self._evaluation_step)
        loop.around(trainer, "_save_checkpoint", lambda: loop.run.pause(CHECKPOINT, "Trainer"))

    @staticmethod
    def _follow_batches(loop: Loop, trainer: Any) -> None:
        """The Trainer fetches all of a step's batches before it announces the step."""
        fetch = trainer.get_batch_samples

        def begin_and_fetch(*arguments: Any, **keywords: Any) -> Any:
            loop.begin(trainer.state.global_step + 1)
            with loop.run.pause(DATA_WAIT, "DataLoader"):
                fetched = fetch(*arguments, **keywords)
            for batch in fetched[0]:
                tokens = tokens_in(batch)
                loop.add_tokens(tokens and tokens * trainer.args.world_size)
            if not fetched[0]:
                loop.end(completed=False)
            return fetched

        loop.replace(trainer, "get_batch_samples", begin_and_fetch)

    @contextlib.contextmanager
    def _evaluation_step(self) -> Iterator[None]:
        assert self._loop
        self._loop.begin(kind="eval")
        try:
            yield
        finally:
            self._loop.end("eval")

    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._loop:
            self._loop.begin(state.global_step + 1)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if self._loop:
            self._loop.end()

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        run = (self._loop or self._start(args, given.get("model"))).run
        logs = {name: v for name, v in given["logs"].items() if isinstance(v, int | float)}
        kind = "eval" if any(name.startswith("eval_") for name in logs) else "train"
        if kind == "eval":
            logs.pop("epoch", None)
        run.log(logs, step=state.global_step, kind=kind)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if loop := self._loop:
            loop.end(completed=False)
            loop.set_training(False)
            loop.restore()
