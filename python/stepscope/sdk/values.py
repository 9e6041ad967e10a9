"""What may be logged: numbers, and arrays of any framework, which are read later."""

import math
from collections.abc import Mapping
from typing import Any

from stepscope.sdk import frameworks

_MOST_ELEMENTS = 256


class _OnGpu:
    """Gives a PyTorch tensor the two methods by which a JAX array says that it is computed.

    Its copy to the host is queued now. A later one would wait for all the steps queued by then.
    """

    def __init__(self, tensor: Any) -> None:
        import torch

        small = tensor.numel() <= _MOST_ELEMENTS
        self.tensor = tensor.to("cpu", non_blocking=True) if small else tensor
        self._computed = torch.cuda.Event(blocking=True)
        self._computed.record(torch.cuda.current_stream(tensor.device))

    def is_ready(self) -> bool:
        with frameworks.outside_cuda_graphs():
            return bool(self._computed.query())

    def block_until_ready(self) -> None:
        with frameworks.outside_cuda_graphs():
            self._computed.synchronize()


def hold(value: Any) -> Any:
    """A form of it that the job cannot change afterwards. It does not wait for a device."""
    if hasattr(value, "is_ready"):
        return value
    if hasattr(value, "detach"):
        if value.is_cuda:
            return _OnGpu(value.detach())
        return value.detach().clone() if value.numel() <= _MOST_ELEMENTS else value.detach()
    if isinstance(value, list | tuple):
        return [hold(item) for item in value]
    return value.copy() if type(value).__name__ == "ndarray" else value


class Holder:
    """Learns which metrics are JAX arrays that the job donates to its next step. It copies them."""

    def __init__(self) -> None:
        self._last: dict[str, Any] = {}
        self._donated: set[str] = set()

    def hold(self, name: str, value: Any) -> Any:
        if not hasattr(value, "is_deleted") or value.size > _MOST_ELEMENTS:
            return hold(value)
        last = self._last.get(name)
        if last is not None and last.is_deleted():
            self._donated.add(name)
        self._last[name] = value
        if name not in self._donated:
            return value
        # Copying an array that spans hosts would need all of them to do it.
        return value.addressable_data(0).copy() if value.is_fully_replicated else value


def is_ready(value: Any) -> bool:
    try:
        return bool(value.is_ready())
    except Exception:  # Reading it will say why.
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
    """Waits for the device. Raises if it holds anything else."""
    if type(value) is _OnGpu:
        value.block_until_ready()
        value = value.tensor
    if isinstance(value, str | bytes):
        raise TypeError("it is text, and a metric is a number")
    shape = getattr(value, "shape", ())
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ValueError(f"it has over {_MOST_ELEMENTS} elements; log their mean")
    if shape:
        value = value.tolist()
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [float(value)]


def total(value: Any) -> float:
    return value if type(value) in (int, float) else sum(numbers(value))


def read_into(values: dict[str, float], name: str, value: Any) -> None:
    """Several numbers are kept one by one beside their mean, which would hide one slow device."""
    if getattr(value, "shape", None) == () and hasattr(value, "is_ready"):
        values[name] = float(value)
        return
    found = numbers(value)
    if found:
        values[name] = sum(found) / len(found)
    if len(found) > 1:
        values.update((f"{name}/{index}", number) for index, number in enumerate(found))
