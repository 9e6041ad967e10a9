"""An analysis that finds no data says how to record it."""

import pytest

from support.counters import counted
from support.program import (
    ask,
)
from support.xplane import gpu_job


@pytest.mark.parametrize(
    ("analysis", "code", "option"),
    [
        ("roofline", "cost-unknown", "record_shapes"),
        ("memory", "no-allocations", "profile_memory"),
        ("hlo", "hlo-missing", "enable_hlo_proto"),
        ("input", "no-loader", "record_function"),
        ("megascale", "no-megascale", "multislice"),
        ("inference", "no-requests", "host_tracer_level"),
        ("counters", "no-counters", "tpu_perf_counters"),
    ],
)
def test_the_caveat_names_the_option(tmp_path, analysis, code, option):
    answer = ask(analysis, (counted() if analysis == "inference" else gpu_job()).write(tmp_path))
    assert next(iter(answer.tables.values())) == []
    assert option in answer.caveats[code]["message"]
