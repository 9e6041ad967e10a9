"""Tracks Lightning's Trainer: `Trainer(callbacks=[StepscopeCallback()])`."""

import importlib
import importlib.util
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from stepscope.sdk.api.start import init
from stepscope.sdk.pauses.record import CHECKPOINT, DATA_WAIT, EVALUATION
from stepscope.trainers import Loop, tokens_in

# Lightning comes under two names, and each one's Trainer takes only its own callbacks.
_BASES = [
    importlib.import_module(package).Callback
    for package in ("lightning.pytorch", "pytorch_lightning")
    if importlib.util.find_spec(package.partition(".")[0])
] or [importlib.import_module("lightning.pytorch").Callback]
_SETTINGS = ("max_epochs", "max_steps", "accumulate_grad_batches", "gradient_clip_val", "precision")


class StepscopeCallback(*_BASES):  # type: ignore[misc]
    """Takes the arguments of `stepscope.init`. `tokens` gives the number of tokens in a batch."""

    def __init__(
        self, name: str | None = None, *, tokens: Callable[[Any], Any] = tokens_in, **options: Any
    ) -> None:
        self._options = {"name": name, **options}
        self._count_tokens = tokens
        self._loop: Loop
        self._open: dict[str, AbstractContextManager[Any]] = {}
        self._logged: dict[str, Any] = {}
        self._loss: Any = None
        self._has_batch = False

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        settings = {key: getattr(trainer, key) for key in _SETTINGS}
        settings["strategy"] = type(trainer.strategy).__name__
        config = {**module.hparams, "trainer": settings}
        if trainer.datamodule is not None and trainer.datamodule.hparams:
            config["data"] = dict(trainer.datamodule.hparams)
        usual: dict[str, Any] = {"config": config if stage == "fit" else None}
        run = init(**usual | self._options)
        if "config" in self._options and stage == "fit":
            run.update_config(config)
        self._loop = Loop(run)
        self._loop.set_training(True)
        self._follow_profiler(trainer)

    def _follow_profiler(self, trainer: Any) -> None:
        """Lightning tells only its profiler when it fetches a batch or saves a checkpoint."""
        loop, start, stop = self._loop, trainer.profiler.start, trainer.profiler.stop

        def on_start(action: str) -> None:
            if action.endswith(".train_dataloader_next"):
                loop.begin(trainer.global_step)
                self._enter(action, loop.run.pause(DATA_WAIT, "DataLoader"))
            elif action == "save_checkpoint":
                self._enter(action, loop.run.pause(CHECKPOINT, "Lightning"))
            elif action.startswith("[Strategy]") and action.endswith(".training_step"):
                self._enter(action, loop.phase("forward"))
            elif action.startswith("[Strategy]") and action.endswith(".backward"):
                self._enter(action, loop.phase("backward"))
            start(action)

        def on_stop(action: str) -> None:
            stop(action)
            self._exit(action)

        loop.replace(trainer.profiler, "start", on_start)
        loop.replace(trainer.profiler, "stop", on_stop)

    def _enter(self, key: str, context: AbstractContextManager[Any]) -> None:
        self._open[key] = context
        context.__enter__()

    def _exit(self, key: str) -> None:
        if context := self._open.pop(key, None):
            context.__exit__(None, None, None)

    def _log_new_metrics(self, trainer: Any, kind: str) -> None:
        """Lightning keeps every metric's last value, so those that it has replaced are new."""
        metrics = trainer.callback_metrics
        new = {
            name: value for name, value in metrics.items() if self._logged.get(name) is not value
        }
        self._logged |= new
        self._loop.run.log(new, kind=kind)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, index: int) -> None:
        self._loop.begin(trainer.global_step)
        self._has_batch = True
        tokens = self._count_tokens(batch)
        self._loop.add_tokens(None if tokens is None else tokens * trainer.world_size)

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *batch: Any) -> None:
        loop = self._loop
        # Each batch's loss is already divided by the number of batches that are accumulated.
        if (loss := outputs.get("loss") if hasattr(outputs, "get") else None) is not None:
            self._loss = loss.detach() if self._loss is None else self._loss + loss.detach()
        if loop.step is None or (trainer.optimizers and loop.step.number == trainer.global_step):
            return
        loop.end()
        self._log_new_metrics(trainer, "train")
        rate = trainer.optimizers[0].param_groups[0].get("lr") if trainer.optimizers else None
        own = {"loss": self._loss, "learning_rate": rate}
        loop.run.log({name: value for name, value in own.items() if name not in self._logged})
        self._loss, self._has_batch = None, False

    def _drop_empty_step(self) -> None:
        """A step begins with its loader, which may turn out to have no more batches."""
        if not self._has_batch:
            self._loop.end(completed=False)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self._drop_empty_step()
        self._log_new_metrics(trainer, "train")

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        self._drop_empty_step()
        self._enter(EVALUATION, self._loop.run.pause(EVALUATION))

    def on_validation_batch_start(self, *given: Any, **named: Any) -> None:
        self._loop.begin(kind="eval")

    def on_validation_batch_end(self, *given: Any, **named: Any) -> None:
        self._loop.end("eval")

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._exit(EVALUATION)
        if not trainer.sanity_checking:
            self._log_new_metrics(trainer, "eval")

    on_test_start, on_test_end = on_validation_start, on_validation_end
    on_test_batch_start, on_test_batch_end = on_validation_batch_start, on_validation_batch_end

    def on_predict_batch_start(self, *given: Any, **named: Any) -> None:
        self._loop.begin(kind="predict")

    def on_predict_batch_end(self, *given: Any, **named: Any) -> None:
        self._loop.end("predict")

    def teardown(self, trainer: Any, module: Any, stage: Any) -> None:
        """Also drops the run, so that the trainer can be pickled again."""
        for key in reversed([*self._open]):
            self._exit(key)
        if loop := self.__dict__.pop("_loop", None):
            loop.end(loop.step.kind if loop.step else "", completed=False)
            loop.set_training(False)
            loop.restore()
        self._loss, self._has_batch = None, False

    on_exception = teardown
