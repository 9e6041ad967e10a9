"""Records with PyTorch's profiler."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stepscope.sdk.base import SdkError, frameworks
from stepscope.sdk.profilers.session import BusyError, Session, Tracing


def torch_is_tracing() -> bool:
    profiler = frameworks.loaded("torch.autograd.profiler")
    return bool(getattr(profiler, "_is_profiler_enabled", False))


class TorchSession(Session):
    suffix = ".pt.trace.json"

    def __init__(self, tracing: Tracing, all_threads: bool) -> None:
        import torch

        super().__init__(tracing)
        if torch_is_tracing():
            raise BusyError("PyTorch's profiler is in use by the job")
        self._torch = torch
        self._first_kind: str | None = None
        self._open_ranges: dict[int, Any] = {}
        self.thread = threading.get_ident()
        activities = torch.profiler.supported_activities()
        if tracing.device_tracer_level == 0:
            activities = {torch.profiler.ProfilerActivity.CPU}
        settings = {"profile_all_threads": True} if all_threads else {}
        # These events say which stream waits for which, so that `what-if` need not guess.
        if torch.profiler.ProfilerActivity.CUDA in activities and torch.__version__ >= "2.1":
            settings["enable_cuda_sync_events"] = True
        self._profile = torch.profiler.profile(
            activities=activities,
            record_shapes=tracing.host_tracer_level >= 2,
            profile_memory=tracing.host_tracer_level >= 3,
            with_stack=tracing.python_tracer_level > 0,
            experimental_config=self._experimental_config(settings) if settings else None,
        )

    def _experimental_config(self, settings: dict[str, bool]) -> Any:
        try:
            return self._torch.profiler._ExperimentalConfig(**settings)
        except TypeError:
            raise SdkError(
                "this PyTorch records only the thread that starts its profiler, so it cannot "
                "be captured for a time; mark steps, or upgrade it"
            ) from None

    def start(self, interrupt: Callable[[], None]) -> None:
        if self._tracing.wait_for_devices:
            frameworks.wait_for_cuda()
        self._profile.start()
        # Starting a second profile would break both, so ours ends before the job's is prepared.
        self._prepare_trace = self._torch.autograd.profiler.profile._prepare_trace

        def interrupt_and_prepare(*arguments: Any) -> Any:
            interrupt()
            return self._prepare_trace(*arguments)

        self._torch.autograd.profiler.profile._prepare_trace = interrupt_and_prepare

    @contextlib.contextmanager
    def mark(self, kind: str, step: int) -> Iterator[None]:
        # Other tools know only PyTorch's own marker. It has no kind, so only one kind gets it.
        self._first_kind = self._first_kind or kind
        record = self._torch.profiler.record_function
        usual = record if kind == self._first_kind else contextlib.nullcontext
        with record(f"stepscope.step#{kind}#{step}"), usual(f"ProfilerStep#{step}"):
            yield

    @contextlib.contextmanager
    def annotate(self, name: str) -> Iterator[None]:
        # `record_function` is an operator, which a compiler that is tracing would put in its graph.
        handle = self._torch._C._autograd._record_function_with_args_enter(name)
        self._open_ranges[id(handle)] = handle
        try:
            yield
        finally:
            self._end_range(id(handle))

    def _end_range(self, key: int) -> None:
        if (handle := self._open_ranges.pop(key, None)) is not None:
            self._torch._C._autograd._record_function_with_args_exit(handle)

    def stop(self, may_wait: bool) -> None:
        """Also exports and frees the profile. Both hold the GIL, and would stall a later step."""
        self._torch.autograd.profiler.profile._prepare_trace = self._prepare_trace
        try:
            # A range that ended after the profile would write to memory that has been freed.
            for key in reversed([*self._open_ranges]):
                self._end_range(key)
            self._profile.stop()
            self._file = self._export()
        finally:
            # The profile refers to itself, so only a later garbage collection would free it.
            for part in (self._profile.profiler, self._profile):
                getattr(part, "__dict__", {}).clear()

    def _export(self) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="stepscope-", suffix=self.suffix)
        os.close(descriptor)
        file = Path(name)
        try:
            self._profile.export_chrome_trace(name)
            # PyTorch only logs a failure to write, so check that the JSON is closed.
            with file.open("rb") as stream:
                stream.seek(max(file.stat().st_size - 16, 0))
                if not stream.read().rstrip().endswith(b"}"):
                    raise SdkError(f"PyTorch could not write {name}; is that disk full?")
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        return file

    def collect(self) -> Path:
        return self._file
