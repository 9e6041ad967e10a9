"""The states of a capture's window, and which capture gives way, with a stand-in for a profiler."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepscope.sdk.base.storage import DiskStore
from stepscope.sdk.capture import manager as manager_module
from stepscope.sdk.capture.manager import CaptureManager
from stepscope.sdk.capture.uploader import Uploader
from stepscope.sdk.capture.window import Request, Source, State
from stepscope.sdk.job.identity import Placement
from stepscope.sdk.job.status import Status
from stepscope.sdk.profilers.session import BusyError, Session, Tracing
from support.jobs import wait_for


class StandIn(Session):
    suffix = ".profile"

    def start(self, interrupt):
        self.interrupt = interrupt
        self.may_collect = threading.Event()
        self.may_collect.set()
        if self._tracing.profiler == "torch":
            self.thread = threading.get_ident()

    def collect(self):
        assert self.may_collect.wait(60)
        return b"events"


@pytest.fixture
def manager(tmp_path, monkeypatch):
    monkeypatch.setattr(manager_module, "new_session", lambda tracing, *_: StandIn(tracing))
    status = Status("a", None, {}, Placement())
    status.joined_as = status.placement
    uploader = Uploader(DiskStore(tmp_path), status, keep=None)
    yield CaptureManager(status, uploader, lambda: "")
    uploader.close()


@pytest.fixture
def receipt(tmp_path):
    def read(window):
        assert window.upload.done.wait(60)
        file = tmp_path / "a" / "captures" / window.request.name / "0.json"
        stored = json.loads(file.read_text()) if file.exists() else None
        return stored and (stored["state"], stored["reason"])

    return read


def request(name, source=Source.CODE, profiler="jax", **length):
    return Request(name, source, "all", Tracing(profiler=profiler), **length)


def test_the_profiler_is_free_only_once_its_events_are_collected(manager, receipt):
    window = manager.open(request("first"))
    assert window.state is State.RECORDING
    window.session.may_collect.clear()
    manager.close(window)
    manager.request_stop(window, "too late")
    assert window.state is State.COLLECTING and manager.was_profiled(since=float("inf"))
    with pytest.raises(BusyError, match="first is being gathered"):
        manager.open(request("second", Source.ON_DEMAND))
    window.session.may_collect.set()
    assert manager.open(request("third")).state is State.RECORDING
    assert (window.state, receipt(window)) == (State.DONE, ("stored", None))


@pytest.mark.parametrize("second", Source)
@pytest.mark.parametrize("first", Source)
def test_only_samples_and_triggers_give_way(manager, receipt, first, second):
    window = manager.open(request("first", first))
    weak = (Source.SAMPLE, Source.TRIGGER)
    if first in weak and second not in weak:
        assert manager.open(request("second", second, start_step=5)) is manager.window is not window
        kept = ("stored", "it gave way to second")
        assert receipt(window) == (kept if first is Source.TRIGGER else None)
    else:
        with pytest.raises(BusyError, match="overlaps capture first"):
            manager.open(request("second", second))
        assert window.state is State.RECORDING


def test_a_timed_window_that_only_its_own_thread_can_stop_gives_way_to_the_job(manager, receipt):
    def capture():
        timed = request("timed", Source.ON_DEMAND, "torch", seconds=60)
        manager.close_when_time_is_up(manager.open(timed))

    with ThreadPoolExecutor() as pool:
        done = pool.submit(capture)
        window = wait_for(lambda: manager.window)
        window.wait_until(State.RECORDING)
        manager.close(window)
        assert window.state is State.RECORDING
        window.session.interrupt()
        assert window.state is State.DONE
        done.result()
    assert receipt(window) == ("stored", "it was ended early")


def test_a_window_that_cannot_be_stopped_at_the_end_is_reported(manager, receipt):
    window = manager.open(request("stuck", Source.SCHEDULE, "torch", steps=3))
    with ThreadPoolExecutor() as pool:
        pool.submit(manager.shut_down, graceful=False, timeout=60).result()
    assert receipt(window) == ("failed", "the job ended during it")
    with pytest.raises(BusyError, match="the run has ended"):
        manager.open(request("late"))


@pytest.mark.parametrize("method", ["stop", "collect"])
def test_a_profiler_that_fails_is_reported_and_set_free(manager, receipt, monkeypatch, method):
    window = manager.open(request("broken"))
    monkeypatch.setattr(window.session, method, lambda **_: {}[5])
    manager.close(window)
    assert receipt(window) == ("failed", "KeyError: 5")
    assert manager.open(request("next")).state is State.RECORDING
