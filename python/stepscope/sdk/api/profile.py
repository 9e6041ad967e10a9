"""A capture that the job's own code starts and stops."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from stepscope.sdk.api.recorder import Recorder
from stepscope.sdk.base.checks import check_optional
from stepscope.sdk.base.problems import describe
from stepscope.sdk.capture.options import Processes, chosen_processes
from stepscope.sdk.capture.window import Request, Source, Window
from stepscope.sdk.profilers.session import Tracing

Function = TypeVar("Function", bound=Callable[..., Any])


class Profile:
    """A context manager, a decorator, or `start` and `stop`. Each use is a capture of its own.

    It never raises. A capture that fails, or overlaps another, is listed by `runs show`.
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
        # One entry for each `start` that is not yet stopped. It is None if no window opened.
        self._open: list[tuple[Recorder, Window] | None] = []
        self._last: tuple[Recorder, Window] | None = None

    def start(self, name: str | None = None) -> "Profile":
        self._open.append(None)
        recorder = self._find_recorder()
        if recorder is None or not recorder.recording:
            return self
        try:
            recorder.refresh_frameworks()
            check_optional("tracing", self._tracing, Tracing)
            name = recorder.captures.unique_name(str(name or self._name or "profile"))
            tracing = self._tracing or recorder.scheduler.plan.tracing
            request = Request(name, Source.CODE, chosen_processes(self._processes), tracing)
            if recorder.captures.includes_me(request.processes):
                window = recorder.captures.open_or_refuse(request)
                self._open[-1] = self._last = (recorder, window) if window else None
        except Exception as error:
            recorder.problems.note("capture-failed", f"a capture did not start: {describe(error)}")
        return self

    def stop(self) -> None:
        """Returns when recording has stopped. The profile is then stored in the background."""
        while self._open:
            self.__exit__()

    def wait(self, timeout: float | None = 60) -> str | None:
        """Returns the last capture's folder once this process's profile is in it, or else None."""
        if self._last is None:
            return None
        recorder, window = self._last
        if not window.upload.done.wait(timeout) or window.upload.receipt["state"] != "stored":
            return None
        return f"{recorder.path}/plugins/profile/{window.upload.name}"

    def __enter__(self) -> "Profile":
        return self.start()

    def __exit__(self, *details: object) -> None:
        if self._open and (entry := self._open.pop()) and entry[0].recording:
            recorder, window = entry
            with recorder.problems.catching_bugs():
                recorder.captures.close(window)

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
