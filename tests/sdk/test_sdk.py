"""Runs and metrics, from jobs without a framework."""

import statistics
import subprocess

import pytest

from support.jobs import ENDLESS, jobs_fixture, phase, series, settings, values, wait_for  # noqa: F401
from support.program import ask, by, column, pick


def test_a_run_from_start_to_end(jobs):
    (frameworks,) = jobs.run("""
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
    """)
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


def test_step_time_throughput_and_mfu_match_the_jobs_own_clock(jobs):
    (clock,) = jobs.run("""
        run = stepscope.init("a", flops_per_step=1e9, peak_flops=1e11)
        clock = []
        for i in range(12):
            time.sleep(0.01)
            with run.step(i) as step:
                time.sleep(0.02)
                step.tokens = 100 * i
            clock.append(time.perf_counter())
        say(clock)
    """)
    run = jobs.root / "a"
    seconds = values(run, "step_time")
    errors = [seconds[i] - (clock[i] - clock[i - 1]) for i in range(1, 12)]
    assert abs(statistics.median(errors)) < 1e-3
    assert all(0.01 <= values(run, "step_gap")[i] <= seconds[i] - 0.02 for i in (1, 11))
    assert values(run, "throughput") == pytest.approx({i: 100 * i / s for i, s in seconds.items()})
    assert values(run, "mfu") == pytest.approx({i: 1 / s for i, s in seconds.items()})
    average = by(ask("runs", "show", run).averages, "name")["step_time"]
    assert pick(average, "points", "left_out") == (11, 1)
    assert average["mean"] == pytest.approx(statistics.mean(seconds[i] for i in range(1, 12)))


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
        while not told("go"):
            time.sleep(0.01)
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


