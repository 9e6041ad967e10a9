"""Logged metrics, from jobs without a framework."""

from support.jobs import (
    PYTHON,
    jobs_fixture,  # noqa: F401
    series,
    values,
    wait_for,
)
from support.program import ask, pick


def test_a_run_from_start_to_end(jobs):
    code = """
        run = stepscope.init("llama 8b", group="sweep", config={"lr": 3e-4})
        assert stepscope.init("llama 8b") is run and stepscope.init() is run
        for i in range(5):
            with run.step(i):
                run.log(inside=i)
            loss = [1.5, float("nan"), float("inf"), -1e-300, 7][i]
            run.log({"grad": {"norm": i / 4}}, loss=loss)
        for i in range(2):
            with run.step(i, kind="eval"):
                pass
            run.log(accuracy=[0.5, 0.25])
        run.log(late=True, step=3)
        say([name for name in ("jax", "torch", "numpy", "fsspec") if name in sys.modules])
    """
    (frameworks,) = jobs.run(code, python=PYTHON)
    run = jobs.root / "llama 8b"
    assert frameworks == []
    (listed,) = ask("runs", "list", jobs.root).runs
    assert pick(listed, "run", "group", "phase", "step", "captures", "problems") == (
        *("llama 8b", "sweep", "completed"),
        *(4, 0, 0),
    )
    assert [pick(row, "step", "value", "nonfinite") for row in series(run, "loss")] == [
        (0, 1.5, None),
        (1, None, "NaN"),
        (2, None, "Infinity"),
        (3, -1e-300, None),
        (4, 7, None),
    ]
    assert values(run, "inside") == {i: i for i in range(5)}
    assert values(run, "grad/norm") == {i: i / 4 for i in range(5)}
    assert values(run, "late") == {3: 1}
    assert {pick(row, "name", "kind", "value") for row in series(run, "accuracy*")} == {
        ("accuracy", "eval", 0.375),
        ("accuracy/0", "eval", 0.5),
        ("accuracy/1", "eval", 0.25),
    }
    assert (len(series(run, "step_time")), len(series(run, "eval/step_time"))) == (5, 2)
    assert 0 < series(run, "host_memory_utilization")[0]["value"] < 100
    assert 2**20 < series(run, "process_memory_bytes")[0]["value"] < 2**30


def test_logging_never_waits_for_a_value_and_never_raises(jobs):
    job = jobs.start("""
        import threading
        computed = threading.Event()

        class OnDevice:
            def __float__(self):
                assert threading.current_thread() is not threading.main_thread()
                computed.wait()
                return 4.0

        run = stepscope.init("a")
        for i in range(3):
            with run.step("first" if i == 0 else None):
                run.log(slow=OnDevice(), plain=1.0, text="hello", thing=object(), nothing=None)
        run.log(5)
        with run.profile("no framework", processes="some"), run.profile("../up"):
            say("logged")
        wait_until(lambda: told("go"))
        computed.set()
    """)
    run = jobs.root / "a"
    job.hear()
    wait_for(lambda: len(series(run, "plain")) == 3)
    job.tell("go")
    job.end()
    assert values(run, "slow") == {0: 4, 1: 4, 2: 4}
    shown = ask("runs", "show", run)
    assert sorted(pick(row, "code", "count") for row in shown.problems) == [
        ("capture-failed", 2),
        ("metric-unreadable", 1),
        ("metric-unreadable", 3),
        ("metric-unreadable", 3),
        ("step-unreadable", 1),
    ]
    assert len(job.warnings) == 5
    assert [pick(row, "capture", "state") for row in shown.captures] == [("up", "failed")]


def test_an_evaluations_results_lie_over_the_loss(jobs):
    jobs.run("""
        run = stepscope.init("a")

        def evaluate(result):
            for batch in range(10):
                with run.step(batch, kind="eval"):
                    pass
            run.log(eval_loss=result, loss=-result)

        evaluate(3.0)
        run.log(lr=0.0, step=0)
        for i in range(1, 21):
            with run.step(i):
                pass
            run.log(loss=1 / i, lr=i / 100)
            if i in (9, 20):
                evaluate(2 / i)
                run.log(given=1.0, step=i)
                run.log(named=1.0, kind="eval")
    """)
    run = jobs.root / "a"
    assert values(run, "eval_loss") == {1: 3, 9: 2 / 9, 20: 2 / 20}
    assert values(run, "loss", "--kind", "train") == {i: 1 / i for i in range(1, 21)}
    assert values(run, "lr") == {i: i / 100 for i in range(21)}
    assert values(run, "given") == values(run, "named") == {9: 1, 20: 1}
    averages = ask("runs", "show", run).averages
    assert [pick(row, "name", "kind") for row in averages if row["name"] in ("lr", "given")] == [
        ("given", "train"),
        ("lr", "train"),
    ]


def test_a_job_that_only_evaluates_keeps_its_batches_numbers(jobs):
    jobs.run("""
        run = stepscope.init("a")
        for batch in range(3):
            with run.step(batch, kind="eval"):
                pass
            run.log(accuracy=batch / 4)
    """)
    assert values(jobs.root / "a", "accuracy") == {0: 0, 1: 0.25, 2: 0.5}
