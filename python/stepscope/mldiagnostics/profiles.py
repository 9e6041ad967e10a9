"""`xprof`."""

from collections.abc import Sequence

from stepscope.mldiagnostics.runs import MLRun
from stepscope.sdk.options import Tracing
from stepscope.sdk.profile import Profile
from stepscope.sdk.recorder import Recorder
from stepscope.sdk.start import current_run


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
