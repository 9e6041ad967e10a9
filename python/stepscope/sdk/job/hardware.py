"""Describes the job's devices and their peak FLOP/s."""

import csv
import functools
import re
from importlib import resources
from typing import Any

from stepscope.sdk.base import frameworks

# A GPU with at most this share of its model's cores is a partition. The C++ program agrees.
_LARGEST_PARTITION = 0.6


def peak_flops(device_kind: str, cores: int | None = None) -> float | None:
    """The peak for dense 16-bit products, from the table that the C++ program also uses."""
    words = set(re.split(r"[^A-Z0-9]+", device_kind.upper()))
    model = next((row for row in _models() if _is_named(row, words)), None)
    if model is None or not model["16-bit"]:
        return None
    peak = float(model["16-bit"]) * 1e12
    share = cores / int(model["cores"]) if cores and model["cores"] else None
    if "MIG" in words or (share and share <= _LARGEST_PARTITION):
        return peak * share if share else None
    return peak


@functools.cache
def _models() -> list[dict[str, str]]:
    table = resources.files("stepscope").joinpath("peaks.csv")
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def _is_named(model: dict[str, str], words: set[str]) -> bool:
    return any(words >= set(name.split()) for name in model["names"].upper().split("|"))


def cores() -> int | None:
    """The core count of one of the job's GPUs, which tells a partition from a whole GPU."""
    if jax := frameworks.started_jax():
        return getattr(jax.local_devices()[0], "core_count", None)
    if (cuda := frameworks.started_cuda()) and (used := cuda_devices_in_use(cuda)):
        return getattr(cuda.get_device_properties(used[0]), "multi_processor_count", None)
    return None


def devices(world_size: int | None) -> dict[str, Any] | None:
    """None until the job has started a framework's devices."""
    if jax := frameworks.started_jax():
        everywhere = jax.devices()
        return {
            "platform": everywhere[0].platform,
            "device_kind": everywhere[0].device_kind,
            "devices": len(everywhere),
            "local_devices": len(jax.local_devices()),
            "slices": len({getattr(device, "slice_index", 0) for device in everywhere}),
        }
    if (cuda := frameworks.started_cuda()) and (used := cuda_devices_in_use(cuda)):
        return {
            "platform": "gpu",
            "device_kind": cuda.get_device_name(used[0]),
            "devices": len(used) * world_size if world_size else None,
            "local_devices": len(used),
        }
    return None


def cuda_devices_in_use(cuda: Any) -> list[int]:
    return [index for index in range(cuda.device_count()) if cuda.memory_reserved(index) > 0]
