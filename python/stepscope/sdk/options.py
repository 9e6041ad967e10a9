"""When and how to capture. A wrong value fails where it is given."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Processes = Sequence[int] | Literal["all"]
PROFILERS = ("auto", "jax", "torch", "nsight")


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= operator.index(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {limits}, not {value}")
    return operator.index(value)


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be above zero, not {value}")
    return float(value)


def check_type(name: str, value: object, expected: type) -> None:
    """None passes."""
    if value is not None and not isinstance(value, expected):
        raise TypeError(f"{name} must be a {expected.__name__}, not {value!r}")


def _whole_numbers(name: str, values: Any) -> tuple[int, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of whole numbers, not {values!r}")
    return tuple(sorted({whole_number(f"each of {name}", value, 0) for value in values}))


def chosen_processes(processes: Any) -> Processes:
    if processes is None or (isinstance(processes, str) and processes == "all"):
        return "all"
    if not (ranks := _whole_numbers("processes", processes)):
        raise ValueError('processes must be "all" or hold at least one rank')
    return ranks


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """What a capture records."""

    profiler: str = "auto"
    host_tracer_level: int = 2
    device_tracer_level: int = 1
    python_tracer_level: int = 0
    advanced: Mapping[str, str | int | bool] = field(default_factory=dict)
    wait_for_devices: bool = True

    def __post_init__(self) -> None:
        if self.profiler not in PROFILERS:
            raise ValueError(f"profiler must be one of {PROFILERS}, not {self.profiler!r}")
        whole_number("host_tracer_level", self.host_tracer_level, 0, 3)
        whole_number("device_tracer_level", self.device_tracer_level, 0, 3)
        whole_number("python_tracer_level", self.python_tracer_level, 0, 1)
        if not isinstance(self.advanced, Mapping) or not all(
            isinstance(key, str) and isinstance(value, str | int)
            for key, value in self.advanced.items()
        ):
            raise TypeError("advanced must map names to text, whole numbers or flags")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Captures `steps` steps after the first `skip`, again `every` so many, and `at` step numbers.

    `skip` and `every` count from where this start of the job began. With `at` alone, only those
    are captured.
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
        whole_number("steps", self.steps, 1)
        if self.every is not None:
            whole_number("every", self.every, self.steps)
        check_type("kind", self.kind, str)
        check_type("tracing", self.tracing, Tracing)
        object.__setattr__(self, "at", _whole_numbers("at", self.at))
        object.__setattr__(self, "processes", chosen_processes(self.processes))

    def starts(self, count: int, step: int) -> bool:
        """Whether a window opens at this step, which has `count` others before it."""
        if step in self.at:
            return True
        if self.every is not None:
            return count >= self.skip and (count - self.skip) % self.every == 0
        return count == self.skip and (self.skip > 0 or not self.at)

    @staticmethod
    def from_maxtext(config: Any) -> "Schedule | None":
        """None if the configuration has profiling off, which `init` takes as no schedule."""
        from stepscope.sdk.trainers import maxtext_schedule

        return maxtext_schedule(config)

    @staticmethod
    def from_maxdiffusion(config: Any) -> "Schedule | None":
        from stepscope.sdk.trainers import maxdiffusion_schedule

        return maxdiffusion_schedule(config)

    @staticmethod
    def from_axlearn(config: Any) -> "Schedule | None":
        from stepscope.sdk.trainers import axlearn_schedule

        return axlearn_schedule(config)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Short captures all through a run, which cost at most `budget` of its time.

    `keep` of them are kept, spread over the run. A job without steps gives `seconds`.
    """

    budget: float = 0.01
    steps: int = 2
    seconds: float | None = None
    keep: int = 10
    processes: Processes = (0,)
    tracing: Tracing | None = None

    def __post_init__(self) -> None:
        if positive_number("budget", self.budget) >= 1:
            raise ValueError(
                f"budget is a share of the job's time, such as 0.01, not {self.budget}"
            )
        whole_number("steps", self.steps, 1)
        whole_number("keep", self.keep, 1)
        if self.seconds is not None:
            positive_number("seconds", self.seconds)
        check_type("tracing", self.tracing, Tracing)
        object.__setattr__(self, "processes", chosen_processes(self.processes))


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """Captures the `steps` that follow one which took `factor` times the recent median.

    It must also be `min_excess` seconds slower. There are at most `limit` such captures, at least
    `cooldown` seconds apart.
    """

    factor: float = 2.0
    steps: int = 3
    min_excess: float = 0.01
    cooldown: float = 300.0
    limit: int = 5
    processes: Processes = "all"
    tracing: Tracing | None = None

    def __post_init__(self) -> None:
        if positive_number("factor", self.factor) <= 1:
            raise ValueError(f"factor must be above 1, not {self.factor}")
        whole_number("steps", self.steps, 1)
        whole_number("limit", self.limit, 1)
        for name in ("min_excess", "cooldown"):
            if getattr(self, name) != 0:
                positive_number(name, getattr(self, name))
        check_type("tracing", self.tracing, Tracing)
        object.__setattr__(self, "processes", chosen_processes(self.processes))
