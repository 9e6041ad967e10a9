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

if TYPE_CHECKING:
    from stepscope.reading import Error as Error
    from stepscope.reading import UsageError as UsageError
    from stepscope.reading import open as open
    from stepscope.sdk.api.profile import Profile as Profile
    from stepscope.sdk.api.run import Run as Run
    from stepscope.sdk.api.run import Step as Step
    from stepscope.sdk.api.start import current_run as current_run
    from stepscope.sdk.api.start import init as init
    from stepscope.sdk.capture.options import Sampling as Sampling
    from stepscope.sdk.capture.options import Trigger as Trigger
    from stepscope.sdk.capture.schedule import Schedule as Schedule
    from stepscope.sdk.profilers.session import Tracing as Tracing
else:
    __all__ = sorted(_HOMES.keys() - {"open"})  # `import *` must not hide the built-in `open`.

    def __getattr__(name: str) -> Any:
        if name == "mldiagnostics":
            return importlib.import_module("stepscope.mldiagnostics")
        if name not in _HOMES:
            raise AttributeError(f"module 'stepscope' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"stepscope.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
