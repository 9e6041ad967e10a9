"""Captures go through Pathways. Its workers need TPUs, so a stand-in stores the profile."""

import pytest

from support.buckets import BUCKET, Server, client_variables
from support.jobs import JAX_MODEL, captures, jobs_fixture, steps_in, trained  # noqa: F401
from support.program import PROGRAM

pytestmark = pytest.mark.slow

PATHWAYS = """
    import subprocess, tempfile
    start, stop, asked = jax.profiler.start_trace, jax.profiler.stop_trace, []

    def start_trace(log_dir, *, profiler_options=None, max_num_hosts=1):
        asked.append((log_dir, profiler_options.session_id, tempfile.mkdtemp()))
        start(asked[-1][2], profiler_options=profiler_options)

    def stop_trace():
        stop()
        log_dir, session, local = asked[-1]
        subprocess.run([sys.argv[2], "upload", local, log_dir], check=True, capture_output=True)

    start_trace.__module__ = "pathwaysutils.profiling"
    jax.profiler.start_trace, jax.profiler.stop_trace = start_trace, stop_trace

    run = stepscope.init("a", root=sys.argv[1], schedule=stepscope.Schedule(at=[2], steps=3))
    for step in range(6):
        with run.step(step):
            jax.block_until_ready(train_step(state))
    say([each[:2] for each in asked])
"""


def test_a_capture_is_asked_of_pathways_under_its_own_name(jobs, tmp_path_factory, monkeypatch):
    server = Server("gs", tmp_path_factory.mktemp("server"))
    try:
        for name, value in client_variables(server.port).items():
            monkeypatch.setenv(name, value)
        run = f"gs://{BUCKET}/a"
        assert jobs.run(JAX_MODEL, PATHWAYS, arguments=[f"gs://{BUCKET}", PROGRAM]) == [
            [[run, "step_2"]]
        ]
        assert captures(run)["step_2"]["state"] == "complete"
        assert steps_in(run) == [trained(2, 4)]
    finally:
        server.stop()


def test_a_run_on_a_disk_is_told_why_pathways_cannot_capture(jobs):
    assert jobs.run(JAX_MODEL, PATHWAYS, arguments=["runs", PROGRAM]) == [[]]
    assert "give a gs:// root" in captures(jobs.root / "a")["step_2"]["note"]
