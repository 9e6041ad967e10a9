"""The thread that joins a run, writes the heartbeat and metrics, and polls for requests."""

import contextlib
import threading
import time
from collections.abc import Callable

from stepscope.sdk.base import start_thread
from stepscope.sdk.base.pace import Pace
from stepscope.sdk.base.problems import describe, logger
from stepscope.sdk.base.storage import Document, Store
from stepscope.sdk.job.identity import Placement
from stepscope.sdk.job.launch import find_launch
from stepscope.sdk.job.status import Status
from stepscope.sdk.metrics.log import MetricLog
from stepscope.sdk.runs import attempts
from stepscope.sdk.runs.choice import Choice, Chooser
from stepscope.sdk.runs.restart import RunSpec, UndecidedError

_TICK, _SLOWEST_TICK, _RETRY_SECONDS = 0.25, 1.0, 2
_LARGEST_SMALL_JOB = 16
# For this long, the first process stores its steps at every tick. In so short an attempt, the
# second that a kill can lose would show in its goodput.
_PROMPT_SECONDS = 300


def _intervals(upload_interval: float | None, world_size: int) -> tuple[float, float, float]:
    """The seconds between writes, between polls, and of silence before a process is lost."""
    if upload_interval is not None:
        lost_after = 3 * upload_interval + attempts.LOST_AFTER_SECONDS
        return upload_interval, min(upload_interval, 5), lost_after
    # A large job should not keep a shared disk busy.
    return 1.25, 0.25 if world_size <= _LARGEST_SMALL_JOB else 2, attempts.LOST_AFTER_SECONDS


