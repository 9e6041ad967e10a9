"""Takes snapshots of logged numbers and arrays without waiting, and reads them later."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from stepscope.sdk.base import frameworks

MOST_ELEMENTS = 256
# After this many of a metric's arrays in a row were not donated, the rest are no longer copied.
_UNDONATED_ENOUGH = 16


class CudaEvent:
    """Marks a point in a CUDA stream. Its two methods mirror those of a JAX array."""

    def __init__(self, stream: Any) -> None:
        self._event = frameworks.loaded("torch").cuda.Event(blocking=True)
        self._event.record(stream)

    def is_ready(self) -> bool:
        with frameworks.outside_cuda_graphs():
            return bool(self._event.query())

    def block_until_ready(self) -> None:
        with frameworks.outside_cuda_graphs():
            self._event.synchronize()


class _CudaTensor(CudaEvent):
    """Queues a tensor's copy to the host now. A later copy would wait for later steps too."""

    def __init__(self, tensor: Any) -> None:
        small = tensor.numel() <= MOST_ELEMENTS
        self.tensor = tensor.to("cpu", non_blocking=True) if small else tensor
        super().__init__(frameworks.loaded("torch").cuda.current_stream(tensor.device))


def _copy_on_device(array: Any) -> Any:
    """Copies a JAX array that the job may donate. This compiles and executes no program."""
    # An array that is sharded across hosts is not copied, since all hosts would have to take part.
    with contextlib.suppress(Exception):  # The error is reported when the array is read.
        is_local = array.is_fully_replicated or array.is_fully_addressable
        if is_local and array.size <= MOST_ELEMENTS:
            part = array.addressable_data(0) if array.is_fully_replicated else array
            return frameworks.loaded("jax").device_put(part, may_alias=False)
    return array


def snapshot(value: Any) -> Any:
    """Returns the value in a form that the job cannot change. It never waits for a device."""
    if hasattr(value, "is_ready"):
        return _copy_on_device(value)
    if hasattr(value, "detach"):
        if value.is_cuda:
            return _CudaTensor(value.detach())
        return value.detach().clone() if value.numel() <= MOST_ELEMENTS else value.detach()
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    return value.copy() if type(value).__name__ == "ndarray" else value


class Snapshotter:
    """Copies a metric's JAX arrays until it is clear that the job does not donate them."""

    def __init__(self) -> None:
        # For each metric: its last array, and how many of its arrays were not donated.
        self._seen: dict[str, tuple[Any, float]] = {}

    def snapshot(self, name: str, value: Any) -> Any:
        if not hasattr(value, "is_deleted") or value.size > MOST_ELEMENTS:
            return snapshot(value)
        last, undonated = self._seen.get(name, (value, 0))
        if last is not value:
            undonated = -math.inf if last.is_deleted() else undonated + 1
        self._seen[name] = (value, undonated)
        return value if undonated >= _UNDONATED_ENOUGH else _copy_on_device(value)


def is_ready(value: Any) -> bool:
    try:
        return bool(value.is_ready())
    except Exception:  # The error is reported when the value is read.
        return True


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}/")
        elif value is not None:
            flat[f"{prefix}{name}"] = value
    return flat


def numbers(value: Any) -> list[float]:
    """Waits for the device and returns the elements. Raises if they are not numbers."""
    if type(value) is _CudaTensor:
        value.block_until_ready()
        value = value.tensor
    if isinstance(value, str | bytes):
        raise TypeError("it is text, and a metric is a number")
    shape = getattr(value, "shape", ())
    if math.prod(shape) > MOST_ELEMENTS:
        raise ValueError(f"it has over {MOST_ELEMENTS} elements; log their mean")
    if shape:
        value = value.tolist()
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [float(value)]


def total(value: Any) -> float:
    return value if type(value) in (int, float) else sum(numbers(value))


def read_into(values: dict[str, float], name: str, value: Any) -> None:
    """Stores an array's mean, and also each element, since a mean would hide one slow device."""
    if getattr(value, "shape", None) == () and hasattr(value, "is_ready"):
        values[name] = float(value)
        return
    found = numbers(value)
    if found:
        values[name] = sum(found) / len(found)
    if len(found) > 1:
        values.update((f"{name}/{index}", number) for index, number in enumerate(found))
