"""The choices of `machinelearning_run`. Stepscope accepts them, and finds the framework itself."""

from enum import Enum

from stepscope.mldiagnostics.runs import MLRun

__all__ = [
    "AcceleratorOrchestrator",
    "ApplicationFramework",
    "Framework",
    "MLRun",
    "Orchestrator",
    "RlOrchestrator",
    "ServingEngine",
]


class Framework(Enum):
    JAX = "JAX"
    PYTORCH = "PYTORCH"


ServingEngine = Enum("ServingEngine", {"NONE": "NONE", "VLLM": "VLLM"})
AcceleratorOrchestrator = Enum("AcceleratorOrchestrator", {"NONE": "NONE", "PATHWAYS": "PATHWAYS"})
RlOrchestrator = Enum("RlOrchestrator", {"NONE": "NONE", "TUNIX": "TUNIX"})
ApplicationFramework = Enum(
    "ApplicationFramework",
    {"NONE": "NONE", "MAXTEXT": "MAXTEXT", "AXLEARN": "AXLEARN", "MAXDIFFUSION": "MAXDIFFUSION"},
)
Orchestrator = Enum(
    "Orchestrator", {"NONE": "NONE", "GKE": "GKE", "SLURM": "SLURM", "CUSTOM": "CUSTOM"}
)
