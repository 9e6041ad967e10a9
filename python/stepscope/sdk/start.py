"""`stepscope.init`."""

import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stepscope import buckets
from stepscope.sdk import identity
from stepscope.sdk.config import encode_config
from stepscope.sdk.options import (
    Sampling,
    Schedule,
    Tracing,
    Trigger,
    check_type,
    positive_number,
)
from stepscope.sdk.profiler import Plan
from stepscope.sdk.reader import Work
from stepscope.sdk.recorder import Recorder, Timeouts
from stepscope.sdk.run import Run
from stepscope.sdk.status import Status

_lock = threading.RLock()
_runs: list[Run] = []


def current_run() -> Run | None:
    """The run of the latest `init` that has not finished."""
    return next((run for run in reversed(_runs) if run.enabled), None)


def _root(given: str | os.PathLike[str] | None) -> str:
    if given is not None and not isinstance(given, str | os.PathLike):
        raise TypeError(f"root must be a path or a bucket's address, not {given!r}")
    root = os.fspath(given) if given is not None else identity.variable("STEPSCOPE_ROOT") or "runs"
    if not root or "\0" in root:
        raise ValueError(f"root must be a path or a bucket's address, not {root!r}")
    if root.startswith(("gs:/", "s3:/")) and not buckets.is_bucket(root):
        root = root.replace(":/", "://", 1)  # As pathlib leaves it.
    root = root.removeprefix("file://")
    if buckets.is_bucket(root):
        return buckets.normalized(root)
    return str(Path(root).expanduser().absolute())


def _seconds(name: str, given: float | None, default: float) -> float:
    text = identity.variable(f"STEPSCOPE_{name.upper()}")
    if given is None and text is not None:
        try:
            given = float(text)
        except ValueError:
            raise ValueError(f"STEPSCOPE_{name.upper()} must be a number, not {text!r}") from None
    return default if given is None else positive_number(name, given)


def _schedules(given: Schedule | Sequence[Schedule] | None) -> tuple[Schedule, ...]:
    schedules = tuple(given) if isinstance(given, list | tuple) else (given,)
    for schedule in schedules:
        check_type("schedule", schedule, Schedule)
    return tuple(schedule for schedule in schedules if isinstance(schedule, Schedule))


def _is_enabled(given: bool | None) -> bool:
    if (identity.variable("STEPSCOPE_DISABLED") or "0").lower() not in ("0", "false", "no", "off"):
        return False
    # A spawned worker runs the main module's top level again, and is not the job.
    processes = sys.modules.get("multiprocessing")
    if processes is not None and getattr(processes.current_process(), "_inheriting", False):
        return False
    return given is None or bool(given)


def init(
    name: str | None = None,
    *,
    group: str | None = None,
    config: Any = None,
    root: str | os.PathLike[str] | None = None,
    schedule: Schedule | Sequence[Schedule] | None = None,
    sampling: Sampling | None = None,
    trigger: Trigger | None = None,
    tracing: Tracing | None = None,
    tokens_per_step: float | None = None,
    flops_per_step: float | None = None,
    peak_flops: float | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    upload_interval: float | None = None,
    system_interval: float | None = None,
    exit_timeout: float | None = None,
    enabled: bool | None = None,
) -> Run:
    """Starts the run ROOT/NAME, resumes it, or returns it if this process has it open.

    A wrong argument raises here, and nothing raises afterwards. docs/runs.md has the arguments.
    """
    check_type("group", group, str)
    check_type("sampling", sampling, Sampling)
    check_type("trigger", trigger, Trigger)
    check_type("tracing", tracing, Tracing)
    plan = Plan(_schedules(schedule), sampling, trigger, tracing or Tracing())
    amounts = {
        "tokens_per_step": tokens_per_step,
        "flops_per_step": flops_per_step,
        "peak_flops": peak_flops,
    }
    work = Work(*(None if v is None else positive_number(k, v) for k, v in amounts.items()))
    timeouts = Timeouts(
        _seconds("upload_interval", upload_interval, 10),
        _seconds("system_interval", system_interval, 10),
        _seconds("exit_timeout", exit_timeout, 20),
    )
    if not _is_enabled(enabled):
        return Run(name if isinstance(name, str) else "", "", None)
    encoded = encode_config(config)
    place = identity.find_place(rank, world_size)
    folder = _root(root)
    with _lock:
        _runs[:] = [run for run in _runs if run.enabled]
        if name is None and _runs and (root is None or _runs[-1].path.startswith(f"{folder}/")):
            path, name = _runs[-1].path, _runs[-1].name
        else:
            name = identity.run_name(name, place)
            path = f"{folder.rstrip('/')}/{name}"
        for run in _runs:
            same = run.path == path or (root is None and run.name == name)
            if same and rank in (None, run.rank):
                run.update_config(encoded)
                return run
        if buckets.is_bucket(path):
            buckets.check_installed(path)
        status = Status(name, group or identity.variable("STEPSCOPE_GROUP"), encoded, place)
        _runs.append(Run(name, path, Recorder(path, status, plan, work, timeouts)))
        return _runs[-1]
