"""`stepscope track`, which tracks a script that does not use the SDK.

The command puts `boot/` on PYTHONPATH, so every Python process of the job calls `install`. Only a
process that goes on to train or to run a model starts a run, which launchers and workers do not.
"""

import atexit
import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# What to do when the job has imported a module: a module of this package, and its function.
_FOLLOWERS = {
    "torch": ("pytorch", "follow_optimizers"),
    "transformers.trainer": ("pytorch", "follow_huggingface"),
    "lightning.pytorch": ("pytorch", "follow_lightning"),
    "pytorch_lightning": ("pytorch", "follow_lightning"),
    "jax": ("compiled_calls", "follow_jax"),
}
# A process whose children used this many seconds of CPU time may have been their launcher.
_LAUNCHER_SECONDS = 0.5


class _ImportWatcher:
    """It imports nothing itself, and leaves the finding of a module to the other finders."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _FOLLOWERS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is None or spec.origin is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_follow(module: ModuleType) -> None:
            execute(module)
            home, function = _FOLLOWERS[name]
            try:
                getattr(importlib.import_module(f"{__name__}.{home}"), function)(module)
            except Exception as error:
                print(f"stepscope: cannot track this version of {name}: {error!r}", file=sys.stderr)

        spec.loader.exec_module = execute_and_follow  # type: ignore[method-assign]
        return spec


def _explain_if_untracked() -> None:
    started = getattr(sys.modules.get("stepscope.sdk.api.start"), "_runs", None)
    if not started and os.times().children_user < _LAUNCHER_SECONDS:
        print(
            "stepscope: there is no run, since the script made no PyTorch optimizer, put no model "
            "in evaluation mode, and compiled nothing with JAX",
            file=sys.stderr,
        )


def install() -> None:
    sys.meta_path.insert(0, _ImportWatcher())
    if os.environ.get("STEPSCOPE_TRACK_PID") == str(os.getpid()):
        atexit.register(_explain_if_untracked)
