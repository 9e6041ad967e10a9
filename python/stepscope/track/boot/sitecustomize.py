"""Python imports this as it starts, because `stepscope track` has put it on PYTHONPATH."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path


def _run(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec is not None and spec.loader is not None:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_here = Path(__file__).parent
# The job may have a module of this name too, and may run in a Python that lacks Stepscope.
_run(importlib.machinery.PathFinder.find_spec(__name__, [p for p in sys.path if Path(p) != _here]))
if sys.version_info >= (3, 10):  # noqa: UP036
    _run(importlib.machinery.PathFinder.find_spec("stepscope", [str(_here.parents[2])]))
    importlib.import_module("stepscope.track").install()
