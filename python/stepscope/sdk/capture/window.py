"""A capture in this process: the frozen request for it, and its state once it has started."""

import enum
import threading
from dataclasses import dataclass
from time import perf_counter

from stepscope.sdk.capture.options import Processes
from stepscope.sdk.capture.uploader import Upload
from stepscope.sdk.profilers.session import Session, Tracing


class Source(enum.Enum):
    """What asked for a capture. The values are stored in receipts."""

    CODE = "code"
    SCHEDULE = "schedule"
    ON_DEMAND = "request"
    SAMPLE = "sample"
    TRIGGER = "trigger"

    @property
    def must_start_now(self) -> bool:
        """The job has named the place for these, so it waits for the profiler to be free."""
        return self in (Source.CODE, Source.SCHEDULE)

    @property
    def is_low_priority(self) -> bool:
        """These end early when any other capture starts."""
        return self in (Source.SAMPLE, Source.TRIGGER)


@dataclass(frozen=True)
class Request:
    """A capture lasts for `steps` or for `seconds`. With neither, the job's code stops it."""

    name: str
    source: Source
    processes: Processes
    tracing: Tracing
    steps: int | None = None
    seconds: float | None = None
    kind: str | None = None
    # The step or the time at which several processes are to start together.
    start_step: int | None = None
    start_time: float | None = None


class State(enum.IntEnum):
    """A window only moves forward through these, and may skip some."""

    STARTING = 0  # The opening thread is starting the profiler.
    RECORDING = 1
    STOP_REQUESTED = 2  # It still records, until a thread that may stop the profiler does so.
    COLLECTING = 3  # The profiler is stopping and gathering its events, which slows the job.
    DONE = 4  # The uploader has the result, and the profiler is free.


@dataclass
class StepRange:
    """The steps of one kind that a window has seen. Only the training thread writes to it."""

    kind: str | None
    last_activity: float
    first: int | None = None
    last: int | None = None
    completed: int = 0


class Window:
    """Any thread may read it. Only the capture manager changes its state, through `advance`."""

    def __init__(self, request: Request, session: Session, upload: Upload) -> None:
        self.request = request
        self.session = session
        self.upload = upload
        self.steps = StepRange(request.kind, perf_counter())
        self.state = State.STARTING
        self.stop_reason: str | None = None  # Set before STOP_REQUESTED, if the stop is early.
        self.collection_seconds = 0.0  # The CPU time of COLLECTING, set before DONE.
        self._changed = threading.Condition()

    @property
    def is_recording(self) -> bool:
        return State.RECORDING <= self.state < State.COLLECTING

    def advance(self, state: State) -> None:
        with self._changed:
            self.state = max(self.state, state)
            self._changed.notify_all()

    def wait_until(self, state: State, timeout: float | None = None) -> bool:
        """Returns whether the window has reached that state or a later one."""
        with self._changed:
            return self._changed.wait_for(lambda: self.state >= state, timeout)
