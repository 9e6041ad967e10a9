"""Schedules from the profiling keys of MaxText, MaxDiffusion and AXLearn."""

from collections.abc import Mapping
from typing import Any

from stepscope.sdk.options import Schedule, Tracing

# MaxText's switch, and the tracer's setting for each key that the switch turns on.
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
    except (KeyError, AttributeError, ValueError):  # MaxText's raises ValueError.
        return default
    return default if value is None else value


def maxtext_schedule(config: Any) -> Schedule | None:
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


def maxdiffusion_schedule(config: Any) -> Schedule | None:
    managed = _get(config, "enable_ml_diagnostics")
    if not (managed or _get(config, "enable_profiler")):
        return None
    # MaxDiffusion compares this key with the step's number, wherever the job resumed.
    return Schedule(
        at=[_get(config, "skip_first_n_steps_for_profiler", 5)],
        steps=_get(config, "profiler_steps", 10),
        processes="all" if managed else [0],
    )


def axlearn_schedule(config: Any) -> Schedule | None:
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
