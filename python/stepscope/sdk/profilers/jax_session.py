"""Records with JAX's profiler."""

import contextlib
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from stepscope.sdk.base import frameworks
from stepscope.sdk.metrics.values import is_ready
from stepscope.sdk.profilers.session import BusyError, Marker, Session

_IN_USE = "JAX's profiler is in use, by the job or by a remote capture"


def jax_tracer_probe() -> Callable[[], bool] | None:
    """Returns a function that tells whether anyone is tracing, if the loaded JAX has one."""
    annotation = getattr(frameworks.loaded("jax.profiler"), "TraceAnnotation", None)
    return getattr(annotation, "is_enabled", None)


def jax_step_marker(kind: str, step: int) -> Marker:
    marker: Marker = frameworks.loaded("jax.profiler").StepTraceAnnotation(kind, step_num=step)
    return marker


def start_jax_server(jax: Any, port: int) -> None:
    if getattr(frameworks.loaded("jax._src.profiler"), "_profiler_server", None) is not None:
        return
    # JAX does not report a port that is taken, and may share it with another process of this host.
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
    jax.profiler.start_server(port)


@dataclass
class _InterruptingLock:
    """Wraps the lock that `jax.profiler.start_trace` takes, to end our session before that starts.

    JAX would otherwise let the job's session start too, and then raise from `stop_trace`.
    """

    lock: Any
    interrupt: Callable[[], None]

    def __enter__(self) -> Any:
        self.interrupt()
        return self.lock.__enter__()

    def __exit__(self, *error: object) -> Any:
        return self.lock.__exit__(*error)


class JaxSession(Session):
    suffix = ".xplane.pb"
    _open_marker: Marker | None = None

    def start(self, interrupt: Callable[[], None]) -> None:
        import jax
        from jax._src import profiler

        # This also starts the backend, without which a TPU has no tracer.
        self._backend = jax.default_backend()
        # XLA unloads CUPTI when it stops, which crashes any thread that is inside CUDA.
        self.pauses_job = self._backend == "gpu"
        self._state = cast(Any, profiler._profile_state)
        probe = jax_tracer_probe()
        self._is_tracing = probe or (lambda: False)
        if self._state.profile_session is not None or self._is_tracing():
            raise BusyError(_IN_USE)
        self._wait_for_devices()
        self._native = self._start_native(profiler, jax.__version__)
        # A session that lost the race for the profiler would report it only when it is stopped.
        if probe and self._tracing.host_tracer_level > 0 and not probe():
            raise BusyError(_IN_USE)
        self._lock = self._state.lock
        self._state.lock = _InterruptingLock(self._lock, interrupt)

    def _start_native(self, profiler: Any, version: str) -> Any:
        """Bypasses `start_trace`, because `stop_trace` writes JSON while the job waits."""
        native = getattr(profiler, "_profiler", None) or profiler.xla_client.profiler
        options = self._options(native)
        if hasattr(native, "set_metadata"):
            native.set_metadata("jax_version", version)
        return native.ProfilerSession(options)

    def _options(self, profiler: Any) -> Any:
        options = profiler.ProfileOptions()
        options.host_tracer_level = self._tracing.host_tracer_level
        options.python_tracer_level = self._tracing.python_tracer_level
        options.enable_hlo_proto = True
        if self._tracing.device_tracer_level != 1 and hasattr(options, "device_tracer_level"):
            options.device_tracer_level = self._tracing.device_tracer_level
        if self._tracing.advanced:
            options.advanced_configuration = dict(self._tracing.advanced)
        return options

    def _wait_for_devices(self) -> None:
        if self._tracing.wait_for_devices:
            frameworks.wait_for_jax()

    def mark(self, kind: str, step: int) -> Marker:
        self._end_open_marker(wait=True)
        return jax_step_marker(kind, step)

    def annotate(self, name: str) -> Marker:
        marker: Marker = frameworks.loaded("jax.profiler").TraceAnnotation(name)
        return marker

    def end_mark(self, marker: Marker) -> None:
        """In a CPU profile the marker alone times a step, so it must cover the step's computation.

        If the results are not ready, the marker stays open until the next step begins. Waiting for
        them here would keep the loader from overlapping with the computation.
        """
        self._end_open_marker(wait=True)
        covers = self._backend == "cpu" and self._tracing.wait_for_devices
        if covers and not all(map(is_ready, frameworks.loaded("jax").live_arrays())):
            self._open_marker = marker
        else:
            super().end_mark(marker)

    def _end_open_marker(self, wait: bool) -> None:
        marker, self._open_marker = self._open_marker, None
        if marker is not None:
            if wait:
                self._wait_for_devices()
            super().end_mark(marker)

    def stop(self, may_wait: bool) -> None:
        if may_wait:
            self._wait_for_devices()
        self._end_open_marker(wait=False)

    def is_still_recording(self) -> bool:
        return self._tracing.host_tracer_level == 0 or self._is_tracing()

    def collect(self) -> bytes | None:
        try:
            with frameworks.READING_DEVICE if self.pauses_job else contextlib.nullcontext():
                return bytes(self._native.stop())  # This releases the GIL.
        finally:
            self._native = None
            self._state.lock = self._lock
