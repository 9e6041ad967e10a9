"""The state of this process, from which processes/RANK.json and run.json are written."""

import dataclasses
import os
import socket
import sys
import threading
import time
import traceback
from collections import deque
from types import CodeType
from typing import Any

from stepscope.sdk.base.problems import Problems
from stepscope.sdk.config.masking import without_known_secrets
from stepscope.sdk.job import environment, experiment, launch
from stepscope.sdk.job.identity import Placement

_EVALUATION = ("eval", "val", "test")
# The rate of steps is measured against this many earlier readings, each at least this old.
_RATE_READINGS, _SHORTEST_RATE_SECONDS = 40, 0.2


def is_evaluation(kind: str) -> bool:
    return kind.lower().startswith(_EVALUATION)


class Status:
    """Shared between threads without a lock, so each change is a single assignment."""

    def __init__(
        self, name: str, group: str | None, config: dict[str, Any], placement: Placement
    ) -> None:
        self.name = name
        self.group = group
        self.problems = Problems(name)
        self.config = config
        self.placement = placement
        # The placement under which it writes. It lags behind `placement` when a rank is learnt.
        self.joined_as: Placement | None = None
        self.host = socket.gethostname()
        self.started = self.created = time.time()
        self.launched = self.started - environment.seconds_before_run()
        self.attempt: int | None = None
        self.phase = "active"
        self.reason: str | None = None
        self.terminated = False
        # The last step begun of each kind, and the kind whose step is shown as the job's.
        self.steps: dict[str, int] = {}
        self.main_kind: str | None = None
        self.logged_step: int | None = None
        # True once the main thread has logged twice outside steps, which shows that it has a loop.
        self.logs_in_a_loop = False
        self.steps_begun = 0  # Of all kinds, marked or only logged.
        self.periods = 0  # How many of those have ended.
        self.current_step: Any = None  # The step that began last.
        self.logged_at = 0.0  # For a loop that marks no steps, when it first logged its last one.
        self.counts_steps = False  # The job gives no step numbers, so a restart counts from 0.
        self.has_finished_training = False
        # The thread that takes steps, and the functions that it was in at its first one.
        self.thread = threading.get_ident()
        self.loop: frozenset[CodeType] = frozenset()
        # Stack samples of usual steps, and how many of them found the thread waiting.
        self.samples = self.waiting_samples = 0
        self.usual_step: float | None = None
        self.usual_lag = 0.0
        self.stall: dict[str, Any] | None = None
        self.out_of_memory = False
        # The files to write to failures/ATTEMPT/, by name. None removes one.
        self.failure_files: dict[str, bytes | None] = {}
        self.software: dict[str, Any] = {}
        self.hardware: dict[str, Any] = {}
        self.source: dict[str, Any] = {}
        self._command = environment.command()
        self.machine = environment.machine()
        self.launch = launch.find_launch(placement.world_size)
        self.experiment = experiment.experiment_digest(config, without_known_secrets(self._command))
        self.hidden = experiment.hidden_digest(config, without_known_secrets(self._command))
        self.script = None if config else experiment.script_digest()
        # Settings that the job adds between `init` and its first step also identify the experiment.
        self._first_config = config
        self._added: dict[str, Any] = {}
        self.updates: str | None = None
        # True once the job asks for its run's name or ends, so the run must be chosen at once.
        self.needs_run = False
        self._history: deque[tuple[float, dict[str, int]]] = deque(maxlen=_RATE_READINGS)

    @property
    def rank(self) -> int:
        return self.placement.rank

    @property
    def step(self) -> int | None:
        return self.steps.get(self.main_kind or "", self.logged_step)

    @property
    def training_step(self) -> int | None:
        """None while the job has only evaluated."""
        return self.logged_step if is_evaluation(self.main_kind or "") else self.step

    def update_config(self, config: dict[str, Any]) -> None:
        self.config = self.config | config
        if self.step is None:
            self._added |= config
            first = self._first_config
            changed = {k: v for k, v in self._added.items() if k not in first or first[k] != v}
            self.updates = experiment.updates_digest(changed)

    def add_kind(self, kind: str) -> None:
        """The main kind is `train`, or else the first kind that is not an evaluation."""
        main = self.main_kind
        if main is None or kind == "train" or (is_evaluation(main) and not is_evaluation(kind)):
            self.main_kind = kind

    def note_loop(self) -> None:
        self.thread = threading.get_ident()
        self.loop = frozenset(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))

    def note_progress(self) -> None:
        self._history.append((time.monotonic(), self.steps.copy()))

    def _steps_per_second(self, kind: str, step: int) -> float:
        """The highest recent rate, since a capture request must name a step that lies ahead."""
        now = time.monotonic()
        earlier = [(at, steps[kind]) for at, steps in self._history.copy() if kind in steps]
        rates = [
            (step - then) / (now - at) for at, then in earlier if now - at > _SHORTEST_RATE_SECONDS
        ]
        return round(max([0.0, *rates]), 3)

    def process_document(self) -> dict[str, Any]:
        return {
            "index": self.rank,
            "world_size": self.placement.world_size,
            "group": self.group,
            "host": self.host,
            "pid": os.getpid(),
            "machine": self.machine,
            "attempt": self.attempt,
            "launch": dataclasses.asdict(self.launch),
            "experiment": self.experiment,
            "script": self.script,
            "hidden": self.hidden,
            "updates": self.updates,
            "launched": self.launched,
            "started": self.started,
            "heartbeat": time.time(),
            "phase": self.phase,
            "reason": self.reason,
            "terminated": self.terminated,
            "stall": self.stall,
            "out_of_memory": self.out_of_memory,
            "step": self.step,
            "kind": self.main_kind,
            "kinds": {
                kind: {"step": step, "steps_per_second": self._steps_per_second(kind, step)}
                for kind, step in self.steps.copy().items()
            },
            "counts_steps": self.counts_steps,
            "pace": {
                "step_time": self.usual_step,
                "lag": self.usual_lag,
                "samples": self.samples,
                "waiting": self.waiting_samples,
            },
            "hardware": self.hardware,
        }

    def run_document(self) -> dict[str, Any]:
        host = {"host": self.host, "cpus": os.cpu_count(), "processes": self.placement.world_size}
        return {
            "name": self.name,
            "group": self.group,
            "created": self.created,
            "attempt": self.attempt,
            "config": self.config,
            "software": self.software,
            "hardware": host | self.hardware,
            "source": self.source | {"command": without_known_secrets(self._command)},
        }