class Writer:
    def __init__(
        self,
        root: Store,
        spec: RunSpec,
        status: Status,
        log: MetricLog,
        upload_interval: float | None,  # None on a disk.
        poll: Callable[[Store], None],
    ) -> None:
        self._root = root
        self._on_disk = upload_interval is None
        self._prompt_until = time.monotonic() + _PROMPT_SECONDS
        intervals = _intervals(upload_interval, status.placement.world_size or 1)
        self._write_interval, self._poll_interval, self._lost_after = intervals
        self._chooser = Chooser(root, spec, status, self._lost_after)
        self._choice: Choice | None = None
        # The name that the job gave, until the job has been warned that its run has another.
        self._asked_name = spec.stem if spec.named else None
        self._status = status
        self._log = log
        self._poll = poll
        self._chosen_as: Placement | None = None  # The placement for which `_choice` was made.
        self._stored_run: Document | None = None  # What run.json holds.
        self._stored_failures: dict[str, bytes | None] = {}
        self._wake = threading.Event()
        self._pace = Pace(_TICK, _SLOWEST_TICK)
        self._closed = False
        self._asked = self._answered = 0  # The last ticket that was issued, and that was stored.
        self._progress = threading.Condition()
        self.tried = threading.Event()  # Set after the first try at writing.
        self.named = threading.Event()  # Set once the run is chosen, or storage has failed.
        self.failure: Exception | None = None
        self.last_success = 0.0
        start_thread("writer", self._loop)

    @property
    def _store(self) -> Store:
        return self._root.subfolder(self._status.name)

    def flush(self) -> int:
        """Asks for everything so far to be stored, and returns a ticket for `has_stored`."""
        self._asked = ticket = self._asked + 1
        self._wake.set()
        return ticket

    def has_stored(self, ticket: int, timeout: float) -> bool:
        with self._progress:
            return self._progress.wait_for(lambda: self._answered >= ticket, timeout)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._root.close()

    def save_unstored(self, store: Store) -> None:
        self._stored_run, self._stored_failures = None, {}
        self._write(store, self._status.placement)

    def _loop(self) -> None:
        next_write = next_poll = 0.0
        status, tried = self._status, 0
        while not self._closed:
            now = time.monotonic()
            ticket = self._asked
            status.note_progress()
            try:
                self._log.encode()
                if now >= next_write or ticket > max(tried, self._answered):
                    next_write = now + self._write_interval - _TICK
                    if self._on_disk and self._pace.is_slow:
                        next_write += 5  # A heartbeat costs more than metrics do, and can wait.
                    with contextlib.suppress(UndecidedError):
                        placement = self._join()
                        self._write(self._store, placement)
                        self.named.set()
                        self._warn_if_renamed(placement)
                        with self._progress:
                            self._answered = ticket
                            self._progress.notify_all()
                    self.failure, self.last_success = None, time.monotonic()
                elif self._has_joined() and self._stores_every_tick(now):
                    self._log.store(self._store, status.rank)
            except Exception as error:
                self.failure = error
                self.named.set()
                what = "cannot be stored, and is retried while it runs"
                self._note("storage-failed", what, error)
                next_write = min(next_write, now + _RETRY_SECONDS)
                tried = ticket
            self.tried.set()
            if now >= next_poll and self._has_joined() and status.phase == "active":
                next_poll = now + self._poll_interval - _TICK
                try:
                    self._poll(self._store)
                except Exception as error:
                    self._note("requests-unreadable", "cannot look for requests", error)
            seconds = self._pace.seconds
            self._pace.wait(self._wake)
            if self._pace.seconds != seconds and self._on_disk:
                next_write = 0  # Whoever makes a request must know how soon it is seen.

    def _stores_every_tick(self, now: float) -> bool:
        is_prompt = now < self._prompt_until and self._status.rank == 0
        return self._on_disk and (is_prompt or self._pace.is_slow)

    def _has_joined(self) -> bool:
        return self.failure is None and self._status.joined_as == self._status.placement

    def _note(self, code: str, what: str, error: Exception) -> None:
        if not self._closed:
            self._status.problems.note(code, f"{what}: {describe(error)}")

    def _join(self) -> Placement:
        """Chooses a run for the current placement, unless it has one. May raise UndecidedError."""
        status = self._status
        placement = status.placement
        if status.joined_as == placement:
            return placement
        if self._choice is None or (self._chosen_as != placement and placement.world_size != 1):
            if status.joined_as is not None and placement.rank != 0:
                self._leave_rank_0()
            status.launch = find_launch(placement.world_size)
            choice = self._chooser.choose(placement, self._choice)
            if self._choice not in (None, choice):
                self._leave_run()
            self._choice, self._chosen_as = choice, placement
        choice = self._choice
        status.name = choice.run
        attempts.keep_earlier_attempt(self._store, placement.rank, choice.attempt)
        run = attempts.read_run(self._root, choice.run)
        status.created = attempts.seconds(run, "created", status.created)
        status.group = status.group or run.get("group")
        if not status.config and isinstance(run.get("config"), dict):
            status.config = run["config"]
        status.attempt = choice.attempt
        status.joined_as, self._stored_run = placement, None
        return placement

    def _warn_if_renamed(self, placement: Placement) -> None:
        """A process with an assumed rank may still change runs, so it waits for its first step."""
        status = self._status
        may_move = placement.assumed and status.step is None and status.phase == "active"
        if placement.rank == 0 and not may_move and self._asked_name not in (None, status.name):
            message = "stepscope: run %s is another job's, so this one is %s"
            logger.warning(message, self._asked_name, status.name)
            self._asked_name = None

    def _leave_rank_0(self) -> None:
        """Removes what this process wrote as rank 0 before it knew its real rank."""
        self._log.unstore(self._store, 0)
        self._store.remove("processes/0.json")
        self._status.joined_as = None

    def _leave_run(self) -> None:
        """Removes the run that it took before it knew its peers, unless that would lose data."""
        is_new = self._choice is not None and self._choice.attempt == 1
        if not is_new or self._store.names("captures"):
            return
        if self._status.joined_as is not None:
            self._leave_rank_0()
        if not self._store.names("metrics"):
            self._store.remove("run.json")

    def _write_failures(self, store: Store) -> None:
        files = self._status.failure_files
        for name, content in files.copy().items():
            if content is not self._stored_failures.get(name):
                path = f"failures/{self._status.attempt or 1}/{name}"
                store.remove(path) if content is None else store.put(path, content)
                self._stored_failures[name] = content

    def _write(self, store: Store, placement: Placement) -> None:
        status = self._status
        # The status is read first, so that a final phase is never stored before the last metrics.
        process = status.process_document() | {
            "index": placement.rank,
            "rank_assumed": placement.assumed,
            "lost_after": self._lost_after,
            "poll_interval": max(self._poll_interval, self._pace.seconds),
        }
        if placement.rank == 0 and (run := status.run_document()) != self._stored_run:
            store.put_json("run.json", run)
            self._stored_run = run
        failure = None
        try:
            self._log.store(store, placement.rank)
            self._write_failures(store)
        except OSError as error:
            failure = error  # The heartbeat may still get through, and report the problem.
        process["problems"] = status.problems.entries()
        store.put_json(f"processes/{placement.rank}.json", process)
        if failure is not None:
            raise failure
