"""Reads PyTorch's flight recorder, which lists this process's latest collectives."""

import pickle
from typing import Any

from stepscope.sdk.base import frameworks

_LATEST_ENTRIES = 300


def flight_record() -> dict[str, Any]:
    """The records of Gloo and NCCL as one, or nothing if the job has no process group."""
    cluster = frameworks.torch_cluster()
    if cluster is None:
        return {}
    native = frameworks.loaded("torch")._C._distributed_c10d
    entries: list[dict[str, Any]] = []
    for name in ("_dump_fr_trace", "_dump_nccl_trace"):
        if hasattr(native, name):
            # To name its frames, PyTorch would import its compiler, which takes seconds.
            with frameworks.outside_cuda_graphs():
                record = getattr(native, name)(includeCollectives=True, includeStackTraces=False)
            entries += pickle.loads(record).get("entries", [])
    entries.sort(key=lambda entry: entry["time_created_ns"])
    # Gloo's own record does not list a group's members.
    world = cluster.distributed_c10d._world
    groups = {
        name: {
            "desc": getattr(group, "group_desc", ""),
            "ranks": str(list(world.pg_group_ranks[group])),
        }
        for group, name in list(world.pg_names.items())
        if group in world.pg_group_ranks
    }
    unfinished = (i for i, entry in enumerate(entries) if not entry.get("retired"))
    first = next(unfinished, len(entries))
    return {"pg_config": groups, "entries": entries[max(0, first - _LATEST_ENTRIES) :]}
