"""Reads what earlier attempts left in a run's folder, and preserves it for a restart."""

import enum
import time
from pathlib import Path

from stepscope.sdk.base import SdkError
from stepscope.sdk.base.storage import FORMAT, Document, Store
from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.config.masking import mask_command
from stepscope.sdk.job.experiment import experiment_digest
from stepscope.sdk.job.status import Status

LOST_AFTER_SECONDS = 30
_MOST_PROCESSES_READ = 16
# After SIGTERM, a process may go on saving itself for this long while its replacement starts.
_SHUTDOWN_SECONDS = 60


class NewerFormatError(ValueError, SdkError):
    pass


class Liveness(enum.IntEnum):
    """A job has the highest value that any of its processes has."""

    FINISHED = 0
    INTERRUPTED = 1
    UNSURE = 2  # Its last heartbeat is recent, but came before this process started.
    ALIVE = 3


def attempt_of(document: Document, fallback: int = 0) -> int:
    return attempt if isinstance(attempt := document.get("attempt"), int) else fallback


def seconds(document: Document, key: str, fallback: float = 0) -> float:
    return value if isinstance(value := document.get(key), int | float) else fallback


def has_died(process: Document, status: Status) -> bool:
    """This can be known only for a process on this machine."""
    if status.machine is None or process.get("machine") != status.machine:
        return False
    try:
        stat = Path(f"/proc/{process.get('pid')}/stat").read_text()
    except OSError:
        return True
    return stat.rpartition(") ")[2].startswith("Z")  # A zombie.


def liveness_of(process: Document, status: Status) -> Liveness:
    if process.get("phase") in ("completed", "ended"):
        return Liveness.FINISHED
    heartbeat = seconds(process, "heartbeat")
    is_silent = time.time() - heartbeat > seconds(process, "lost_after", LOST_AFTER_SECONDS)
    if process.get("phase") != "active" or is_silent or has_died(process, status):
        return Liveness.INTERRUPTED
    is_leaving = process.get("terminated") and time.time() < status.started + _SHUTDOWN_SECONDS
    return Liveness.ALIVE if heartbeat > status.started and not is_leaving else Liveness.UNSURE


def read_run(root: Store, name: str) -> Document:
    """Returns run.json, and raises if this release must not write to the run."""
    run = root.get_json(f"{name}/run.json")
    if isinstance(run.get("format"), int) and run["format"] > FORMAT:
        raise NewerFormatError(
            f"run {name} is in run format {run['format']}, and this release writes "
            f"format {FORMAT}; upgrade stepscope or give another name"
        )
    return run


class EarlierRun:
    """A stored run as its last attempt left it, compared with the job that `status` describes."""

    def __init__(self, root: Store, name: str, status: Status) -> None:
        self.name = name
        self._store = root.subfolder(name)
        self._status = status
        ranks = self._store.json_numbers("processes")
        chosen = {*ranks[:_MOST_PROCESSES_READ], *{status.rank}.intersection(ranks)}
        read = [self._store.get_json(f"processes/{rank}.json") for rank in chosen]
        self.attempt = max((attempt_of(process, 1) for process in read), default=0)
        self._processes = last = [p for p in read if p and attempt_of(p, 1) == self.attempt]
        self.liveness = max((liveness_of(p, status) for p in last), default=Liveness.FINISHED)
        self.has_steps = any(p.get("step") is not None for p in last)
        # For each rank that added settings before its first step, a digest of them.
        self.updates = {p.get("index", 0): p["updates"] for p in last if p.get("updates")}

    def is_same_experiment(self) -> bool:
        status, processes = self._status, self._processes
        if not processes or any("experiment" in process for process in processes):
            stored = [(p.get("experiment"), p.get("script"), p.get("hidden")) for p in processes]
            return (status.experiment, status.script, status.hidden) in stored
        # The first release stored no digests, and masked fewer secrets than this job has masked.
        run = self._store.get_json("run.json")
        command = mask_command(run.get("source", {}).get("command", []))
        return experiment_digest(encode_config(run.get("config", {})), command) == status.experiment

    def is_restarted_by_launcher(self) -> bool:
        return any(self._status.launch.is_restart_of(p.get("launch", {})) for p in self._processes)


def keep_earlier_attempt(run: Store, rank: int, attempt: int) -> None:
    """Copies the files that this process is about to replace to attempts/."""
    process = run.get_json(f"processes/{rank}.json")
    if process and attempt_of(process, 1) < attempt:
        run.put_json(f"attempts/{attempt_of(process, 1)}/{rank}.json", process)
    if rank == 0 and (main := run.get_json("run.json")):
        earlier = attempt_of(main, attempt_of(process, 1))
        if earlier < attempt:
            run.put_json(f"attempts/{earlier}/run.json", main | {"attempt": earlier})
