"""A job's worker processes, forked or spawned."""

import pytest

from support.jobs import (
    jobs_fixture,  # noqa: F401
    series,
    values,
)
from support.program import ask, column, pick


@pytest.mark.slow
def test_workers_of_multiprocessing(jobs):
    job = jobs.start("""
        import multiprocessing
        run = stepscope.init("parent")

        def work(name):
            run.log(stray=1.0)
            stepscope.init(name).log(loss=1.0, step=0)
            assert name == "fork"

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                worker = multiprocessing.get_context(method).Process(target=work, args=[method])
                worker.start()
                worker.join()
    """)
    job.end()
    runs = ask("runs", "list", jobs.root).runs
    assert {row["run"]: row["phase"] for row in runs} == {
        "parent": "completed",
        "fork": "completed",
        "spawn": "failed",
    }
    assert column(series(jobs.root / "parent", "stray"), "value") == [1]
    assert sum("spawned worker's metrics are left out" in line for line in job.warnings) == 1
    assert ask("runs", "show", jobs.root / "parent").processes[0]["attempt"] == 1


def test_forked_workers_log_to_their_parents_run(jobs):
    job = jobs.start("""
        import multiprocessing
        run = stepscope.init("a")

        def work(item):
            run.log({"nested": {"square": item**2}}, step=item)
            stepscope.current_run().log(where=float("nan"))
            assert stepscope.init("a") is run

        with run.step(7), multiprocessing.get_context("fork").Pool(3) as pool:
            pool.map(work, range(500))
        if os.fork() == 0:
            wait_until(lambda: told("finished"))
            run.log(late=1.0)
            os._exit(0)
        run.finish()
        Path("finished").touch()
        os.wait()
    """)
    job.end()
    run = jobs.root / "a"
    assert values(run, "nested/square") == {item: item**2 for item in range(500)}
    assert [pick(row, "step", "nonfinite") for row in series(run, "where")] == [(7, "NaN")] * 500
    (warning,) = job.warnings
    assert "its run has ended" in warning
