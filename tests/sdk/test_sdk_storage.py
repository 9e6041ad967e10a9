"""A root that cannot be written to."""

from support.jobs import (
    jobs_fixture,  # noqa: F401
    phase,
    values,
    wait_for,
)
from support.program import ask, column


def test_an_unwritable_root_is_logged_once_retried_and_shown(jobs):
    jobs.root.touch()  # A file where the folder should be stops even the superuser.
    job = jobs.start("""
        run = stepscope.init("a")
        for i in range(150):
            run.log(loss=i, step=i)
        wait_until(lambda: any(p["count"] > 1 for p in run._recorder.problems.entries()))
        say("failed twice")
        wait_until(lambda: told("go"))
    """)
    job.hear()
    jobs.root.unlink()
    run = jobs.root / "a"
    wait_for((run / "processes" / "0.json").exists)
    job.tell("go")
    job.end()
    (warning,) = job.warnings
    assert str(jobs.root) in warning and "Not a directory" in warning
    (problem,) = ask("runs", "show", run).problems
    assert problem["code"] == "storage-failed" and problem["count"] > 1
    assert list(values(run, "loss")) == list(range(150))


def test_what_could_not_be_stored_is_kept_for_upload(jobs):
    jobs.root.touch()
    job = jobs.start("stepscope.init('a', exit_timeout=0.1).log(loss=3.0, step=1)")
    job.end()
    jobs.root.unlink()
    ask(*job.warnings[-1].partition("with: stepscope ")[2].split())
    assert (phase(jobs.root / "a"), values(jobs.root / "a", "loss")) == ("completed", {1: 3})


def test_a_disk_that_fills_in_the_middle_of_a_line(jobs):
    jobs.run("""
        import resource
        run = stepscope.init("a")
        resource.setrlimit(resource.RLIMIT_FSIZE, (5001, -1))
        for i in range(500):
            run.log(loss=i / 7, step=i)
        wait_until(lambda: "storage-failed" in Path("runs/a/processes/0.json").read_text())
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    """)
    answer = ask("runs", "metrics", jobs.root / "a", "--name", "loss")
    assert (column(answer.metrics, "value"), answer.caveats) == ([i / 7 for i in range(500)], {})
