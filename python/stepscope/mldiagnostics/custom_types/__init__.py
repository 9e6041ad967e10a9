"""The types that a job of ML Diagnostics imports."""

from stepscope.mldiagnostics.custom_types import metric_types, mlrun_types

__all__ = ["metric_types", "mlrun_types"]
