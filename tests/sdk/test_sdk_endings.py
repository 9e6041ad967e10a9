"""How a job ends, by exiting, failing or a signal, and what its run then says."""

import signal
import statistics

import pytest

from support.jobs import ENDLESS, jobs_fixture, phase, series, settings, values, wait_for  # noqa: F401
from support.program import ask, by, column, pick

# The job's last code, its exit status, and the phase and reason of its run.
USUAL_ENDINGS = [
    ("sys.exit(0)", 0, "completed", None),
    ("sys.exit(3)", 3, "failed", "exit status 3"),
    ("try: {}[5]\nfinally: run.finish()", 1, "failed", "KeyError: 5"),
    ("run.finish(); sys.exit(1)", 1, "failed", "exit status 1"),
    ("sys.executable = '/absent'", 0, "ended", "its exit status is not known"),
    ("1 / 0", 1, "failed", "ZeroDivisionError: division by zero"),
    ("with run: raise SystemExit(2)", 2, "failed", "exit status 2"),
    ("raise KeyboardInterrupt", -signal.SIGINT, "failed", "KeyboardInterrupt"),
    ("if os.fork() == 0: sys.exit(4)\nos.wait()", 0, "completed", None),
]
RARE_ENDINGS = [
    ("try: sys.exit(3)\nexcept SystemExit: pass", 0, "completed", None),
    ("raise SystemExit(1)", 1, "failed", "exit status 1"),
    ("exit(1)", 1, "failed", "exit status 1"),
    ("raise SystemExit('no data')", 1, "failed", "exit status 1"),
    ("raise SystemExit", 0, "completed", None),
    ("assert sys.exit.__module__ == 'sys'", 0, "completed", None),
    ("try: sys.exit(3)\nexcept SystemExit: raise SystemExit(0)", 0, "completed", None),
    ("try: sys.exit(0)\nexcept SystemExit: raise SystemExit(5)", 5, "failed", "exit status 5"),
    ("try: sys.exit(2)\nfinally: run.finish()", 2, "failed", "exit status 2"),
    ("try: sys.exit(0)\nfinally: run.finish()", 0, "completed", None),
    ("try: {}[5]\nexcept KeyError:\n  with run: pass", 0, "completed", None),
    ("with run: pass\nsys.exit(3)", 3, "failed", "exit status 3"),
    ("run.finish(); {}[5]", 1, "failed", "KeyError: 5"),
    (
        "def f():\n  try: return 1\n  finally: run.finish()\nexit(f())",
        1,
        "failed",
        "exit status 1",
    ),
    ("import atexit; atexit.register(run.finish); {}[5]", 1, "failed", "KeyError: 5"),
    ("import atexit; atexit.register(run.finish); exit(2)", 2, "failed", "exit status 2"),
    ("import atexit; atexit.register(run.finish)", 0, "completed", None),
    ("run.finish(KeyError(5))", 0, "failed", "KeyError: 5"),
    ("run.finish(KeyError(5)); sys.exit(1)", 1, "failed", "KeyError: 5"),
    ("run.finish()\nif os.fork() == 0: sys.exit(4)\nos.wait()", 0, "completed", None),
    ("sys.excepthook = lambda *_: None\n{}[5]", 1, "failed", "KeyError: 5"),
]


@pytest.mark.parametrize(
    ("code", "status", "expected", "reason"),
    [*USUAL_ENDINGS, *(pytest.param(*case, marks=pytest.mark.slow) for case in RARE_ENDINGS)],
)
def test_how_it_ended(jobs, code, status, expected, reason):
    jobs.run("run = stepscope.init('a'); run.log(loss=2.0, step=1)", code, status=status)
    (process,) = ask("runs", "show", jobs.root / "a").processes
    assert pick(process, "phase", "reason") == (expected, reason)
    assert column(series(jobs.root / "a", "loss"), "value") == [2]


@pytest.mark.parametrize("last", ["run.finish()", "pass"])
def test_a_failed_exit_is_the_last_runs_alone(jobs, last):
    jobs.run(
        "for name in 'ab': stepscope.init(name).finish()",
        f"run = stepscope.init('c'); {last}; sys.exit(1)",
        status=1,
    )
    assert [phase(jobs.root / name) for name in "abc"] == ["completed", "completed", "failed"]


def test_sigterm_is_preemption_and_loses_nothing(jobs):
    job = jobs.start("run = stepscope.init('a')", ENDLESS)
    while job.hear() < 5:
        pass
    assert phase(jobs.root / "a") == "active"
    job.process.terminate()
    last = max([5, *job.end(-signal.SIGTERM)])
    assert phase(jobs.root / "a") == "preempted"
    assert set(values(jobs.root / "a", "loss")) >= set(range(last + 1))


@pytest.mark.parametrize("order", [1, -1], ids=["handler first", "init first"])
def test_the_jobs_own_handler_still_decides(jobs, order):
    lines = ["signal.signal(15, lambda *_: Path('go').touch())", "run = stepscope.init('a')"]
    job = jobs.start(
        *lines[::order],
        """
        from stepscope.sdk.shutdown import hooks
        hooks._HANDLER_SECONDS = 0.01
        say("ready")
        wait_until(lambda: told("go") and run._recorder.status.terminated)
        time.sleep(0.2)  # By now the SDK would have ended the job, if it meant to.
        run.log(saved=1.0, step=9)
        """,
    )
    job.hear()
    job.process.terminate()
    job.end()
    assert (phase(jobs.root / "a"), values(jobs.root / "a", "saved")) == ("preempted", {9: 1})


def test_sigterm_ends_a_job_that_is_stuck_in_native_code(jobs):
    job = jobs.start("""
        import ctypes
        run = stepscope.init("a")
        run.log(loss=1.0, step=0)
        lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
        libc.pthread_mutex_lock(lock)
        say("ready")
        libc.pthread_mutex_lock(lock)
    """)
    job.hear()
    wait_for(lambda: series(jobs.root / "a", "loss"))
    job.process.terminate()
    job.end(-signal.SIGTERM)
    assert phase(jobs.root / "a") == "preempted"


def test_sigkill_keeps_what_was_stored_and_a_restart_resumes(jobs):
    job = jobs.start("run = stepscope.init('a', group='g', config={'lr': 1})", ENDLESS)
    run = jobs.root / "a"
    while job.hear() < 30:
        pass
    wait_for(lambda: len(series(run, "loss")) > 25)
    job.process.kill()
    job.end(-signal.SIGKILL)
    before = ask("runs", "list", run).runs[0]
    kept = values(run, "loss")
    assert before["phase"] == "lost"
    assert list(kept) == list(range(len(kept)))

    jobs.run("""
        run = stepscope.init("a", config={"lr": 1})
        for i in range(20, 25):
            with run.step(i):
                run.log(loss=-i)
    """)
    after = ask("runs", "show", run)
    assert pick(after.run[0], "phase", "step", "group") == ("completed", 24, "g")
    assert (after.run[0]["created"], after.processes[0]["attempt"]) == (before["created"], 2)
    assert settings(run) == {"lr": 1}
    rows = series(run, "loss")
    current = [*range(20), *range(-20, -25, -1)]
    assert len(rows) == len(kept) + 5
    assert [row["value"] for row in rows if not row["superseded"]] == current
    assert by(after.averages, "name")["loss"]["mean"] == pytest.approx(statistics.mean(current))
