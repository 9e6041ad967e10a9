"""The interface of ML Diagnostics."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.jobs import (
    JAX_MODEL,
    captures,
    jobs_fixture,  # noqa: F401
    series,
    settings,
    wait_for,
)
from support.program import ask, pick, refusal


def test_the_types_and_arguments_of_its_readme(jobs):
    jobs.run(
        """
        import stepscope.mldiagnostics as mldiag
        from stepscope.mldiagnostics.custom_types import metric_types, mlrun_types
        from stepscope.mldiagnostics.custom_types.mlrun_types import Framework
        run = mldiag.machinelearning_run(
            name="a", gcs_path="runs", on_demand_xprof=True, environment="env",
            framework=Framework.PYTORCH, serving_engine=mlrun_types.ServingEngine.VLLM,
            accelerator_orchestrator=mlrun_types.AcceleratorOrchestrator.PATHWAYS,
            application_framework=mlrun_types.ApplicationFramework.MAXTEXT,
            rl_orchestrator=mlrun_types.RlOrchestrator.TUNIX, workload_details={"kind": "JobSet"},
            metrics_exporter_config={"mode": ["otel"]},
        )
        assert isinstance(run, mlrun_types.MLRun)
        assert metric_types.MetricType is mldiag.metric_types.MetricType
        mldiag.metrics.record(metric_types.MetricType.LOSS, 0.125, step=1)
        """
    )
    assert [row["value"] for row in series(jobs.root / "a", "loss")] == [0.125]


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


@pytest.mark.slow
def test_captures_of_a_job_without_steps_and_sigkill_in_one(jobs):
    job = jobs.start(
        JAX_MODEL,
        """
        import stepscope.mldiagnostics as mldiag

        @mldiag.xprof()
        def generate():
            return train_step(state)

        jax.profiler.start_server = lambda port: say(f"asked for port {port}")
        mldiag.machinelearning_run("a", gcs_path="runs", on_demand_xprof=True)
        generate()
        profile = mldiag.xprof(process_index_list=[0])
        profile.start(session_id="mine")
        train_step(state)
        profile.stop()
        with mldiag.xprof(process_index_list=[1]):
            say("serving")
        while True:
            train_step(state)[1].block_until_ready()
            time.sleep(0.01)
        """,
    )
    assert job.hear() == "serving"
    folder = jobs.root / "a"
    timed = ask("capture", folder, "--duration", "0.5").captures[0]
    assert ask("programs", timed["path"]).programs[0]["runs"] > 1
    assert set(captures(folder)) == {"generate", "mine", timed["capture"]}
    with ThreadPoolExecutor() as pool:
        doomed = pool.submit(refusal, "capture", folder, "--duration", "1m", "--name", "doomed")
        wait_for((folder / "captures" / "doomed" / "0.json").exists)
        job.process.kill()
        assert "the job ended (lost)" in doomed.result()
    assert job.end(-signal.SIGKILL) == []  # `on_demand_xprof` has opened no port.
    assert captures(folder)["doomed"]["state"] == "incomplete"
    assert ask("runs", "latest", folder).captures[0]["capture"] == timed["capture"]
