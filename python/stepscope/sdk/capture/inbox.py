"""Reads on-demand capture requests, which are files in the run's requests/ folder."""

import dataclasses
import time

from stepscope.sdk.base.checks import check_optional, positive_number, whole_number
from stepscope.sdk.base.storage import FORMAT, Document, Store
from stepscope.sdk.capture.manager import CaptureManager
from stepscope.sdk.capture.options import chosen_processes
from stepscope.sdk.capture.window import Request, Source
from stepscope.sdk.job.identity import folder_name
from stepscope.sdk.job.status import Status
from stepscope.sdk.profilers.session import Tracing

_NEVER = 1e18


def _parse(name: str, file: Document, tracing: Tracing) -> Request:
    whole_number("format", file.get("format", FORMAT), 1, FORMAT)
    check_optional("kind", file.get("kind"), str)
    processes = chosen_processes(file.get("processes"))
    tracing = dataclasses.replace(tracing, **file.get("options", {}))
    request = Request(name, Source.ON_DEMAND, processes, tracing, kind=file.get("kind"))
    if "seconds" in file:
        seconds = positive_number("seconds", file["seconds"])
        at = positive_number("start_time", file["start_time"]) if "start_time" in file else None
        return dataclasses.replace(request, seconds=seconds, start_time=at)
    steps = whole_number("steps", file.get("steps"), 1)
    first = whole_number("first_step", file["first_step"], 0) if "first_step" in file else None
    return dataclasses.replace(request, steps=steps, start_step=first)


class Inbox:
    def __init__(self, status: Status, manager: CaptureManager, tracing: Tracing) -> None:
        self._status = status
        self._manager = manager
        self._tracing = tracing
        self._seen: set[str] = set()
        self._expiries: dict[str, float] = {}

    def poll(self, store: Store) -> list[Request]:
        """Returns the new requests for this process."""
        names = {n.removesuffix(".json") for n in store.names("requests") if n.endswith(".json")}
        self._expiries = {name: at for name, at in self._expiries.items() if name in names}
        new = [name for name in sorted(names - self._seen) if name == folder_name(name, "")]
        return [request for name in new if (request := self._read(store, name))]

    def is_wanted(self, request: Request) -> bool:
        """False once the request has expired or its file has been removed."""
        return self._expiries.get(request.name, 0) > time.time()

    def _read(self, store: Store, name: str) -> Request | None:
        if not (file := store.get_json(f"requests/{name}.json")):  # It may be half written.
            return None
        answered = store.get(f"captures/{name}/{self._status.rank}.json")
        self._seen.add(name)
        if answered:
            return None
        try:
            request = _parse(name, file, self._tracing)
            self._expiries[name] = positive_number("expires", file.get("expires", _NEVER))
        except (TypeError, ValueError) as error:
            request = Request(name, Source.ON_DEMAND, "all", self._tracing)
            self._manager.decline(request, "refused", f"requests/{name}.json is wrong: {error}")
            return None
        if not self.is_wanted(request) or not self._manager.includes_me(request.processes):
            return None
        self._manager.unique_name(name)  # This keeps the job's own captures from taking the name.
        return request
