"""Stepscope's Python package: the training-side SDK, and a client of the `stepscope` program."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Loaded on first use, so that the program's companion starts quickly.
_HOMES = {
    "init": "sdk.start",
    "current_run": "sdk.start",
    "open": "reading",
    "Error": "reading",
    "UsageError": "reading",
    "Run": "sdk.run",
    "Step": "sdk.run",
    "Profile": "sdk.profile",
    "Sampling": "sdk.options",
    "Schedule": "sdk.options",
    "Tracing": "sdk.options",
    "Trigger": "sdk.options",
}

__all__ = [
    "Error",
    "Profile",
    "Run",
    "Sampling",
    "Schedule",
    "Step",
    "Tracing",
    "Trigger",
    "UsageError",
    "current_run",
    "init",
]

if TYPE_CHECKING:
    from stepscope.reading import Error, UsageError
    from stepscope.reading import open as open
    from stepscope.sdk.options import Sampling, Schedule, Tracing, Trigger
    from stepscope.sdk.profile import Profile
    from stepscope.sdk.run import Run, Step
    from stepscope.sdk.start import current_run, init
else:

    def __getattr__(name: str) -> Any:
        if name == "mldiagnostics":
            return importlib.import_module("stepscope.mldiagnostics")
        if name not in _HOMES:
            raise AttributeError(f"module 'stepscope' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"stepscope.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
