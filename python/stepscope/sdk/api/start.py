"""`stepscope.init`, which checks its arguments and starts or returns a run."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stepscope import buckets
from stepscope.sdk.api.recorder import Options, Recorder
from stepscope.sdk.api.run import Run
from stepscope.sdk.base.checks import check_optional, positive_number
from stepscope.sdk.capture.options import Sampling, Trigger
from stepscope.sdk.capture.schedule import Schedule
from stepscope.sdk.capture.scheduler import Plan
from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.job import identity
from stepscope.sdk.job.status import Status
from stepscope.sdk.metrics.step_times import Workload
from stepscope.sdk.profilers.session import Tracing
from stepscope.sdk.runs.restart import RunSpec

_lock = threading.RLock()
_runs: list[Run] = []


def current_run() -> Run | None:
    """The run of the latest `init` that has not finished."""
    return next((run for run in reversed(_runs) if run.enabled), None)


def _root(given: str | os.PathLike[str] | None) -> str:
    if given is not None and not isinstance(given, str | os.PathLike):
        raise TypeError(f"root must be a path or a bucket's address, not {given!r}")
    root = os.fspath(given) if given is not None else identity.env("STEPSCOPE_ROOT") or "runs"
    if not root or "\0" in root:
        raise ValueError(f"root must be a path or a bucket's address, not {root!r}")
    if root.startswith(("gs:/", "s3:/")) and not buckets.is_bucket(root):
        root = root.replace(":/", "://", 1)  # pathlib turns `gs://` into `gs:/`.
    root = root.removeprefix("file://")
    if buckets.is_bucket(root):
        return buckets.normalized(root)
    return str(Path(root).expanduser().absolute())


def _amount(name: str, given: float | None) -> float | None:
    return None if given is None else positive_number(name, given)


def _seconds(name: str, given: float | None, default: float) -> float:
    text = identity.env(f"STEPSCOPE_{name.upper()}")
    if given is None and text is not None:
        try:
            given = float(text)
        except ValueError:
            raise ValueError(f"STEPSCOPE_{name.upper()} must be a number, not {text!r}") from None
    return _amount(name, given) or default


def _schedules(given: Schedule | Sequence[Schedule] | None) -> tuple[Schedule, ...]:
    schedules = tuple(given) if isinstance(given, list | tuple) else (given,)
    for schedule in schedules:
        check_optional("schedule", schedule, Schedule)
    return tuple(schedule for schedule in schedules if isinstance(schedule, Schedule))


def _switch(name: str) -> bool | None:
    text = identity.env(name)
    return None if text is None else text.lower() not in ("0", "false", "no", "off")


def _is_spawning() -> bool:
    """Whether this is a spawned worker that is importing the job's main module again."""
    processes = sys.modules.get("multiprocessing")
    return processes is not None and getattr(processes.current_process(), "_inheriting", False)


def _find_open_run(
    name: str | None, folder: str | None, rank: int | None, placement: identity.Placement
) -> Run | None:
    """Finds an open run to return again. An argument that is None matches any run."""
    for run in reversed(_runs):
        recorder = run._recorder
        if recorder is None or folder not in (None, recorder.options.root):
            continue
        # A forked process that has a rank of its own is a peer, and not just a worker.
        is_peer = placement.world_size != 1 and placement != recorder.status.placement
        if recorder.in_worker and is_peer:
            continue
        stem = recorder.options.spec.stem
        if name in (None, stem, recorder.status.name) and rank in (None, run.rank):
            return run
    return None


def _is_next_experiment(run: Run, config: dict[str, Any]) -> bool:
    """Whether `init` changes settings after some steps, as a sweep or a notebook does."""
    status = run._recorder.status if run._recorder else None
    if status is None or status.step is None:
        return False
    return any(status.config.get(key, value) != value for key, value in config.items())


def init(
    name: str | None = None,
    *,
    group: str | None = None,
    config: Any = None,
    root: str | os.PathLike[str] | None = None,
    resume: bool | None = None,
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
    stall_timeout: float | None = None,
    enabled: bool | None = None,
) -> Run:
    """Starts a run, resumes the one that this job restarts, or returns the open one.

    A wrong argument raises here, and nothing raises afterwards. docs/runs.md has the arguments.
    """
    check_optional("group", group, str)
    check_optional("resume", resume, bool)
    check_optional("sampling", sampling, Sampling)
    check_optional("trigger", trigger, Trigger)
    check_optional("tracing", tracing, Tracing)
    plan = Plan(_schedules(schedule), sampling, trigger, tracing or Tracing())
    work = Workload(
        _amount("tokens_per_step", tokens_per_step),
        _amount("flops_per_step", flops_per_step),
        _amount("peak_flops", peak_flops),
    )
    seconds = (
        _seconds("upload_interval", upload_interval, 10),
        _seconds("system_interval", system_interval, 10),
        _seconds("exit_timeout", exit_timeout, 20),
        _seconds("stall_timeout", stall_timeout, 30),
    )
    shown = name if isinstance(name, str) else ""
    if _switch("STEPSCOPE_DISABLED") or not (enabled is None or enabled):
        return Run(shown, None)
    if _is_spawning():
        warning = "a spawned worker's metrics are left out; call init in its function"
        return Run(shown, None, warning)
    encoded = encode_config(config)
    placement = identity.find_placement(rank, world_size)
    folder = _root(root)
    chosen = identity.run_name(name)
    with _lock:
        _runs[:] = [run for run in _runs if run.enabled]
        run = _find_open_run(name, None if root is None else folder, rank, placement)
        if run is not None and (resume or not _is_next_experiment(run, encoded)):
            run.update_config(encoded)
            return run
        if buckets.is_bucket(folder):
            buckets.check_installed(folder)
        resume = _switch("STEPSCOPE_RESUME") if resume is None else resume
        spec = RunSpec(chosen or identity.script_name(), chosen is not None, resume)
        group = group or identity.env("STEPSCOPE_GROUP")
        first_name = chosen or f"{spec.stem}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        status = Status(first_name, group, encoded, placement)
        _runs.append(Run(first_name, Recorder(Options(folder, spec, plan, work, *seconds), status)))
        return _runs[-1]
