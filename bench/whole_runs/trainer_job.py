"""Hugging Face's Trainer, with nothing of Stepscope's but the callback. Usage: -m ... FOLDER"""

import sys
import time
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

from stepscope.huggingface import StepscopeCallback
from whole_runs import timers as plan

FOLDER, WIDTH = Path(sys.argv[1]), 512
timers = plan.Timers(FOLDER)
torch.set_num_threads(1)


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(4)))
        self.register_buffer("spare", torch.rand(6000, 6000))  # It makes a checkpoint worth timing.
        self._compiled = torch.compile(self.layers.forward, backend="aot_eager", dynamic=False)
        self._lengths: set[int] = set()

    def forward(self, labels: Any) -> Any:
        if not self.training:
            return {"loss": self.layers(torch.ones(2048, WIDTH)).mean()}
        x = torch.ones(192 + (timers.step >= plan.LONGER_FROM), WIDTH)
        with timers("productive" if len(x) in self._lengths else "compilation"):
            y = self._compiled(x)
        self._lengths.add(len(x))
        return {"loss": y.square().mean()}


class TimedTrainer(Trainer):  # type: ignore[misc]
    has_started = False

    def get_batch_samples(self, *arguments: Any) -> Any:
        if not self.has_started:
            self.has_started = True
            timers.end_start_up()
        with timers("data-wait"):
            time.sleep(plan.LOAD_SECONDS)
            return super().get_batch_samples(*arguments)

    def evaluate(self, *arguments: Any, **keywords: Any) -> Any:
        with timers("evaluation"):
            return super().evaluate(*arguments, **keywords)

    def _save_checkpoint(self, *arguments: Any) -> None:
        with timers("checkpoint"):
            super()._save_checkpoint(*arguments)


class Chores(TrainerCallback):  # type: ignore[misc]
    def on_step_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        timers.step, self._started = state.global_step + 1, timers.begin()

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        timers.end("productive", self._started)
        timers.after_step()


settings = TrainingArguments(
    str(FOLDER / "checkpoints"),
    max_steps=plan.STEPS,
    gradient_accumulation_steps=2,
    eval_strategy="steps",
    eval_steps=plan.EVALUATE_EVERY,
    save_steps=plan.SAVE_EVERY,
    report_to=[],
    use_cpu=True,
    disable_tqdm=True,
)
rows = [{"labels": 0}] * 10_000
callbacks = [StepscopeCallback("job", root=FOLDER), Chores()]
trainer = TimedTrainer(Model(), settings, None, rows, rows[:80], callbacks=callbacks)
trainer.train(resume_from_checkpoint=(FOLDER / "killed").exists())
