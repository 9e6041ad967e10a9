"""Finds the job's name and this process's rank, without talking to the other processes."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from stepscope.sdk.base import frameworks
from stepscope.sdk.base.checks import check_optional, whole_number

_LONGEST_NAME = 200
# If the number of pods in each job of a JobSet is unknown, this stride keeps their ranks distinct.
_ASSUMED_PODS = 1000


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    world_size: int | None = 1
    # True if no source gave a rank. A framework that the job sets up later may still give one.
    assumed: bool = False


def folder_name(text: str, fallback: str) -> str:
    return re.sub(r"[^\w.+=@-]+", "-", text, flags=re.ASCII).strip(".-")[:100] or fallback


def env(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def env_number(*names: str) -> int | None:
    values = (env(name) or "" for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def _setting(name: str, given: int | None) -> int | None:
    """The argument of `init`, or else its variable."""
    variable = f"STEPSCOPE_{name.upper()}"
    if given is None and env(variable) is not None and env_number(variable) is None:
        raise ValueError(f"{variable} must be a whole number, not {env(variable)!r}")
    return env_number(variable) if given is None else given


def _launcher_name() -> str | None:
    if name := env("AXLEARN_JOB_NAME") or env("JOBSET_NAME"):
        return name
    if job := env("SLURM_JOB_ID"):
        return f"{env('SLURM_JOB_NAME') or 'slurm'}-{job}"
    name = env("TORCHELASTIC_RUN_ID")
    return None if name == "none" else name


def is_run_name(name: str) -> bool:
    """Whether the name is valid for a single folder, both on a disk and in a bucket."""
    is_forbidden = re.search(r"^\.|[/\\#?*\x00-\x1f\ud800-\udfff]", name)
    return bool(name.strip()) and not is_forbidden and len(name.encode()) <= _LONGEST_NAME


def run_name(given: str | None) -> str | None:
    check_optional("name", given, str)
    name = given if given is not None else env("STEPSCOPE_NAME")
    if name is None:
        return folder_name(name, "run") if (name := _launcher_name()) else None
    if not is_run_name(name):
        raise ValueError(
            f"a run's name is one folder's, without / \\ # ? * or a dot first; not {name!r}"
        )
    return name


def script_name() -> str:
    return folder_name(Path(sys.argv[0]).stem if sys.argv else "", "run")


def framework_placement() -> Placement | None:
    jax = frameworks.started_jax()
    if jax is not None and jax.process_count() > 1:
        return Placement(jax.process_index(), jax.process_count())
    if cluster := frameworks.jax_cluster():
        return Placement(cluster.process_id, cluster.num_processes)
    if cluster := frameworks.torch_cluster():
        return Placement(cluster.get_rank(), cluster.get_world_size())
    return None


def _jobset_placement() -> Placement | None:
    pod = env_number("STEPSCOPE_POD_INDEX", "JOB_COMPLETION_INDEX", "TPU_WORKER_ID")
    if pod is None:
        return None
    workers = env("TPU_WORKER_HOSTNAMES")
    pods = env_number("PROCESSES_IN_JOB", "STEPSCOPE_POD_COUNT") or (
        len(workers.split(",")) if workers else None
    )
    job = env_number("JOB_INDEX", "MEGASCALE_SLICE_ID", "STEPSCOPE_JOB_INDEX")
    jobs = env_number("JOB_COUNT", "MEGASCALE_NUM_SLICES", "STEPSCOPE_JOB_COUNT")
    if job is None and jobs is None:
        jobs = 1
    rank = (job or 0) * (pods or _ASSUMED_PODS) + pod
    return Placement(rank, pods * jobs if pods and jobs else None)


def _launcher_placement() -> Placement | None:
    for rank_name, *size_names in (
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
    ):
        if (rank := env_number(rank_name)) is not None:
            size = env_number(*size_names)
            return Placement(rank, size if size is not None and size > rank else None)
    return _jobset_placement()


def find_placement(rank: int | None, world_size: int | None) -> Placement:
    rank = _setting("rank", None if rank is None else whole_number("rank", rank, 0, 2**31))
    world_size = _setting("world_size", world_size)
    found = framework_placement() or _launcher_placement()
    if world_size is not None:
        world_size = whole_number("world_size", world_size, 1, 2**20)
        rank = rank if rank is not None else found.rank if found and world_size > 1 else 0
        return Placement(whole_number("rank", rank, 0, world_size - 1), world_size)
    if rank is not None:
        size = found.world_size if found else None
        return Placement(rank, size if size is not None and size > rank else None)
    return found or Placement(assumed=True)
