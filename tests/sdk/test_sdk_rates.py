"""Step times, rates and `Trigger` where the host runs ahead of the device."""

import json
import random
import statistics

import pytest

from stepscope.sdk.base.problems import Problems
from stepscope.sdk.metrics.log import MetricLog
from stepscope.sdk.metrics.step_times import StepTimes, Timing, Workload
from support.jobs import captures, jobs_fixture, values  # noqa: F401
from support.program import ask, by

LOOP = """
    import functools, jax, jax.numpy as jnp

    @functools.partial(jax.jit, donate_argnums={donated})
    def train_step(x, rounds):
        x = jax.lax.fori_loop(0, rounds, lambda _, y: jnp.tanh(y @ y.T), x)
        return x, x.mean()

    state, _ = jax.block_until_ready(train_step(jnp.eye(300), 1))
    # Beyond what a busy machine does to one step, and well within what ten steps take.
    trigger = stepscope.Trigger(factor=6, steps=2)
    run = stepscope.init("a", tokens_per_step=1000, trigger=trigger)
    clock = {{}}
    for i in range(61):
        with run.step(i):
            state, loss = train_step(state, 300 if i == {slow} else 20)
            if i % 10 == 0:
                {inside}
        if i % 10 == 0:
            {after}
            clock[i] = time.perf_counter()
    say(clock[60] - clock[0])
"""


@pytest.mark.parametrize(
    ("inside", "after", "donated"),
    [
        ("pass", "run.log(loss=float(loss))", ()),
        ("float(loss)", "pass", ()),
        ("pass", "run.log(loss=loss); float(loss)", (0,)),
    ],
)
def test_a_loop_that_reads_its_loss_every_tenth_step(jobs, inside, after, donated):
    (seconds,) = jobs.run(LOOP.format(inside=inside, after=after, donated=donated, slow=None))
    truth = 60 * 1000 / seconds
    assert captures(jobs.root / "a") == {}
    throughput = by(ask("runs", "show", jobs.root / "a").averages, "name")["throughput"]
    assert throughput["points"] == 60
    assert throughput["mean"] == pytest.approx(truth, rel=0.1)
    assert truth / 3 < throughput["median"] < truth * 3


def test_a_slow_step_is_still_found_in_such_a_loop(jobs):
    jobs.run(LOOP.format(inside="pass", after="float(loss)", donated=(), slow=33))
    seconds = values(jobs.root / "a", "step_time")
    assert max(range(1, 40), key=seconds.get) == 33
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
