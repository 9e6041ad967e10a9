"""The interface of Google's ML Diagnostics SDK, over Stepscope's runs.

import stepscope.mldiagnostics as mldiag  # was: import google_cloud_mldiagnostics as mldiag
"""

from stepscope.mldiagnostics import custom_types, metric_types, metrics
from stepscope.mldiagnostics.profiles import Xprof
from stepscope.mldiagnostics.runs import MLRun, machinelearning_run

xprof = Xprof

__all__ = ["MLRun", "custom_types", "machinelearning_run", "metric_types", "metrics", "xprof"]
