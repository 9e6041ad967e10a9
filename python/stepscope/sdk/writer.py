"""The thread that writes a process's heartbeat and metrics, and looks for requests."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepscope.sdk.metric_log import MetricLog
from stepscope.sdk.problems import Problems, describe
from stepscope.sdk.status import Status
from stepscope.sdk.storage import FORMAT, Store, get_json, put_json

_TICK = 0.25


@dataclass(frozen=True)
class Intervals:
    """In seconds."""

    write: float
    poll: float
    lost_after: float


class NewerFormatError(ValueError):
    is_plain = True


class Writer:
    def __init__(
        self,
        store: Store,
        status: Status,
        log: MetricLog,
        intervals: Intervals,
        problems: Problems,
        poll: Callable[[Store], None],
    ) -> None:
        self._store = store
        self._status = status
        self._log = log
        self._intervals = intervals
        self._problems = problems
        self._poll = poll
        self._joined_as: int | None = None
        self._described: dict[str, Any] | None = None
        self._wake = threading.Event()
        self._closed = False
        self._asked = 0
        self._answered = 0
        self._progress = threading.Condition()
        self.tried = threading.Event()
        self.failure: Exception | None = None
        self.last_success = 0.0
        threading.Thread(target=self._run, name="stepscope-writer", daemon=True).start()

    def flush(self) -> int:
        """Asks for all that there is now to be stored. Returns a ticket for `has_stored`."""
        self._asked = ticket = self._asked + 1
        self._wake.set()
        return ticket

    def has_stored(self, ticket: int, timeout: float) -> bool:
        with self._progress:
            return self._progress.wait_for(lambda: self._answered >= ticket, timeout)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._store.close()

    def rescue(self, store: Store) -> None:
        """Writes what could not be stored to another place."""
        self._described = None
        self._write(store)

    def _run(self) -> None:
        next_write = next_poll = 0.0
        tried = 0
        while not self._closed:
            now = time.monotonic()
            ticket = self._asked
            self._status.note_progress()
            try:
                self._log.encode()
                if now >= next_write or ticket > max(tried, self._answered):
                    next_write = now + self._intervals.write - _TICK
                    self._join()
                    self._write(self._store)
                    self.failure, self.last_success = None, time.monotonic()
                    with self._progress:
                        self._answered = ticket
                        self._progress.notify_all()
            except Exception as error:
                self._fail(error)
                next_write = min(next_write, now + 2)
                tried = ticket
            self.tried.set()
            if now >= next_poll and self.failure is None and self._status.phase == "active":
                next_poll = now + self._intervals.poll - _TICK
                try:
                    self._poll(self._store)
                except Exception as error:
                    if not self._closed:
                        self._problems.note(
                            "requests-unreadable", f"cannot look for requests: {describe(error)}"
                        )
            self._wake.wait(_TICK)
            self._wake.clear()

    def _fail(self, error: Exception) -> None:
        self.failure = error
        if not self._closed:
            self._problems.note(
                "storage-failed",
                f"cannot be stored, and is retried while it runs: {describe(error)}",
            )

    def _join(self) -> None:
        """Learns from the folder whether this is a restart."""
        status = self._status
        rank = status.place.rank
        if self._joined_as == rank:
            return
        run = get_json(self._store, "run.json")
        if isinstance(run.get("format"), int) and run["format"] > FORMAT:
            raise NewerFormatError(
                f"run {status.name} is in run format {run['format']}, and this release writes "
                f"format {FORMAT}; upgrade stepscope or give another name"
            )
        if isinstance(run.get("created"), int | float):
            status.created = run["created"]
        status.group = status.group or run.get("group")
        if not status.config and isinstance(run.get("config"), dict):
            status.config = run["config"]
        before = get_json(self._store, f"processes/{rank}.json")
        attempt = before.get("attempt")
        attempt = attempt if isinstance(attempt, int) else 0
        status.attempt = max(attempt, 1) if self._is_a_peers(before) else attempt + 1
        self._joined_as = rank

    def _is_a_peers(self, process: dict[str, Any]) -> bool:
        """Peers that have not learnt their ranks yet all write as process 0."""
        status = self._status
        here = status.machine is not None and process.get("machine") == status.machine
        return bool(
            process.get("rank_assumed")
            and process.get("phase") == "active"
            and not process.get("kinds")
            and process.get("heartbeat", 0) > status.started - self._intervals.write - 1
            and (not here or Path(f"/proc/{process.get('pid')}").exists())
        )

    def _write(self, store: Store) -> None:
        status = self._status
        # Taken first, so that an ending is never stored before the metrics that led up to it.
        process: dict[str, Any] = status.process_document() | {
            "rank_assumed": status.place.assumed,
            "lost_after": self._intervals.lost_after,
            "poll_interval": self._intervals.poll,
        }
        if process["index"] == 0 and (run := status.run_document()) != self._described:
            put_json(store, "run.json", run)
            self._described = run
        failure = None
        try:
            self._log.store(store, process["index"])
        except OSError as error:
            failure = error  # The heartbeat may still get through, and show it.
        put_json(
            store,
            f"processes/{process['index']}.json",
            process | {"problems": self._problems.entries()},
        )
        if failure is not None:
            raise failure
