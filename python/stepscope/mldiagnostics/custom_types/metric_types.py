"""ML Diagnostics offers this module under two names."""

from stepscope.mldiagnostics.metric_types import MetricType

__all__ = ["MetricType"]
