"""What a framework can say of its memory after it has run out, as a memory snapshot."""

import re
from typing import Any

from stepscope.sdk.base import frameworks
from stepscope.sdk.failures import stacks

_SIGNS = r"out of memory|RESOURCE_EXHAUSTED.*allocat|can't allocate memory|not enough memory"
_AMOUNT = r"(\d+(?:\.\d+)?) ?([KMGTP]?)(?:i?B|bytes)?"


def out_of_memory_error(error: BaseException | None) -> BaseException | None:
    """The error itself or one that led to it, if that is about memory."""
    for _ in range(8):
        if (
            error is None
            or isinstance(error, MemoryError)
            or re.search(_SIGNS, str(error)[:2000], re.I)
        ):
            return error
        error = error.__cause__
    return None


def _bytes_in(message: str, pattern: str) -> int | None:
    found = re.search(pattern.format(_AMOUNT), message)
    return round(float(found[1]) * 1024 ** " KMGTP".index(found[2] or " ")) if found else None


def _live_arrays(jax: Any) -> dict[str, Any]:
    """JAX records no stacks, so each of its first device's buffers is named by its shape."""
    device = jax.local_devices()[0]
    sizes = {
        shard.data.unsafe_buffer_pointer(): (shard.data.nbytes, f"{array.dtype}{list(array.shape)}")
        for array in jax.live_arrays()
        for shard in array.addressable_shards
        if shard.device == device
    }
    blocks = [
        {"address": number, "size": size, "label": label, "state": "active_allocated"}
        for number, (size, label) in enumerate(sizes.values())
    ]
    segment = {"device": 0, "total_size": sum(size for size, _ in sizes.values()), "blocks": blocks}
    return {"platform": device.platform, "segments": [segment], "device_traces": [[]]}


def snapshot(error: BaseException) -> dict[str, Any]:
    """The error's traceback keeps the step's tensors alive, so they are all in it."""
    message, device = str(error)[:2000], 0
    state: dict[str, Any] = {"platform": "cpu", "segments": [], "device_traces": [[]]}
    if (cuda := frameworks.started_cuda()) and re.search("CUDA|HIP", message):
        state, device = cuda.memory._snapshot(), cuda.current_device()
    elif (jax := frameworks.started_jax()) and re.search(
        "RESOURCE_EXHAUSTED|Out of memory", message
    ):
        state = _live_arrays(jax)
    histories = state["device_traces"] = list(state.get("device_traces", []))
    histories += [[] for _ in range(device + 1 - len(histories))]
    # A history that is being recorded has the failure already, with exact sizes.
    if not any(entry["action"] == "oom" for entry in histories[device][-1000:]):
        histories[device].append(
            {
                "action": "oom",
                "size": _bytes_in(message, r"[Aa]llocat(?:e|ing) {}"),
                "device_free": _bytes_in(message, r"{} (?:is )?free"),
                "frames": stacks.of_error(error),
            }
        )
    # A reader knows the file by its first keys.
    return {"device_traces": histories} | state
