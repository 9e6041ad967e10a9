"""The SDK records pauses without being asked, and they appear in captures and in the verdict."""

import pytest

from support.jobs import JAX_MODEL, captures, jobs_fixture  # noqa: F401
from support.program import ask, by, column, pick

pytestmark = pytest.mark.slow


def test_a_jax_loop_has_its_pauses_named_with_no_annotation(jobs):
    jobs.run(
        JAX_MODEL,
        """
        import gc, orbax.checkpoint as ocp

        def stream():
            for step in range(70):
                time.sleep(0.7 * (step == 20))
                yield step

        def publish():
            time.sleep(0.7)

        def main():
            run = stepscope.init("a", schedule=stepscope.Schedule(at=[58], steps=5))
            saver = ocp.Checkpointer(ocp.StandardCheckpointHandler())
            heap = [[] for _ in range(1_000_000)]
            for step in stream():
                with run.step(step):
                    train_step(jnp.ones((65, 65)) if step == 30 else state)[1].block_until_ready()
                    time.sleep(0.01)
                    step == 40 and publish()
                    step in (50, 60) and gc.collect()
                    step == 61 and saver.save(Path("saved").absolute(), [state])

        main()
        """,
    )
    run = jobs.root / "a"
    slow = by(ask("runs", "goodput", run).slow_steps, "step")
    causes = ["data-wait", "compilation", "other", "garbage-collection", "checkpoint"]
    assert [slow[step]["cause"] for step in (20, 30, 40, 50, 61)] == causes
    assert [slow[step]["name"].split()[0] for step in (20, 40, 61)] == [
        "stream",
        "publish",
        "Orbax",
    ]
    assert "train_step" in column(ask("runs", "events", run).events, "name")
    names = column(ask("sql", run, "SELECT DISTINCT name FROM events").result, "name")
    assert {"garbage collection", "checkpoint: Orbax"} <= set(names)


def test_a_triggered_capture_does_not_hide_the_recompilation_before_it(jobs):
    job = """
        run = stepscope.init("a", trigger=stepscope.Trigger(factor=20, min_excess=0.5, limit=1))
        slow_to_trace = jax.jit(lambda x: time.sleep(1.5) or x + 1)
        for step in range(80):
            with run.step(step):
                jax.block_until_ready(slow_to_trace(state) if step == 70 else train_step(state))
            time.sleep(0.01)
    """
    jobs.run(JAX_MODEL, job)
    assert list(captures(jobs.root / "a")) == ["slow_step_70"]
    answer = ask("report", jobs.root / "a")
    assert pick(by(answer.findings, "subject")["<lambda>"], "code", "severity") == (
        "recompile",
        "high",
    )


def test_the_job_can_name_its_own_pauses_and_its_loader(jobs):
    jobs.run(
        """
        run = stepscope.init("a")
        for batch in run.batches(time.sleep(0.01) or i for i in range(5)):
            with run.step(batch), run.pause("upload", 'to "the" hub'):
                time.sleep(0.002)
        assert list(stepscope.init(enabled=False).batches("ab")) == ["a", "b"]
        """
    )
    events = ask("runs", "events", jobs.root / "a").events
    loads = [row for row in events if row["cause"] == "data-wait" and row["duration_ms"] >= 10]
    assert len(loads) >= 5
    assert column(events, "name").count('upload: to "the" hub') == 5


def test_start_up_counts_from_the_launch_of_the_process(jobs):
    jobs.run("time.sleep(1)\nwith stepscope.init('a').step(): pass")
    assert (
        by(ask("runs", "goodput", jobs.root / "a").goodput, "class")["start-up"]["seconds"] > 0.98
    )
