"""What JAX and PyTorch have set up so far. Nothing here imports or starts either of them."""

import sys
from typing import Any


def loaded(module: str) -> Any:
    """None until its import has finished."""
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
