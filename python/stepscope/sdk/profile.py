"""A capture that code starts and stops."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from stepscope.sdk.options import Processes, Tracing, check_type, chosen_processes
from stepscope.sdk.problems import describe
from stepscope.sdk.recorder import Recorder
from stepscope.sdk.windows import Window

Function = TypeVar("Function", bound=Callable[..., Any])


class Profile:
    """A context manager, a decorator, or `start` and `stop`. Each use is a capture of its own.

    None of them raises: a capture that overlaps another, or fails, is shown on the run.
    """

    def __init__(
        self,
        recorder: Callable[[], Recorder | None],
        name: str | None,
        processes: Processes | None,
        tracing: Tracing | None,
    ) -> None:
        self._find_recorder = recorder
        self._name = name
        self._processes = processes
        self._tracing = tracing
        self._open: list[tuple[Recorder, Window] | None] = []
        self._last: tuple[Recorder, Window] | None = None

    def start(self, name: str | None = None) -> "Profile":
        self._open.append(None)
        recorder = self._find_recorder()
        if recorder is None or not recorder.recording:
            return self
        try:
            recorder.settle()
            check_type("tracing", self._tracing, Tracing)
            window = Window(
                recorder.windows.unique_name(str(name or self._name or "profile")),
                "code",
                chosen_processes(self._processes),
                self._tracing or recorder.profiler.plan.tracing,
            )
            if recorder.windows.includes_me(window.processes):
                self._open[-1] = self._last = (recorder, window)
                recorder.windows.open(window)
        except Exception as error:
            recorder.problems.note("capture-failed", f"a capture did not start: {describe(error)}")
        return self

    def stop(self) -> None:
        """Returns once recording has stopped. The events are gathered and stored meanwhile."""
        # A second `start` was refused, so this is the end of the first.
        opened, self._open = self._open, []
        for entry in opened:
            self._close(entry)

    @staticmethod
    def _close(entry: tuple[Recorder, Window] | None) -> None:
        if entry is not None and entry[0].recording:
            recorder, window = entry
            try:
                recorder.windows.close(window)
            except Exception as error:
                recorder.problems.note_bug(error)

    def wait(self, timeout: float | None = 60) -> str | None:
        """The folder of the last capture, once this process's file is in it. None if it is not."""
        if self._last is None:
            return None
        recorder, window = self._last
        parcel = window.parcel
        if parcel is None or not parcel.done.wait(timeout) or parcel.receipt["state"] != "stored":
            return None
        return f"{recorder.path}/plugins/profile/{parcel.name}"

    def __enter__(self) -> "Profile":
        return self.start()

    def __exit__(self, *error: object) -> None:
        if self._open:
            self._close(self._open.pop())

    def __call__(self, function: Function) -> Function:
        name = self._name or getattr(function, "__name__", None)

        def fresh() -> Profile:
            return Profile(self._find_recorder, name, self._processes, self._tracing)

        @functools.wraps(function)
        def plain(*arguments: Any, **keywords: Any) -> Any:
            with fresh():
                return function(*arguments, **keywords)

        @functools.wraps(function)
        def generator(*arguments: Any, **keywords: Any) -> Any:
            with fresh():
                return (yield from function(*arguments, **keywords))

        @functools.wraps(function)
        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            with fresh():
                return await function(*arguments, **keywords)

        if inspect.iscoroutinefunction(function):
            return cast(Function, coroutine)
        return cast(Function, generator if inspect.isgeneratorfunction(function) else plain)
