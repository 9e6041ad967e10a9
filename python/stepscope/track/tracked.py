"""The run of a tracked process, which starts when the process turns out to need one."""

import os
from typing import Any

from stepscope.sdk.api.start import current_run, init
from stepscope.sdk.base.problems import describe, warn_once
from stepscope.sdk.capture.schedule import Schedule
from stepscope.trainers import Loop


def options() -> dict[str, Any]:
    """The arguments of `init` that have no variable of their own."""
    at = [int(step) for step in os.environ.get("STEPSCOPE_TRACK_AT", "").split()]
    steps = int(os.environ.get("STEPSCOPE_TRACK_STEPS") or Schedule().steps)
    return {"schedule": Schedule(at=at, steps=steps)} if at else {}


class Tracked:
    def __init__(self) -> None:
        self._loop: Loop | None = None
        self._tried = False
        self.marks_steps = True  # False once a trainer's callback does so.

    def start(self) -> None:
        """A script that has started a run of its own is left alone."""
        tried, self._tried = self._tried, True
        if tried or not self.marks_steps or current_run():
            return
        try:
            self._loop = Loop(init(**options()))
        except Exception as error:
            warn_once(f"the job is not tracked: {describe(error)}")

    def next_step(self) -> None:
        """Only the end of a step can be seen, so the first one counts as start-up."""
        if (loop := self._loop) and self.marks_steps:
            loop.end()
            loop.begin()


TRACKED = Tracked()
