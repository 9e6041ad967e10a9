"""Hooks into Python's collector, and into the libraries that the job has imported."""

import functools
import gc
import sys
import threading
import time
from collections.abc import Callable
from time import perf_counter
from typing import Any

from stepscope.sdk.base import frameworks
from stepscope.sdk.pauses.record import (
    CHECKPOINT,
    COMPILATION,
    DATA_WAIT,
    GARBAGE_COLLECTION,
    Pause,
    Pauses,
    range_name,
)
from stepscope.sdk.profilers.session import Marker

# A module, a function or method in it, and the cause and name of the pause that a call is.
_CALLS = [
    ("torch", "save", CHECKPOINT, "torch.save"),
    ("torch", "serialization.save", CHECKPOINT, "torch.save"),
    # This one is reached even by a job that has imported `save` by name.
    ("torch", "serialization._save", CHECKPOINT, "torch.save"),
    ("torch.distributed.checkpoint", "save", CHECKPOINT, "distributed checkpoint"),
    ("torch.distributed.checkpoint", "async_save", CHECKPOINT, "distributed checkpoint"),
    ("safetensors.torch", "save_file", CHECKPOINT, "safetensors"),
    ("orbax.checkpoint", "CheckpointManager.save", CHECKPOINT, "Orbax"),
    ("orbax.checkpoint", "CheckpointManager.wait_until_finished", CHECKPOINT, "Orbax"),
    ("orbax.checkpoint", "Checkpointer.save", CHECKPOINT, "Orbax"),
    ("orbax.checkpoint", "AsyncCheckpointer.save", CHECKPOINT, "Orbax"),
    ("orbax.checkpoint", "AsyncCheckpointer.wait_until_finished", CHECKPOINT, "Orbax"),
    ("torch.utils.data", "DataLoader.__iter__", DATA_WAIT, "DataLoader"),
    ("torch.utils.data", "dataloader._BaseDataLoaderIter.__next__", DATA_WAIT, "DataLoader"),
]


class PauseHooks:
    """They stay for the life of the process, and report to its newest open run."""

    def __init__(self) -> None:
        self._runs: list[Pauses] = []
        self._current: Pauses | None = None
        self._waiting = list(_CALLS)
        self._wrappers: dict[Any, Any] = {}
        self._hears_jax = False
        self._installing = threading.Lock()
        self._collection_start = self._compilation_start = self._compilation_end = 0.0
        self._collection_range: Marker | None = None

    def add(self, pauses: Pauses) -> None:
        self._runs.append(pauses)
        self._current = pauses
        if self._on_collection not in gc.callbacks:
            gc.callbacks.append(self._on_collection)
        self.install()

    def remove(self, pauses: Pauses) -> None:
        pauses.recording = False
        self._runs = [each for each in self._runs if each.recording]
        self._current = self._runs[-1] if self._runs else None

    def install(self) -> None:
        """Hooks into whatever has been imported since the last call."""
        if not self._installing.acquire(blocking=False):
            return
        try:
            for call in [call for call in self._waiting if frameworks.loaded(call[0])]:
                self._waiting.remove(call)
                self._wrap(*call)
            if not self._hears_jax and (jax := frameworks.loaded("jax")):
                self._hears_jax = True
                jax.monitoring.register_event_time_span_listener(self._on_jax_span)
            # torch.compiler.reset() drops its callbacks, so they may have to be added again.
            handler = getattr(frameworks.loaded("torch._dynamo.callback"), "callback_handler", None)
            if handler and self._on_torch_compiled not in handler.end_callbacks:
                handler.register_start_callback(self._on_torch_compiling)
                handler.register_end_callback(self._on_torch_compiled)
        finally:
            self._installing.release()

    def _wrap(self, module: str, path: str, cause: str, name: str) -> None:
        *owners, attribute = path.split(".")
        owner: object = sys.modules[module]
        for part in owners:
            owner = getattr(owner, part, None)
        original: Callable[..., Any] | None = getattr(owner, attribute, None)
        if original is None:  # Another version of the library. Stack samples still find the pause.
            return

        @functools.wraps(original)
        def timed(*arguments: Any, **keywords: Any) -> Any:
            with Pause(self._current, cause, name):
                return original(*arguments, **keywords)

        # A function with two names keeps one identity, without which it could not be pickled.
        setattr(owner, attribute, self._wrappers.setdefault(original, timed))

    def _on_collection(self, phase: str, details: dict[str, int]) -> None:
        pauses = self._current
        if pauses is None:
            return
        if phase == "start":
            # The youngest objects are collected too often, and too quickly, to get a range.
            if details["generation"]:
                self._collection_range = pauses.begin_range(range_name(GARBAGE_COLLECTION, ""))
            pauses.open.add(GARBAGE_COLLECTION)
            self._collection_start = perf_counter()
        elif self._collection_start:
            # torch.compile collects its own garbage as soon as it has reported its end.
            is_own = self._collection_start - self._compilation_end < 0.002
            cause, name = (COMPILATION, "torch.compile") if is_own else (GARBAGE_COLLECTION, "")
            pauses.add(cause, name, self._collection_start, perf_counter())
            marker, self._collection_range, self._collection_start = self._collection_range, None, 0
            pauses.end_range(marker)
            pauses.open.discard(GARBAGE_COLLECTION)

    def _on_jax_span(self, event: str, start: float, end: float, **details: object) -> None:
        if (pauses := self._current) and event.startswith("/jax/core/compile/"):
            name = str(details.get("fun_name", ""))
            name = name[4:-1] if name.startswith("jit(") else name
            shift = perf_counter() - time.time()
            pauses.add(COMPILATION, name, start + shift, end + shift)

    def _on_torch_compiling(self, *_details: object) -> None:
        self._compilation_start = perf_counter()

    def _on_torch_compiled(self, *_details: object) -> None:
        start, self._compilation_start = self._compilation_start, 0
        if start and (pauses := self._current):
            self._compilation_end = perf_counter()
            pauses.add(COMPILATION, "torch.compile", start, self._compilation_end)


PAUSE_HOOKS = PauseHooks()
