"""`xprof`, which captures a profile in the current run."""

from collections.abc import Sequence

from stepscope.mldiagnostics.runs import MLRun
from stepscope.sdk.api.profile import Profile
from stepscope.sdk.api.recorder import Recorder
from stepscope.sdk.api.start import current_run
from stepscope.sdk.profilers.session import Tracing


class Xprof(Profile):
    """The run is looked up at each start, so a decorator may be applied before there is one."""

    def __init__(
        self,
        run: MLRun | None = None,
        process_index_list: Sequence[int] | None = None,
        *,
        tracing: Tracing | None = None,
    ) -> None:
        def find_recorder() -> Recorder | None:
            found = current_run() if run is None else getattr(run, "run", run)
            return getattr(found, "_recorder", None)

        super().__init__(find_recorder, None, process_index_list, tracing)

    def start(self, session_id: str | None = None) -> Profile:
        return super().start(session_id)
