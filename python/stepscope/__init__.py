"""Stepscope's Python package: the training-side SDK, and a client of the `stepscope` program."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name's module is imported on first use, so that the companion process starts quickly.
_HOMES = {
    "init": "sdk.api.start",
    "current_run": "sdk.api.start",
    "open": "reading",
    "Error": "reading",
    "UsageError": "reading",
    "Run": "sdk.api.run",
    "Step": "sdk.api.run",
    "Profile": "sdk.api.profile",
    "Sampling": "sdk.capture.options",
    "Schedule": "sdk.capture.schedule",
    "Tracing": "sdk.profilers.session",
    "Trigger": "sdk.capture.options",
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
    from stepscope.sdk.api.profile import Profile
    from stepscope.sdk.api.run import Run, Step
    from stepscope.sdk.api.start import current_run, init
    from stepscope.sdk.capture.options import Sampling, Trigger
    from stepscope.sdk.capture.schedule import Schedule
    from stepscope.sdk.profilers.session import Tracing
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
