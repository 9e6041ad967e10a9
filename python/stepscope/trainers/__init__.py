"""What the callbacks and `stepscope track` share: steps that begin and end in different calls."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from stepscope.sdk.api.run import Run, Step
from stepscope.sdk.pauses.record import Range


class Loop:
    """Marks the steps of a loop that other code owns."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.step: Step | None = None
        self._replaced: list[tuple[Any, str, Any]] = []

    def begin(self, number: int | None = None, kind: str = "train") -> None:
        """Does nothing while a step is open."""
        if self.step is None:
            self.step = self.run.step(number, kind).__enter__()

    def end(self, kind: str = "train", completed: bool = True) -> None:
        if (step := self.step) is not None and step.kind == kind:
            self.step = None
            step.__exit__(None if completed else StopIteration)

    def add_tokens(self, tokens: Any) -> None:
        if self.step is not None and tokens is not None:
            self.step.tokens = tokens if self.step.tokens is None else self.step.tokens + tokens

    def phase(self, name: str) -> Range:
        """A part of a step, which a capture shows as the scope of its ops."""
        return Range(self.run._pauses, name)

    def set_training(self, is_training: bool) -> None:
        """After training, a long time without a step is no stall."""
        if recorder := self.run._recorder:
            recorder.status.has_finished_training = not is_training

    def around(
        self, owner: Any, method: str, context: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        """Runs a method of one object in a context, until `restore` is called."""
        if (original := getattr(owner, method, None)) is None:
            return

        @functools.wraps(original)
        def enclosed(*arguments: Any, **keywords: Any) -> Any:
            with context():
                return original(*arguments, **keywords)

        self.replace(owner, method, enclosed)

    def replace(self, owner: Any, method: str, function: Callable[..., Any]) -> None:
        self._replaced.append((owner, method, vars(owner).get(method)))
        setattr(owner, method, function)

    def restore(self) -> None:
        while self._replaced:
            owner, method, before = self._replaced.pop()
            delattr(owner, method) if before is None else setattr(owner, method, before)


def tokens_in(batch: Any) -> int | None:
    """The size of a batch's `input_ids`, padding included. Reading it waits for no device."""
    ids = batch.get("input_ids") if hasattr(batch, "get") else None
    return int(ids.numel()) if ids is not None and hasattr(ids, "numel") else None
