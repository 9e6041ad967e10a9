"""`machinelearning_run`, which starts a Stepscope run."""

from collections.abc import Callable
from typing import Any

from stepscope.sdk.api.run import Run
from stepscope.sdk.api.start import init
from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.job import identity

# These arguments affect only Google's cloud service, so they are accepted and ignored.
_CLOUD_ARGUMENTS = {
    *("base_url", "cluster_id", "framework", "serving_engine", "run_workload_id"),
    *("metric_only_run", "metrics_exporter_config", "accelerator_orchestrator"),
    *("application_framework", "rl_orchestrator", "workload_details"),
}


class Configs(dict[str, Any]):
    """A dictionary whose keys are also attributes, and whose changes are stored in the run."""

    def __init__(self, values: dict[str, Any], changed: Callable[[Any], None]) -> None:
        super().__init__(values)
        object.__setattr__(self, "_changed", changed)

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    __setattr__ = __setitem__

    def update(self, *others: Any, **named: Any) -> None:
        changes = dict(*others, **named)
        super().update(changes)
        self._changed(changes)


class MLRun:
    """The result of `machinelearning_run`. Its `run` is the underlying Stepscope run."""

    def __init__(
        self, run: Run, name: str, run_group: str, configs: Any, gcs_path: str | None
    ) -> None:
        self.run = run
        self.display_name = name
        self.run_group = run_group
        self.gcs_path = gcs_path
        self.configs = Configs(
            configs if isinstance(configs, dict) else encode_config(configs), run.update_config
        )

    @property
    def name(self) -> str:
        return self.run.name


def machinelearning_run(
    name: str,
    run_group: str | None = "",
    configs: Any = None,
    gcs_path: str | None = None,
    project: str | None = None,
    region: str | None = None,
    metrics_record_interval_sec: float = 10.0,
    on_demand_xprof: bool = False,
    log_system_metrics: bool = False,
    environment: str = "prod",
    **more: Any,
) -> MLRun:
    """`gcs_path` is the root, which may be a folder too. Other arguments of `init` may be added.

    `on_demand_xprof` changes nothing: `stepscope capture` always works, and needs no open port.
    """
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"name is required, and must be text; not {name!r}")
    run = init(
        name if identity.is_run_name(name) else identity.folder_name(name, "run"),
        group=run_group or None,
        config=configs,
        root=gcs_path or None,
        system_interval=metrics_record_interval_sec if metrics_record_interval_sec > 0 else None,
        **{key: value for key, value in more.items() if key not in _CLOUD_ARGUMENTS},
    )
    return MLRun(run, name, run_group or "", configs, gcs_path)
