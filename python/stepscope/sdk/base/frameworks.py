"""Access to what the job has set up of JAX and PyTorch. Nothing here imports or starts either."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

_CU_STREAM_CAPTURE_MODE_RELAXED = 2
_cuda_driver: Any = None
# Held while the SDK copies from a device. A copy crashes if XLA unloads CUPTI at the same time.
READING_DEVICE = threading.Lock()


def loaded(module: str) -> Any:
    """The module, or None until the job has finished importing it."""
    found = sys.modules.get(module)
    return None if getattr(getattr(found, "__spec__", None), "_initializing", False) else found


def started_jax() -> Any:
    """JAX, once the job has started its backend. Starting it would break `jax.distributed`."""
    return loaded("jax") if getattr(loaded("jax._src.xla_bridge"), "_backends", None) else None


def jax_cluster() -> Any:
    state = getattr(loaded("jax._src.distributed"), "global_state", None)
    return state if getattr(state, "client", None) is not None else None


def started_cuda() -> Any:
    torch = loaded("torch")
    return torch.cuda if torch is not None and torch.cuda.is_initialized() else None


def torch_cluster() -> Any:
    cluster = loaded("torch.distributed") if loaded("torch") else None
    return cluster if cluster and cluster.is_available() and cluster.is_initialized() else None


def wait_for_jax() -> None:
    for array in jax.live_arrays() if (jax := started_jax()) else ():
        # The array may have been donated. If its computation failed, the job will see that itself.
        with contextlib.suppress(Exception):
            array.block_until_ready()


def wait_for_cuda() -> None:
    if cuda := started_cuda():
        cuda.synchronize()


def cuda_driver() -> Any:
    """The CUDA driver library, or None until the job has loaded it."""
    global _cuda_driver
    if _cuda_driver is None:
        with contextlib.suppress(OSError):
            _cuda_driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD | os.RTLD_LAZY)
    return _cuda_driver


@contextlib.contextmanager
def outside_cuda_graphs() -> Iterator[None]:
    """Lets this thread query CUDA events without breaking a CUDA graph that the job records."""
    driver, mode = cuda_driver(), ctypes.c_int(_CU_STREAM_CAPTURE_MODE_RELAXED)
    if driver is None:
        yield
        return
    driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