def test_configuration_keeps_types_and_loses_secrets(jobs):
    subprocess.run(["git", "init", "-q", jobs.folder], check=True)
    git = ["git", "-C", jobs.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    issued = "SECRET-" + "x9Q" * 4
    jobs.run(
        """
        import argparse, dataclasses, enum

        @dataclasses.dataclass
        class Model:
            layers: int = 12
            dims: tuple = (1, 2.0)
            dtype: object = enum.Enum("Type", "BF16").BF16

        config = {
            "model": Model(), "flags": argparse.Namespace(fast=True, path=Path("/data")),
            "one": 1.0, "none": None, "huge": 2**70, "limit": float("inf"), 3: "\\ud800",
            "tokenizer_path": "a", "max_tokens": 5, "eos_token": "</s>", "pad_token_id": 0,
            "rng_key": 7, "key_dim": 64, "author": "b",
            "hf_access_token": sys.argv[-1], "wandb": {"apiKey": "SECRET", "project": "p"},
            "DB_PASSWORD": 12345, "credentials": {"user": "SECRET"},
            "stores": [{"secret": "SECRET"}],
            "url": "https://me:SECRET@example.com/x?X-Amz-Signature=SECRET&a=1",
            "extra": "--lr=1 --api-key=SECRET",
        }
        config["itself"] = config
        stepscope.init("a", config=config)
        """,
        arguments=["hf_token=SECRET", "--password", "SECRET", "--steps", "5", issued],
        XLA_FLAGS="--xla_dump_to=/tmp/dump",
        JAX_SECRET="SECRET",
    )
    run = jobs.root / "a"
    stored = "".join(f.read_text() for f in run.rglob("*") if f.is_file())
    assert "SECRET" not in stored.replace("JAX_SECRET", "")
    config = settings(run)
    assert config == {
        **{"model.layers": 12, "model.dims": [1, 2.0], "model.dtype": "BF16"},
        **{"flags.fast": True, "flags.path": "/data", "one": 1.0, "none": None},
        **{"huge": str(2**70), "limit": "Infinity", "3": "?", "itself": "..."},
        **{"tokenizer_path": "a", "max_tokens": 5, "eos_token": "</s>", "pad_token_id": 0},
        **{"rng_key": 7, "key_dim": 64, "author": "b", "wandb.project": "p"},
        **dict.fromkeys(["hf_access_token", "wandb.apiKey", "DB_PASSWORD", "credentials"], "***"),
        "stores": [{"secret": "***"}],
        "url": "https://***@example.com/x?X-Amz-Signature=***&a=1",
        "extra": "--lr=1 --api-key=***",
    }
    assert (type(config["one"]), type(config["model.layers"])) == (float, int)
    source = settings(run, "source")
    assert source["commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:-1]
    assert source["command"][2:] == ["hf_token=***", "--password", "***", "--steps", "5", "***"]
    assert settings(run, "software")["variables.XLA_FLAGS"] == "--xla_dump_to=/tmp/dump"


def test_wrong_arguments_fail_at_init_and_write_nothing(jobs):
    wrong = [
        *(f"init({name!r})" for name in ("../up", "a/b", "/abs", "..", "", ".hidden", 5)),
        *(f"init('a', {argument})" for argument in (
            "config=3", "group=1", "root='ftp://x/y'", "root='gs://'", "root=4", "schedule={}",
            "rank=-1", "rank=2, world_size=2", "tokens_per_step=0", "upload_interval='soon'",
            "sampling=0.01", "colour=1",
        )),
        *("Schedule(steps=0)", "Schedule(skip=1.5)", "Schedule(steps=5, every=3)"),
        *("Schedule(at='5')", "Schedule(processes=[])", "Sampling(budget=1)", "Trigger(factor=1)"),
        *("Tracing(profiler='tf')", "Tracing(host_tracer_level=4)"),
    ]  # fmt: skip
    passed = jobs.run(f"""
        for call in {wrong!r}:
            try:
                eval("stepscope." + call)
                say(call)
            except (TypeError, ValueError):
                pass
    """)
    assert (passed, jobs.root.exists()) == ([], False)


@pytest.mark.parametrize(
    ("argument", "variables"), [("enabled=False", {}), ("", {"STEPSCOPE_DISABLED": 1})]
)
def test_disabled_it_does_nothing(jobs, argument, variables):
    said = jobs.run(
        f"""
        import threading
        run = stepscope.init("a", schedule=stepscope.Schedule(), {argument})
        with run.step(0), run.profile("p"):
            run.log(loss=1.0)
        say([run.profile("f")(lambda: 5)(), threading.active_count(), signal.getsignal(15)])
        run.finish()
        """,
        **variables,
    )
    assert (said, jobs.root.exists()) == ([[5, 1, 0]], False)


@pytest.mark.parametrize(
    ("name", "variables", "ranks"),
    [
        ("mine", {"STEPSCOPE_NAME": "mine", "STEPSCOPE_RANK": "N", "RANK": 9}, [0, 1]),
        ("t1", {"TORCHELASTIC_RUN_ID": "t1", "RANK": "N", "WORLD_SIZE": 2}, [0, 1]),
        (
            "my-job-77",
            {"SLURM_JOB_NAME": "my job", "SLURM_JOB_ID": 77, "SLURM_PROCID": "N"},
            [0, 1],
        ),
        (
            "set",
            {"JOBSET_NAME": "set", "JOB_INDEX": "N", "JOB_COMPLETION_INDEX": 1}
            | {"TPU_WORKER_HOSTNAMES": "a,b,c,d"},
            [1, 5],
        ),
        ("etc-ax", {"AXLEARN_JOB_NAME": "../etc/ax", "JOB_COMPLETION_INDEX": "N"}, [0, 1]),
    ],
)
def test_processes_agree_without_talking(jobs, name, variables, ranks):
    for job in [
        jobs.start(
            "run = stepscope.init(); run.log(rank=run.rank, step=0)",
            **{key: n if value == "N" else value for key, value in variables.items()},
        )
        for n in (1, 0)
    ]:
        job.end()
    assert [pick(row, "run", "processes") for row in ask("runs", "list", jobs.root).runs] == [
        (name, 2)
    ]
    rows = series(jobs.root / name, "rank")
    assert column(rows, "process") == column(rows, "value") == ranks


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
            while not told("finished"):
                time.sleep(0.01)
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


def test_an_unwritable_root_is_logged_once_retried_and_shown(jobs):
    jobs.root.touch()  # A file where the folder should be stops even the superuser.
    job = jobs.start(
        "run = stepscope.init('a')", ENDLESS.replace("say(", "told('go') and sys.exit(); say(")
    )
    for _ in range(150):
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
    assert list(values(run, "loss"))[:150] == list(range(150))


def test_what_could_not_be_stored_is_kept_for_upload(jobs):
    jobs.root.touch()
    job = jobs.start("stepscope.init('a').log(loss=3.0, step=1)")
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
        while "storage-failed" not in Path("runs/a/processes/0.json").read_text():
            time.sleep(0.05)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    """)
    answer = ask("runs", "metrics", jobs.root / "a", "--name", "loss")
    assert (column(answer.metrics, "value"), answer.caveats) == ([i / 7 for i in range(500)], {})


def test_a_run_of_a_newer_format_is_not_written_to(jobs):
    (jobs.root / "a").mkdir(parents=True)
    (jobs.root / "a" / "run.json").write_text('{"format": 2}')
    job = jobs.start("stepscope.init('a')")
    job.end(1)
    assert "run format 2" in job.errors
    assert [file.name for file in (jobs.root / "a").iterdir()] == ["run.json"]


def test_mldiagnostics_metrics(jobs):
    code = """
        from stepscope.mldiagnostics import machinelearning_run, metric_types, metrics
        metrics.record("too early", 1)
        run = machinelearning_run(
            name="exp/1", run_group="sweep", configs={"epochs": 100}, gcs_path="runs", project="p",
            region=None, metrics_record_interval_sec=5, log_system_metrics=True, framework="JAX",
        )
        run.configs.batch_size = 64
        metrics.record(metric_types.MetricType.LOSS, 0.5, step=3)
        metrics.record("mfu", [10, 30], step=3, labels={"slice": "a"}, record_on_all_hosts=True)
        metrics.record_metrics(
            [{"metric_name": metric_types.MetricType.STEP_TIME, "value": 2}, {"value": 1}], step=4
        )
    """
    for rank in (0, 1):
        jobs.run(code, RANK=rank, WORLD_SIZE=2)
    run = jobs.root / "exp-1"
    assert pick(ask("runs", "list", run).runs[0], "group", "step") == ("sweep", 4)
    assert settings(run) == {"epochs": 100, "batch_size": 64}
    rows = series(run, "loss,step_time,mfu{slice=a},mfu*/1,too*")
    assert [pick(row, "process", "name", "step", "value") for row in rows] == [
        (0, "loss", 3, 0.5),
        (0, "mfu{slice=a}", 3, 20),
        (0, "mfu{slice=a}/1", 3, 30),
        (0, "step_time", 4, 2),
        (1, "mfu{slice=a}", 3, 20),
        (1, "mfu{slice=a}/1", 3, 30),
    ]
    assert series(run, "process_cpu_cores")[0]["value"] > 0
