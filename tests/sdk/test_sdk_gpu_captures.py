"""On a GPU, stopping JAX's profiler crashes a thread that launches work, so the job must pause.

These jobs use the CPU, and only claim to have a GPU.
"""

import pytest

from support.jobs import (
    JAX_MODEL,
    jobs_fixture,  # noqa: F401
    wait_for,
)
from support.program import ask, refusal

pytestmark = pytest.mark.slow

AS_ON_A_GPU = """
    import threading
    from stepscope.sdk.profilers.jax_session import JaxSession
    jax.default_backend = lambda: "gpu"
"""
SAYING_WHO_STOPS = """
    stop = JaxSession.stop
    def watched_stop(session, may_wait):
        say(threading.current_thread().name)
        stop(session, may_wait)
    JaxSession.stop = watched_stop
"""


def test_no_step_begins_while_the_profiler_stops(jobs):
    job = """
        stops, collect = [], JaxSession.collect
        def slow_collect(session):
            before = step
            profile = collect(session)
            time.sleep(0.05)  # A job that was not paused would take steps in this time.
            stops.append(step - before)
            return profile
        JaxSession.collect = slow_collect
        sampling = stepscope.Sampling(seconds=0.01, budget=0.9)
        run = stepscope.init("a", schedule=stepscope.Schedule(steps=2), sampling=sampling)
        step = 0
        while len(stops) < 3:
            with run.step(step):
                jax.block_until_ready(train_step(state))
                time.sleep(0.002)
                step += 1
        say(stops[:3])
    """
    assert jobs.run(JAX_MODEL, AS_ON_A_GPU, job) == [[0, 0, 0]]


def test_a_job_that_cannot_be_paused_gets_no_timed_capture(jobs):
    job = jobs.start(
        *(JAX_MODEL, AS_ON_A_GPU, SAYING_WHO_STOPS),
        """
        run = stepscope.init("a", sampling=stepscope.Sampling(seconds=0.05, budget=0.9))
        wait_until(lambda: told("stop"))
        """,
    )
    wait_for(lambda: job.warnings)
    assert "can crash a GPU job" in job.warnings[0]
    assert "mark steps with run.step" in refusal("capture", jobs.root / "a", "--duration", "100ms")
    job.tell("stop")
    assert job.end() == []


@pytest.mark.parametrize("call", ["run.log(loss=1.0, step=i)", "with run.step(i): pass"])
def test_a_timed_capture_is_stopped_by_the_jobs_own_thread(jobs, call):
    job = jobs.start(
        *(JAX_MODEL, AS_ON_A_GPU, SAYING_WHO_STOPS),
        f"""
        from stepscope.sdk.capture.window import State
        run = stepscope.init("a")
        manager = run._recorder.captures
        for i in range(4):
            {call}
            if i == 2:
                say("stepping")
                wait_until(lambda: manager.window and manager.window.state > State.RECORDING)
                jax.block_until_ready(train_step(state))
        say(manager.window is None)
        wait_until(lambda: told("stop"))
        """,
    )
    job.hear()
    assert ask("capture", jobs.root / "a", "--duration", "1ms").captures[0]["state"] == "complete"
    job.tell("stop")
    assert job.end() == ["MainThread", True]


def test_a_timed_request_does_not_stop_a_sample_while_the_job_launches(jobs):
    said = jobs.run(
        *(JAX_MODEL, AS_ON_A_GPU, SAYING_WHO_STOPS),
        """
        run = stepscope.init("a", sampling=stepscope.Sampling(budget=0.9))
        folder, manager, tries = Path(run.path), run._recorder.captures, []
        open_window = manager.open

        def watched_open(request):
            try:
                return open_window(request)
            finally:
                tries.append(request.name)

        manager.open = watched_open
        (folder / "requests").mkdir()
        while not list(folder.glob("plugins/profile/timed/*")):
            with run.step():
                if manager.window and "timed" not in tries:
                    (folder / "requests" / "timed.json").write_text('{"seconds": 0.01}')
                    wait_until(lambda: "timed" in tries)
                time.sleep(0.005)
        """,
    )
    assert len(said) >= 2 and set(said) == {"MainThread"}
