"""Python keeps one process of the program, which holds captures between questions."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import stepscope
from support.jobs import wait_for
from support.program import ROOT, ask
from support.xplane import gpu_job

ENDLESS = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"


def sessions(parent=None):
    children = psutil.Process(parent).children()
    return [c for c in children if c.status() != "zombie" and c.cmdline()[1:] == ["session"]]


def steps(path):
    return stepscope.open(path).report()[0]["steps"]


def test_one_process_holds_the_capture_between_questions(tmp_path):
    capture = stepscope.open(gpu_job(2000).write(tmp_path), cache=False)
    assert len(capture.steps()) == 2000
    (session,) = sessions()
    # A held trace keeps its file mapped, and reading it again would map it a second time or anew.
    mapped = [m for m in session.memory_maps(grouped=False) if m.path == capture.paths[0]]
    assert [row["count"] for row in capture.kernels()] == [2000, 2000]
    assert sessions() == [session]
    now = [m for m in session.memory_maps(grouped=False) if m.path == capture.paths[0]]
    assert len(mapped) == 1 and [m.addr for m in now] == [mapped[0].addr]


def test_an_answer_does_not_depend_on_the_questions_before_it():
    demo = ROOT / "examples" / "demo.xplane.pb.zst"
    capture = stepscope.open(demo, cache=False)
    questions = [
        ("ops", {"steps": "3"}),
        ("ops", {"side": "host"}),
        ("ops", {}),
        ("roofline", {"peak_flops": 1e12, "peak_bandwidth": 1e11}),
        ("roofline", {}),
        ("ops", {"steps": "4"}),
        ("devices", {"steps": "4"}),
        ("steps", {}),
    ]
    for name, options in questions:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        alone = next(iter(ask(name, demo, "--no-cache", *flags).tables.values()))
        assert list(getattr(capture, name)(**options)) == alone


def test_changed_files_and_newer_captures_are_seen_at_once(tmp_path):
    folder = tmp_path / "plugins" / "profile"
    path = gpu_job(4).write(folder / "2026_01_01_00_00_00")
    assert steps(tmp_path) == 4
    path.write_bytes(gpu_job(5).bytes())
    assert steps(tmp_path) == 5
    gpu_job(3).write(folder / "2025_01_01_00_00_00")
    assert "capture-chosen" in [caveat.code for caveat in stepscope.open(tmp_path).report().caveats]
    gpu_job(6).write(folder / "2026_01_02_00_00_00")
    assert steps(tmp_path) == 6


def test_arguments_are_read_when_a_later_question_needs_them(tmp_path):
    capture = stepscope.open(gpu_job().write(tmp_path))
    assert len(capture.ops()) == 2
    assert "dense/MatMul" in capture.events(filter="gemm")[0]["arguments"]


def test_relative_paths_follow_the_working_folder(tmp_path, monkeypatch):
    for count in (3, 5):
        gpu_job(count).write(tmp_path / str(count) / "logs")
        monkeypatch.chdir(tmp_path / str(count))
        assert steps("logs") == count


def test_threads_get_their_own_answers(tmp_path):
    paths = [gpu_job(count).write(tmp_path / str(count)) for count in range(3, 9)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(steps, paths * 3)) == [*range(3, 9)] * 3
    assert len(sessions()) == 1


def test_a_session_that_was_killed_is_replaced(tmp_path):
    path = gpu_job().write(tmp_path)
    steps(path)
    (session,) = sessions()
    threading.Timer(0.2, session.kill).start()
    with pytest.raises(stepscope.Error, match="ended with status -9"):
        stepscope.open(path).sql(ENDLESS)
    assert steps(path) == 4


def python(script, *arguments):
    command = [sys.executable, "-W", "error", "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_abandoned_work_stops(tmp_path, ending):
    script = """if True:
        import signal, stepscope, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        capture = stepscope.open(sys.argv[1])
        try:
            capture.sql(sys.argv[2])
        except KeyboardInterrupt:
            print(len(capture.steps()))"""
    with python(script, gpu_job().write(tmp_path), ENDLESS) as client:
        wait_for(lambda: [s for s in sessions(client.pid) if s.cpu_times().user > 0.1])
        (session,) = sessions(client.pid)
        os.kill(client.pid, ending)
        assert client.stdout.read() == ("4\n" if ending == signal.SIGINT else "")
    wait_for(lambda: not session.is_running() or session.status() == "zombie")


def test_forked_workers_do_not_share_a_session(tmp_path):
    script = """if True:
        import multiprocessing, stepscope, sys
        def count(path):
            return len(stepscope.open(path).steps())
        count(sys.argv[1])
        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(pool.map(count, sys.argv[1:] * 4), count(sys.argv[2]))"""
    paths = [gpu_job(count).write(tmp_path / str(count)) for count in (3, 5)]
    with python(script, *paths) as client:
        assert client.stdout.read() == f"{[3, 5] * 4} 5\n"


def test_standard_input_is_not_the_sessions_own():
    with pytest.raises(stepscope.Error, match="is a device"):
        stepscope.open("/dev/stdin").steps()


def test_a_host_that_could_not_be_read_is_tried_again(tmp_path):
    gpu_job().write(tmp_path, "a")
    (tmp_path / "b.xplane.pb").write_bytes(b"")
    capture = stepscope.open(tmp_path)
    assert "host-unreadable" in [caveat.code for caveat in capture.steps().caveats]
    (session,) = sessions()
    assert not [m for m in session.memory_maps() if m.path.startswith(str(tmp_path))]
