"""Finds the steps of a PyTorch script: from its trainer, or else from its optimizer."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from stepscope.track.tracked import TRACKED, options


class _Updates:
    """A step ends with an update by the first optimizer, since a GAN's loop has two."""

    def __init__(self) -> None:
        self._first: Callable[[], Any] = lambda: None
        self._depth = 0

    def begin(self) -> None:
        self._depth += 1

    def end(self, optimizer: Any) -> None:
        self._depth -= 1
        if self._depth > 0:  # An optimizer may call its base class, or one that it wraps.
            return
        if self._first() is None:
            self._first = weakref.ref(optimizer)
        if self._first() is optimizer:
            TRACKED.next_step()


def follow_optimizers(torch: Any) -> None:
    updates = _Updates()
    add_profiling, evaluate = torch.optim.Optimizer.profile_hook_step, torch.nn.Module.eval

    # PyTorch calls this for the first optimizer of each class. Its public hooks would run inside
    # the range Optimizer.step, through which a step's marker must not cut.
    def add_marking(step: Callable[..., Any]) -> Callable[..., Any]:
        TRACKED.start()
        profiled = add_profiling(step)
        begin, end = map(torch.compiler.disable, (updates.begin, updates.end))

        @functools.wraps(profiled)
        def marked(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
            begin()
            try:
                return profiled(optimizer, *arguments, **keywords)
            finally:
                end(optimizer)

        return marked

    def start_and_evaluate(module: Any) -> Any:
        torch.nn.Module.eval = evaluate
        TRACKED.start()
        return evaluate(module)

    torch.optim.Optimizer.profile_hook_step = staticmethod(add_marking)
    torch.nn.Module.eval = start_and_evaluate


def _after_construction(trainer_class: Any, add_callback: Callable[[Any], None]) -> None:
    construct = trainer_class.__init__

    @functools.wraps(construct)
    def construct_and_add(trainer: Any, *arguments: Any, **keywords: Any) -> None:
        construct(trainer, *arguments, **keywords)
        TRACKED.marks_steps = False
        add_callback(trainer)

    trainer_class.__init__ = construct_and_add


def follow_huggingface(module: Any) -> None:
    def add_callback(trainer: Any) -> None:
        from stepscope.huggingface import StepscopeCallback

        callbacks = trainer.callback_handler.callbacks
        if not any(isinstance(each, StepscopeCallback) for each in callbacks):
            trainer.add_callback(StepscopeCallback(**options()))

    _after_construction(module.Trainer, add_callback)


def follow_lightning(module: Any) -> None:
    def add_callback(trainer: Any) -> None:
        from stepscope.lightning import StepscopeCallback

        if not any(isinstance(each, StepscopeCallback) for each in trainer.callbacks):
            trainer.callbacks.insert(0, StepscopeCallback(**options()))

    _after_construction(module.Trainer, add_callback)
