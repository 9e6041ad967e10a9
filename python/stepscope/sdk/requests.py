"""Reads the requests/ folder, through which anyone who may write there asks for a capture."""

import dataclasses
import time
from typing import Any

from stepscope.sdk.identity import folder_name
from stepscope.sdk.options import (
    Tracing,
    check_type,
    chosen_processes,
    positive_number,
    whole_number,
)
from stepscope.sdk.status import Status
from stepscope.sdk.storage import FORMAT, Store, get_json
from stepscope.sdk.windows import Window, Windows


def _window(name: str, request: dict[str, Any], tracing: Tracing) -> Window:
    whole_number("format", request.get("format", FORMAT), 1, FORMAT)
    check_type("kind", request.get("kind"), str)
    window = Window(
        name,
        "request",
        chosen_processes(request.get("processes")),
        dataclasses.replace(tracing, **request.get("options", {})),
        kind=request.get("kind"),
    )
    if "seconds" in request:
        window.seconds = positive_number("seconds", request["seconds"])
        if "start_time" in request:
            window.start_time = positive_number("start_time", request["start_time"])
    else:
        window.steps = whole_number("steps", request.get("steps"), 1)
        if "first_step" in request:
            window.start_step = whole_number("first_step", request["first_step"], 0)
    return window


class Inbox:
    def __init__(self, status: Status, windows: Windows, tracing: Tracing) -> None:
        self._status = status
        self._windows = windows
        self._tracing = tracing
        self._seen: set[str] = set()
        self._expiries: dict[str, float] = {}

    def poll(self, store: Store) -> list[Window]:
        """The new requests for this process."""
        names = {n.removesuffix(".json") for n in store.names("requests") if n.endswith(".json")}
        self._expiries = {name: at for name, at in self._expiries.items() if name in names}
        arrivals = []
        for name in sorted(names - self._seen):
            if name == folder_name(name, "") and (window := self._read(store, name)):
                arrivals.append(window)
        return arrivals

    def stands(self, window: Window) -> bool:
        """False once it has expired or its file has been removed."""
        return self._expiries.get(window.name, 0) > time.time()

    def _read(self, store: Store, name: str) -> Window | None:
        request = get_json(store, f"requests/{name}.json")
        if not request:  # It may be half written.
            return None
        answered = store.get(f"captures/{name}/{self._status.place.rank}.json")
        self._seen.add(name)
        if answered:
            return None
        try:
            window = _window(name, request, self._tracing)
            self._expiries[name] = positive_number("expires", request.get("expires", 1e18))
        except (TypeError, ValueError) as error:
            refused = Window(name, "request", "all", self._tracing)
            self._windows.decline(refused, "refused", f"requests/{name}.json is wrong: {error}")
            return None
        if not self.stands(window) or not self._windows.includes_me(window.processes):
            return None
        self._windows.unique_name(name)
        return window
