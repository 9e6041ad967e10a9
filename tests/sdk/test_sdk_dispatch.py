"""Real JAX, whose steps are computed after the host has moved on. bench/sdk.py has the timings."""

import pytest

from support.jobs import (
    jobs_fixture,  # noqa: F401
    series,
    steps_in,
    trained,
    values,
)
from support.program import ask, column

MODEL = """
    import jax, jax.numpy as jnp

    def compute(x):
        x = jax.lax.fori_loop(0, 10, lambda _, y: jnp.tanh(y @ y.T), x)
        return x, x.mean()
"""


@pytest.mark.slow
@pytest.mark.parametrize("donated", [(), (0,)])
def test_step_times_cover_the_devices_work(jobs, donated):
    """Both bounds follow from the order of events, so they hold however busy the machine is."""
    ((at_least, at_most, losses),) = jobs.run(
        MODEL,
        f"""
        train_step = jax.jit(compute, donate_argnums={donated})
        state, _ = jax.block_until_ready(train_step(jnp.eye(200)))
        run = stepscope.init("a", tokens_per_step=1000)
        losses, before = [], time.perf_counter()
        for i in range(20):
            with run.step(i):
                first = busy = time.perf_counter() if i == 0 else first
                state, loss = train_step(state)
            run.log(loss=loss)
            losses.append(loss)
            if i == 10:
                float(loss)
        while (now := time.perf_counter()) and not loss.is_ready():
            busy = now
            time.sleep(0.001)
        run.finish()
        say([busy - first, time.perf_counter() - before, [float(loss) for loss in losses]])
        """,
    )
    seconds = values(jobs.root / "a", "step_time")
    assert list(seconds) == list(values(jobs.root / "a", "throughput")) == list(range(20))
    assert at_least <= sum(seconds.values()) <= at_most
    assert list(values(jobs.root / "a", "loss").values()) == losses


@pytest.mark.slow
def test_in_a_capture_each_steps_marker_covers_its_computation(jobs):
    jobs.run(
        MODEL,
        """
        train_step, add_one = jax.jit(compute), jax.jit(lambda n: n + 1, donate_argnums=0)
        state, count = jnp.eye(200), jnp.zeros(())
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=2, steps=4))
        for i in range(6):
            with run.step(i):
                count = add_one(count)
                state, loss = train_step(state)
            run.log(loss=loss, count=count)
        """,
    )
    assert steps_in(jobs.root / "a") == [trained(2, 5)]
    query = """SELECT count(*) AS rounds FROM events m JOIN events e
        ON e.start_ps >= m.start_ps AND e.start_ps + e.duration_ps <= m.start_ps + m.duration_ps
        WHERE m.name LIKE 'train%' AND e.name LIKE '%tanh%' AND e.name NOT LIKE 'end:%'
        GROUP BY m.start_ps"""
    assert column(ask("sql", jobs.root / "a", query).result, "rounds") == [10] * 4
    assert values(jobs.root / "a", "count") == {i: i + 1 for i in range(6)}


def test_no_donated_array_is_lost(jobs):
    job = jobs.start("""
        import jax, jax.numpy as jnp
        advance = jax.jit(lambda state: jax.tree.map(lambda n: n + 1, state), donate_argnums=0)
        state = jax.block_until_ready(advance({"count": jnp.zeros(()), "tokens": jnp.ones(())}))
        run = stepscope.init("a")
        for i in range(40):
            with run.step(i, tokens=state["tokens"]) as step:
                run.log(before=state["count"], listed=[state["count"]])
                state = advance(state)
            run.log(count=state["count"])
            run.log(count=state["count"], kind="again")
            if i % 20 == 0:
                run.log(seldom=state["count"])
    """)
    job.end()
    run = jobs.root / "a"
    assert job.warnings == []
    assert values(run, "before") == values(run, "listed") == {i: i + 1 for i in range(40)}
    assert values(run, "count", "--kind", "train") == {i: i + 2 for i in range(40)}
    assert values(run, "seldom") == {0: 2, 20: 22}
    assert len(series(run, "throughput")) == 40
