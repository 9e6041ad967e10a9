"""Step times, rates and `Trigger`, against a simulated clock and device."""

import json
import random
import statistics

import pytest

from stepscope.sdk.base.problems import Problems
from stepscope.sdk.metrics.log import MetricLog
from stepscope.sdk.metrics.step_times import StepTimes, Timing, Workload
from support.jobs import (
    FAKE_CLOCK,
    captures,
    jobs_fixture,  # noqa: F401
    values,
)
from support.program import ask, by, pick


def test_step_time_gap_throughput_and_mfu(jobs):
    jobs.run(
        FAKE_CLOCK,
        """
        run = stepscope.init("a", flops_per_step=1e9, peak_flops=1e11)
        for i in range(12):
            clock.now += 0.25
            with run.step(i) as step:
                clock.now += 1 + i
                step.tokens = 100 * i
        """,
    )
    run = jobs.root / "a"
    seconds = {0: 1} | {i: 1.25 + i for i in range(1, 12)}
    assert values(run, "step_time") == seconds
    assert values(run, "step_gap") == {0: 0} | dict.fromkeys(range(1, 12), 0.25)
    assert values(run, "throughput") == pytest.approx({i: 100 * i / s for i, s in seconds.items()})
    assert values(run, "mfu") == pytest.approx({i: 1 / s for i, s in seconds.items()})
    average = by(ask("runs", "show", run).averages, "name")["step_time"]
    assert pick(average, "points", "left_out", "mean") == (11, 1, pytest.approx(7.25))


# The device works through a queue. Waiting for a result moves the waiting thread's clock on.
LOOP = """
    import types
    from stepscope.sdk.base import frameworks

    class Result:
        size, shape = 1, ()
        def __init__(self, ready_at):
            self.ready_at = ready_at
        def is_deleted(self):
            return False
        def is_ready(self):
            return clock.now >= self.ready_at
        def block_until_ready(self):
            clock.now = max(clock.now, self.ready_at)
        def __float__(self):
            self.block_until_ready()
            return 1.0

    loss = Result(clock.now)
    device = types.SimpleNamespace(live_arrays=lambda: [loss], process_count=lambda: 1)
    frameworks.started_jax = lambda: device if threading.get_ident() == main else None
    main = threading.get_ident()

    run = stepscope.init("a", tokens_per_step=1000, trigger=stepscope.Trigger(steps=2))
    for i in range(61):
        with run.step(i):
            loss = Result(max(clock.now, loss.ready_at) + (15 if i == {slow} else 1))
            clock.now += 1 / 1024
            if i % 10 == 0:
                {inside}
        if i % 10 == 0:
            {after}
        run._recorder.reader.wake.set()
        wait_until(lambda: not run._recorder.reader.queue)
"""


@pytest.mark.parametrize(
    ("inside", "after"),
    [
        ("pass", "run.log(loss=float(loss))"),
        ("float(loss)", "pass"),
        ("pass", "run.log(loss=loss); float(loss)"),
    ],
)
def test_a_loop_that_reads_its_loss_every_tenth_step(jobs, inside, after):
    jobs.run(FAKE_CLOCK, LOOP.format(inside=inside, after=after, slow=None))
    assert values(jobs.root / "a", "step_time") == dict.fromkeys(range(61), 1)
    shown = ask("runs", "show", jobs.root / "a")
    throughput = by(shown.averages, "name")["throughput"]
    assert pick(throughput, "points", "mean", "median") == (60, 1000, 1000)
    assert shown.captures == []


def test_a_slow_step_is_still_found_in_such_a_loop(jobs):
    jobs.run(FAKE_CLOCK, LOOP.format(inside="pass", after="float(loss)", slow=33))
    assert values(jobs.root / "a", "step_time") == dict.fromkeys(range(61), 1) | {33: 15}
    assert list(captures(jobs.root / "a")) == ["slow_step_33"]


@pytest.mark.parametrize("seed", range(20))
def test_whichever_completions_are_seen_work_and_time_add_up(seed):
    """A simulated device works through a queue, and the host waits for it now and then."""
    rng, problems = random.Random(seed), Problems("a")
    log = MetricLog(1 << 20, problems)
    times = StepTimes(log, Workload(), problems)
    times.main_kind = "train"
    period, seen = rng.choice([1, 3, 10, 50]), rng.choice([0.05, 0.5, 1])
    host = device = 1.0
    tokens = 0
    for number in range(301):
        step = Timing()
        step.kind, step.number, step.disturbed, step.ahead = "train", number, False, True
        step.tokens, step.flops = rng.randrange(100), None
        step.since = step.begin = host
        step.end = host = (device if number % period == 1 % period else host) + 0.001
        device = max(device, host) + rng.uniform(0.05, 0.1)
        tokens += step.tokens
        times.add(step)
        if number in (0, 300) or rng.random() < seen:
            times.complete(device, waited=True)
    times.flush()
    rows = [json.loads(line)["values"] for line in log.rows]
    assert len(rows) == 301 and problems.entries() == []
    assert sum(row["step_time"] for row in rows) == pytest.approx(device - 1)
    assert sum(row["throughput"] * row["step_time"] for row in rows) == pytest.approx(tokens)
    assert 0.05 < statistics.median(row["step_time"] for row in rows) < 0.101


@pytest.mark.parametrize(
    ("idle_at", "expected"), [(3.31, [2.11, 0.1, 0.1]), (3.03, [2.01] + [0.01] * 2)]
)
def test_a_warmup_whose_end_is_seen_late_overlaps_no_later_step(idle_at, expected):
    """Step 0 compiles for 2 s, and each step takes the host 10 ms. The reader wakes at 3.5 s."""
    problems = Problems("a")
    log = MetricLog(1 << 20, problems)
    times = StepTimes(log, Workload(), problems)
    ends = [1, 3.01, 3.02, 3.03]
    for number, seen in enumerate([3.5, 3.501, idle_at]):
        step = Timing()
        step.kind, step.number, step.disturbed, step.ahead = "train", number, False, True
        step.tokens = step.flops = None
        step.since = step.begin = ends[number]
        step.end = ends[number + 1]
        times.add(step)
        times.complete(seen, waited=False)
    times.flush()
    rows = [json.loads(line) for line in log.rows]
    assert [row["values"]["step_time"] for row in rows] == pytest.approx(expected)
    assert [row.get("warmup", False) for row in rows] == [True, False, False]
