"""JAX's profiler, PyTorch's profiler and Nsight Systems, behind one interface."""

import os
from collections.abc import Callable

from stepscope.sdk.base import SdkError, frameworks
from stepscope.sdk.profilers.jax_session import JaxSession
from stepscope.sdk.profilers.nsight_session import NsightSession
from stepscope.sdk.profilers.pathways_session import PathwaysSession, uses_pathways
from stepscope.sdk.profilers.session import BusyError, Destination, Session, Tracing
from stepscope.sdk.profilers.torch_session import TorchSession


def _detect_profiler() -> str:
    if os.environ.get("NSYS_PROFILING_SESSION_ID"):
        return "nsight"  # nsys has taken CUPTI, so another profiler would record nothing.
    if frameworks.loaded("torch") and not frameworks.started_jax():
        return "torch"
    if frameworks.loaded("jax"):
        return "jax"
    raise SdkError("the job has imported neither JAX nor PyTorch")


def new_session(
    tracing: Tracing,
    in_background: bool,
    can_pause_job: bool,
    destination: Callable[[], Destination],
) -> Session:
    """A job can be paused if its loop calls the SDK, which then need not return at once."""
    profiler = _detect_profiler() if tracing.profiler == "auto" else tracing.profiler
    if profiler == "nsight":
        return NsightSession(tracing)
    if profiler == "torch":
        return TorchSession(tracing, all_threads=in_background)
    if in_background and not frameworks.started_jax():
        raise BusyError("the job has not started JAX yet")
    if uses_pathways():
        return PathwaysSession(tracing, destination)
    if in_background and not can_pause_job and frameworks.started_jax().default_backend() == "gpu":
        raise SdkError(
            "stopping JAX's profiler can crash a GPU job that is launching work, and this one has "
            "no step at which to hold it; mark steps with run.step, or use run.profile"
        )
    return JaxSession(tracing)
