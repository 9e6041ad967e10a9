"""Finds the stored run that a job is restarting. docs/runs.md states the rules for users."""

import time
from dataclasses import dataclass

from stepscope.sdk.base.storage import Document, Store
from stepscope.sdk.job.status import Status
from stepscope.sdk.runs.attempts import EarlierRun, Liveness

# A job that takes no step is given this long to add to its configuration.
_LONGEST_SETUP_SECONDS = 600


@dataclass(frozen=True)
class RunSpec:
    """What the job asked for. If it gave no name, `stem` is the name of its script."""

    stem: str
    named: bool
    resume: bool | None


class UndecidedError(Exception):
    """The run cannot be chosen yet, and the caller should try again."""


class RestartFinder:
    def __init__(self, root: Store, spec: RunSpec, status: Status, grace: float) -> None:
        self._root = root
        self._spec = spec
        self._status = status
        self._grace = grace
        self._needs_settings = False
        self._setup_ended: float | None = None

    def may_resume(self) -> bool:
        if self._spec.resume is not None:
            return self._spec.resume
        return self._spec.named or any(self._status.launch.restarts)

    def check_settings_are_known(self) -> None:
        """Raises while the answer depends on settings that the job may still add."""
        status = self._status
        is_overdue = time.time() - status.started > _LONGEST_SETUP_SECONDS
        if self._needs_settings and status.step is None and not (status.needs_run or is_overdue):
            raise UndecidedError

    def find(self, names: list[str], starting: dict[str, Document]) -> EarlierRun | None:
        """`names` has the newest run first. `starting` has those taken but not yet written to."""
        if not self.may_resume():
            return None
        run = self._by_launcher([name for name in names if name not in starting])
        if run is None and (self._spec.named or self._spec.resume):
            run = self._by_settings(names, starting)
        if run is not None and run.liveness == Liveness.UNSURE:
            raise UndecidedError
        return run

    def _by_launcher(self, names: list[str]) -> EarlierRun | None:
        """A launcher's job may hold several experiments in turn, so equal settings come first."""
        unfinished = None
        for name in names if any(self._status.launch.restarts) else ():
            run = EarlierRun(self._root, name, self._status)
            if run.liveness == Liveness.ALIVE or not run.is_restarted_by_launcher():
                continue
            run.liveness = min(run.liveness, Liveness.INTERRUPTED)  # The launcher has ended it.
            if run.is_same_experiment():
                return run
            if unfinished is None and run.liveness != Liveness.FINISHED:
                unfinished = run
        return unfinished

    def _by_settings(self, names: list[str], starting: dict[str, Document]) -> EarlierRun | None:
        status, forced = self._status, self._spec.resume
        # Of the runs that began like this job, only the newest with each set of additions counts.
        newest: dict[frozenset[tuple[int, str]], EarlierRun] = {}
        for name in names:
            if name in starting:
                if starting[name].get("experiment") == status.experiment:
                    return self._by_added_settings(list(newest.values()))
            elif (run := EarlierRun(self._root, name, status)).is_same_experiment():
                if forced:
                    return None if run.liveness == Liveness.ALIVE else run
                newest.setdefault(frozenset(run.updates.items()), run)
        if forced and names and names[0] not in starting:
            run = EarlierRun(self._root, names[0], status)
            return run if run.attempt > 0 and run.liveness != Liveness.ALIVE else None
        return self._by_added_settings(list(newest.values()))

    def _by_added_settings(self, runs: list[EarlierRun]) -> EarlierRun | None:
        stopped = [run for run in runs if run.liveness in (Liveness.INTERRUPTED, Liveness.UNSURE)]
        if not stopped or not any(run.has_steps or run.updates for run in runs):
            return stopped[0] if stopped else None
        self._needs_settings = True
        self.check_settings_are_known()
        run = next(filter(self._has_added_the_same, runs), None)
        return run if run in stopped else None

    def _has_added_the_same(self, run: EarlierRun) -> bool:
        status = self._status
        if not run.updates:
            # A run without steps may have failed before it added any, and has no points to lose.
            return status.updates is None or not run.has_steps
        if status.updates is not None or status.rank in run.updates:
            return status.updates == run.updates.get(status.rank)
        # Often only one process adds settings. The others give it time to choose, and follow it.
        self._setup_ended = self._setup_ended or time.monotonic()
        if status.placement.world_size != 1 and time.monotonic() - self._setup_ended < self._grace:
            raise UndecidedError
        return False
