"""The options for sampling and for slow-step triggers. A wrong value raises where it is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stepscope.sdk.base.checks import check_optional, positive_number, whole_number, whole_numbers
from stepscope.sdk.profilers.session import Tracing

Processes = Sequence[int] | Literal["all"]


def chosen_processes(processes: Any) -> Processes:
    if processes is None or (isinstance(processes, str) and processes == "all"):
        return "all"
    if not (ranks := whole_numbers("processes", processes)):
        raise ValueError('processes must be "all" or hold at least one rank')
    return ranks


def check_common_fields(options: Any) -> None:
    """Checks the fields that `Schedule`, `Sampling` and `Trigger` share."""
    whole_number("steps", options.steps, 1)
    check_optional("tracing", options.tracing, Tracing)
    object.__setattr__(options, "processes", chosen_processes(options.processes))


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Takes short captures throughout a run, using at most the share `budget` of its time.

    `keep` samples are kept, spread over the run. A job without steps gives `seconds` instead.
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
        whole_number("keep", self.keep, 1)
        if self.seconds is not None:
            positive_number("seconds", self.seconds)
        check_common_fields(self)


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """Captures the next `steps` steps after a step takes `factor` times the recent median.

    The step must also be `min_excess` seconds slower than the median. There are at most `limit`
    such captures, at least `cooldown` seconds apart.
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
        whole_number("limit", self.limit, 1)
        for name in ("min_excess", "cooldown"):
            if getattr(self, name) != 0:
                positive_number(name, getattr(self, name))
        check_common_fields(self)
