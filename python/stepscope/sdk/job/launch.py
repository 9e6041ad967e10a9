"""Identifies one launch of a job from the launcher's variables, so that its processes can meet."""

import re
import socket
from dataclasses import dataclass
from typing import Any

from stepscope.sdk.base import frameworks
from stepscope.sdk.job.experiment import digest
from stepscope.sdk.job.identity import env, env_number

_JOB_IDS = ("SLURM_JOB_ID", "TORCHELASTIC_RUN_ID", "JOBSET_NAME", "AXLEARN_JOB_NAME")
_RESTART_COUNTS = ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT")
_LOCAL_ADDRESS = re.compile(r"localhost|127\..*|0\.0\.0\.0|\[?::1?\]?|")


@dataclass(frozen=True)
class Launch:
    """All processes of one launch agree on this, but a later launch may have the same values."""

    job: str  # A digest of the launcher's job ids.
    restarts: list[int]
    slurm_step: str | None
    world_size: int | None
    address: str  # The coordinator's address. On the coordinator's own host it may be localhost.
    port: str
    host: str

    def matches(self, other: dict[str, Any]) -> bool:
        """Whether another process's stored launch can be the same launch as this one."""
        keys = ("job", "restarts", "slurm_step", "world_size", "port")
        if any(getattr(self, key) != other.get(key) for key in keys):
            return False
        theirs = str(other.get("address"))
        local = [_LOCAL_ADDRESS.fullmatch(address) for address in (self.address, theirs)]
        if all(local):
            return not self.port or self.host == other.get("host")
        return any(local) or self.address == theirs

    def is_restart_of(self, other: dict[str, Any]) -> bool:
        return self.job == other.get("job") and self.restarts > other.get("restarts", self.restarts)


def find_launch(world_size: int | None) -> Launch:
    ids = [env(name) for name in _JOB_IDS]
    # torchrun's id is often "none". On a single node, its log folder identifies the job instead.
    if (errors := env("TORCHELASTIC_ERROR_FILE")) and env_number("GROUP_WORLD_SIZE") == 1:
        ids.append(errors.partition("/attempt_")[0])
    address, port = env("MASTER_ADDR") or "", env("MASTER_PORT") or ""
    if coordinator := getattr(frameworks.jax_cluster(), "coordinator_address", None):
        address, _, port = coordinator.rpartition(":")
    restarts = [env_number(name) or 0 for name in _RESTART_COUNTS]
    host = socket.gethostname()
    return Launch(digest(ids), restarts, env("SLURM_STEP_ID"), world_size, address, port, host)
