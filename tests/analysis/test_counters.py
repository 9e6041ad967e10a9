"""A TPU's performance counters."""

from support.counters import COUNTS, counted
from support.program import (
    ask,
    column,
)


def test_values_and_the_utilization_of_units(tmp_path):
    answer = ask("counters", counted().write(tmp_path))
    assert column(answer.counters, "value") == list(COUNTS.values())
    assert {row["unit"]: row["utilization"] for row in answer.units} == {
        "matrix units busy": 0.4,
        "vector ALUs": 0.25,
    }
