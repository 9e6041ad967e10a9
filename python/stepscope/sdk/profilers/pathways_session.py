"""Records through Pathways, whose workers hold the devices and store their own profiles."""

from collections.abc import Callable

from stepscope.sdk.base import SdkError, frameworks
from stepscope.sdk.profilers.jax_session import JaxSession
from stepscope.sdk.profilers.session import BusyError, Destination, Tracing


def uses_pathways() -> bool:
    """`pathwaysutils.initialize` replaces JAX's function with its own."""
    start = getattr(frameworks.loaded("jax.profiler"), "start_trace", None)
    return getattr(start, "__module__", "").startswith("pathwaysutils")


class PathwaysSession(JaxSession):
    stores_itself = True

    def __init__(self, tracing: Tracing, destination: Callable[[], Destination]) -> None:
        super().__init__(tracing)
        self._destination = destination

    def start(self, interrupt: Callable[[], None]) -> None:
        import jax

        run, capture = self._destination()
        if not run.startswith("gs://"):
            raise SdkError("Pathways stores profiles only in Cloud Storage; give a gs:// root")
        if jax.profiler.TraceAnnotation.is_enabled():
            raise BusyError("JAX's profiler is in use by the job")
        self._backend = jax.default_backend()
        options = self._options(jax.profiler)
        options.session_id = capture
        self._wait_for_devices()
        jax.profiler.start_trace(run, profiler_options=options)

    def stop(self, may_wait: bool) -> None:
        super().stop(may_wait)
        frameworks.loaded("jax.profiler").stop_trace()

    def is_still_recording(self) -> bool:
        return False

    def collect(self) -> None:
        return None
