"""Captures at fixed steps, and their translation from the settings of well-known trainers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepscope.sdk.base.checks import check_optional, whole_number, whole_numbers
from stepscope.sdk.capture.options import Processes, check_common_fields
from stepscope.sdk.profilers.session import Tracing

# For each of MaxText's switches: the keys that it enables, and the tracer's name for each key.
_MAXTEXT_ADVANCED = {
    "profile_power_events": {
        "xprof_tpu_power_trace_level": "tpu_power_trace_level",
        "xprof_e2e_enable_fw_throttle_event": "e2e_enable_fw_throttle_event",
        "xprof_e2e_enable_fw_power_level_event": "e2e_enable_fw_power_level_event",
        "xprof_e2e_enable_fw_thermal_event": "e2e_enable_fw_thermal_event",
    },
    "enable_tpu_profiling_options": {
        key: key
        for key in (
            "tpu_num_chips_to_profile_per_task",
            "tpu_num_sparse_core_tiles_to_trace",
            "tpu_num_sparse_cores_to_trace",
        )
    },
}


def _get(config: Any, key: str, default: Any = None) -> Any:
    try:
        value = config[key] if isinstance(config, Mapping) else getattr(config, key)
    except (KeyError, AttributeError, ValueError):  # MaxText raises ValueError for a missing key.
        return default
    return default if value is None else value


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Captures `steps` steps after the first `skip`, once in `every` steps, and `at` given steps.

    `skip` and `every` count the steps of this attempt, while `at` holds step numbers.
    """

    skip: int = 0
    steps: int = 3
    every: int | None = None
    at: Sequence[int] = ()
    kind: str | None = None
    processes: Processes = "all"
    tracing: Tracing | None = None

    def __post_init__(self) -> None:
        whole_number("skip", self.skip, 0)
        check_common_fields(self)
        if self.every is not None:
            whole_number("every", self.every, self.steps)
        check_optional("kind", self.kind, str)
        object.__setattr__(self, "at", whole_numbers("at", self.at))

    def starts(self, count: int, step: int) -> bool:
        """Whether a capture starts at this step, when `count` steps came before it."""
        if step in self.at:
            return True
        if self.every is not None:
            return count >= self.skip and (count - self.skip) % self.every == 0
        return count == self.skip and (self.skip > 0 or not self.at)

    @staticmethod
    def from_maxtext(config: Any) -> "Schedule | None":
        """Like the next two, returns None if profiling is off. `init` accepts that."""
        mode = _get(config, "profiler", "")
        mode = getattr(mode, "value", mode)
        if not mode:
            return None
        if mode not in ("xplane", "nsys"):
            raise ValueError(f"MaxText's profiler must be empty, xplane or nsys, not {mode!r}")
        skip = _get(config, "skip_first_n_steps_for_profiler", 1)
        if 0 < _get(config, "steps", -1) <= skip:
            raise ValueError("skip_first_n_steps_for_profiler is past the last step")
        period = _get(config, "profile_periodically_period", -1)
        advanced = {
            setting: _get(config, key)
            for switch, settings in _MAXTEXT_ADVANCED.items()
            for key, setting in settings.items()
            if _get(config, switch) and _get(config, key) is not None
        }
        return Schedule(
            skip=skip,
            steps=_get(config, "profiler_steps", 5),
            every=period if period > 0 else None,
            processes="all" if _get(config, "upload_all_profiler_results") else [0],
            tracing=Tracing(
                profiler="nsight" if mode == "nsys" else "jax",
                advanced=advanced,
                wait_for_devices=bool(_get(config, "profile_cleanly", True)),
            ),
        )

    @staticmethod
    def from_maxdiffusion(config: Any) -> "Schedule | None":
        managed = _get(config, "enable_ml_diagnostics")
        if not (managed or _get(config, "enable_profiler")):
            return None
        # MaxDiffusion compares this key with the step's number, even after a restart.
        return Schedule(
            at=[_get(config, "skip_first_n_steps_for_profiler", 5)],
            steps=_get(config, "profiler_steps", 10),
            processes="all" if managed else [0],
        )

    @staticmethod
    def from_axlearn(config: Any) -> "Schedule | None":
        starts = _get(config, "start_trace_steps") or _get(config, "trace_at_steps")
        if not starts:
            return None
        levels = ("host_tracer_level", "device_tracer_level", "python_tracer_level")
        mode = _get(config, "tpu_trace_mode")
        return Schedule(
            at=[int(step) for step in (starts.split(",") if isinstance(starts, str) else starts)],
            steps=_get(config, "n_steps_for_each_trace", 3),
            processes=_get(config, "start_trace_process_indices", [0]),
            tracing=Tracing(
                advanced={"tpu_trace_mode": mode} if mode else {},
                **{key: _get(config, key) for key in levels if _get(config, key) is not None},
            ),
        )
