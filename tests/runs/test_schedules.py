"""When a run takes captures: schedules from trainers' settings, and the pace of sampling."""

import itertools
import random
from types import SimpleNamespace

import pytest

from stepscope import Sampling, Schedule, Tracing
from stepscope.sdk.capture.sampling import Pacer
from stepscope.sdk.capture.uploader import sample_to_drop


def test_schedules_from_trainers_keys():
    assert Schedule.from_maxtext({"profiler": ""}) is None
    assert Schedule.from_maxdiffusion({"enable_profiler": False}) is None
    assert Schedule.from_axlearn(SimpleNamespace(start_trace_steps=[])) is None
    maxtext = SimpleNamespace(
        profiler="xplane",
        skip_first_n_steps_for_profiler=3,
        profile_periodically_period=100,
        enable_tpu_profiling_options=True,
        tpu_num_sparse_cores_to_trace=2,
        xprof_tpu_power_trace_level=1,
    )
    assert Schedule.from_maxtext(maxtext) == Schedule(
        skip=3,
        steps=5,
        every=100,
        processes=[0],
        tracing=Tracing(profiler="jax", advanced={"tpu_num_sparse_cores_to_trace": 2}),
    )
    nsys = Schedule.from_maxtext({"profiler": "nsys", "upload_all_profiler_results": True})
    assert (nsys.tracing.profiler, nsys.processes, nsys.every) == ("nsight", "all", None)
    with pytest.raises(ValueError, match="past the last step"):
        Schedule.from_maxtext({"profiler": "xplane", "steps": 1})
    assert Schedule.from_maxdiffusion(
        {"enable_profiler": True, "skip_first_n_steps_for_profiler": 4, "profiler_steps": 2}
    ) == Schedule(at=[4], steps=2, processes=[0])
    axlearn = {"start_trace_steps": [9, 5], "start_trace_process_indices": "all"}
    schedule = Schedule.from_axlearn(axlearn | {"tpu_trace_mode": "M", "host_tracer_level": 1})
    assert schedule == Schedule(
        at=[5, 9], steps=3, tracing=Tracing(host_tracer_level=1, advanced={"tpu_trace_mode": "M"})
    )
    assert [step for step in range(20) if schedule.starts(step, step)] == [5, 9]


@pytest.mark.parametrize("seed", range(10))
def test_samples_stay_within_budget_and_span_the_run(seed):
    rng = random.Random(seed)
    sampling, usual = Sampling(keep=8), 10 ** rng.uniform(-2, 1)
    pacer, now, spent, kept = Pacer(sampling, 0), 0.0, 0.0, []
    for count in range(300):
        cost = usual * rng.uniform(0.5, 1.5)
        now, spent = pacer.due(1) + cost, spent + cost
        pacer.charge(cost, now)
        assert count < 3 or spent <= sampling.budget * now
        kept.append(now)
        if len(kept) > sampling.keep:
            del kept[sample_to_drop(kept)]
    assert kept[-1] == now
    assert max(b - a for a, b in itertools.pairwise(kept)) < now * 2.5 / (sampling.keep - 1)
