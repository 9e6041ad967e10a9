"""`stepscope capture --hosts`, against JAX's own profiler server in jobs without the SDK."""

import http.server
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support.jobs import JAX_MODEL, Launcher, free_port, steps_in, wait_for
from support.program import PROGRAM, ask, column, pick, refusal, run

UNMODIFIED = """
    jax.profiler.start_server(int(sys.argv[1]))
    say("serving")
    for i in range(10**9):
        with jax.profiler.StepTraceAnnotation("train", step_num=i):
            train_step(state)[1].block_until_ready()
            if told("large"):
                with jax.profiler.TraceAnnotation(f"{i} " + "x" * 500_000):
                    pass
            time.sleep(0.01)
        if jax.profiler.TraceAnnotation.is_enabled():
            Path("traced").touch()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    launcher = Launcher(tmp_path_factory.mktemp("cluster"))
    ports = [free_port(), free_port()]
    for job in [launcher.start(JAX_MODEL, UNMODIFIED, arguments=[port]) for port in ports]:
        job.hear()
    yield launcher.folder, [f"127.0.0.1:{port}" for port in ports]
    launcher.stop_all()


@pytest.mark.slow
def test_hosts_are_captured_at_once_and_a_dead_one_is_reported(cluster, tmp_path):
    dead = f"127.0.0.1:{free_port()}"
    hosts = ",".join([*cluster[1], dead])
    answer = ask("capture", "--hosts", hosts, "--duration", "3s", "-o", tmp_path)
    assert column(answer.hosts, "ok") == [True, True, False]
    assert f"{dead}: does not answer" in answer.caveats["host-missing"]["message"]
    (folder,) = (tmp_path / "plugins" / "profile").iterdir()
    assert {str(file) for file in folder.iterdir()} == set(column(answer.hosts[:2], "file"))
    assert [len(steps) > 1 for steps in steps_in(tmp_path)] == [True, True]
    starts = {}
    for step in ask("steps", tmp_path).steps:
        starts.setdefault(step["host"], []).append(int(step["start_unix_ns"]))
    assert max(map(min, starts.values())) < min(map(max, starts.values())), "they do not overlap"
    assert b"$time sleep" not in Path(answer.hosts[0]["file"]).read_bytes()


@pytest.mark.slow
def test_continuous_profiling_with_snapshots_of_any_size(cluster, tmp_path):
    folder, (host, _) = cluster
    command = ("capture", "--hosts", host)
    assert "not profiling continuously" in refusal(*command, "--snapshot", "-o", tmp_path)
    ask(*command, "--start-continuous", "--python-tracer-level", 0, "--host-tracer-level", 2)
    assert "being profiled already" in refusal(*command, "--duration", "10ms", "-o", tmp_path)
    assert list((tmp_path / "plugins" / "profile").iterdir()) == []
    (folder / "large").touch()
    snapshots = []

    def snapshot_is_large():
        snapshots.append(ask(*command, "--snapshot", "-o", tmp_path).hosts[0])
        threading.Event().wait(0.2 * len(snapshots))
        return len(snapshots) > 1 and snapshots[-1]["bytes"] > 4 << 20

    wait_for(snapshot_is_large)
    (folder / "large").unlink()
    ask(*command, "--stop-continuous")
    assert len(set(column(snapshots, "capture"))) == len(snapshots)
    steps = [step for s in snapshots for host in steps_in(s["capture"]) for _, step in host]
    assert steps == sorted(set(steps)) and len(steps) > 8


@pytest.mark.slow
def test_ctrl_c_ends_the_window_and_keeps_it(cluster, tmp_path):
    folder, (host, _) = cluster
    (folder / "traced").unlink(missing_ok=True)
    command = ["capture", "--hosts", host, "--duration", "1h", "-o", tmp_path, "--name", "cut"]
    with subprocess.Popen([PROGRAM, *command, "--python-tracer-level", "1"]) as program:
        for _ in range(3):
            wait_for((folder / "traced").exists)
            (folder / "traced").unlink()
        assert "no complete capture" in refusal("runs", "latest", tmp_path)
        program.send_signal(signal.SIGINT)
    assert program.returncode == 0
    (capture,) = ask("runs", "latest", tmp_path).captures
    assert pick(capture, "capture", "files") == ("cut", 1)
    assert b"$time sleep" in next(Path(capture["path"]).iterdir()).read_bytes()
    assert "exists already" in refusal(*command)


def test_wrong_targets(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as web:
        threading.Thread(target=web.handle_request).start()
        address = f"127.0.0.1:{web.server_port}"
        assert "does not speak gRPC" in refusal("capture", "--hosts", address, "-o", tmp_path)
    (tmp_path / "file").touch()
    assert "cannot be made" in refusal("capture", "--hosts", address, "-o", tmp_path / "file")
    for wrong in ([], ["-o", tmp_path, "--duration", "soon"], ["-o", tmp_path, "--steps", 3]):
        assert run("capture", "--hosts", address, *wrong).returncode == 2
