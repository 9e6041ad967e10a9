"""Opens both kinds of capture range that nsys can wait for. nsys keeps the events itself."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from stepscope.sdk.base import SdkError, frameworks
from stepscope.sdk.profilers.session import Marker, Session

_NVTX_RANGE = "stepscope"  # As in `stepscope record -c nvtx -p stepscope`.


def _find_nvtx_range() -> Any:
    try:
        import nvtx
    except ImportError:
        return cuda.nvtx.range if (cuda := frameworks.started_cuda()) else None
    return nvtx.annotate


class NsightSession(Session):
    def start(self, interrupt: Callable[[], None]) -> None:
        nvtx_range, self._cuda = _find_nvtx_range(), frameworks.cuda_driver()
        if nvtx_range is None and self._cuda is None:
            raise SdkError("Nsight ranges need CUDA or NVTX; run `pip install 'stepscope[gpu]'`")
        self._annotate: Callable[[str], Marker] = nvtx_range or contextlib.nullcontext
        self.thread = threading.get_ident()
        self._wait_for_devices()
        if self._cuda is not None:
            self._cuda.cuProfilerStart()
        self._range = self._annotate(_NVTX_RANGE)
        self._range.__enter__()

    def _wait_for_devices(self) -> None:
        if self._tracing.wait_for_devices:
            frameworks.wait_for_jax()
            frameworks.wait_for_cuda()

    def mark(self, kind: str, step: int) -> Marker:
        return self._annotate(f"{kind}:#step_num={step}#")

    def annotate(self, name: str) -> Marker:
        return self._annotate(name)

    def stop(self, may_wait: bool) -> None:
        if may_wait:
            self._wait_for_devices()
        self._range.__exit__(None, None, None)
        if self._cuda is not None:
            self._cuda.cuProfilerStop()
