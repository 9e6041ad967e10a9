"""Logs metrics to the current run. Nothing is raised if there is none, or a value is wrong."""

import enum
from collections.abc import Iterable, Mapping
from typing import Any

from stepscope.mldiagnostics.metric_types import MetricType
from stepscope.sdk.api.start import current_run
from stepscope.sdk.base.problems import warn_once


def record(
    metric_name: MetricType | str,
    value: Any,
    step: int | None = None,
    labels: Mapping[str, str] | None = None,
    record_on_all_hosts: bool = False,
) -> None:
    entry = {"metric_name": metric_name, "value": value, "step": step, "labels": labels}
    record_metrics([entry], record_on_all_hosts)


def record_metrics(
    metrics_data: Iterable[Mapping[str, Any]],
    record_on_all_hosts: bool = False,
    step: int | None = None,
) -> None:
    """Each entry has `metric_name` and `value`, and may have `step` and `labels`."""
    run = current_run()
    if run is None or not (record_on_all_hosts or run.rank == 0):
        return
    try:
        entries = list(metrics_data)
    except TypeError:
        entries = [{}]
    for entry in entries:
        try:
            name = entry["metric_name"]
            name = str(name.value if isinstance(name, enum.Enum) else name)
            if labels := entry.get("labels"):
                name += "{" + ";".join(f"{k}={v}" for k, v in sorted(labels.items())) + "}"
            own_step = entry.get("step")
            run.log({name: entry["value"]}, step=step if own_step is None else own_step)
        except (AttributeError, KeyError, TypeError):
            warn_once("a metric is left out: each needs a metric_name and a value")
