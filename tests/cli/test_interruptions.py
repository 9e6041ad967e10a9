"""A closed pipe, a signal or a full disk leaves nothing half written."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

import synthetic
from support.nsight import jax_archive
from support.program import PROGRAM, run
from support.xplane import gpu_job


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """Under a limit on file size, Python leaves a cut .pyc file that breaks every later import."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "host.xplane.pb"
    synthetic.one_tpu_line(2000, path)
    return path


@pytest.fixture
def output(tmp_path):
    """It exists, and must be the same afterwards and alone in its folder."""
    path = tmp_path / "größe 1" / "out.zip"
    path.parent.mkdir()
    path.write_text("earlier")
    yield path
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {path.name: "earlier"}


def heed_signals():
    """A shell's background job ignores SIGINT and nohup SIGHUP, and so would their children."""
    for ending in (signal.SIGINT, signal.SIGHUP):
        signal.signal(ending, signal.SIG_DFL)


def start(*arguments):
    return subprocess.Popen(
        [PROGRAM, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        restore_signals=False,  # SIGPIPE then starts out ignored.
        preexec_fn=heed_signals,
    )


def freeze_when(program, condition):
    while True:
        program.send_signal(signal.SIGSTOP)
        os.waitpid(program.pid, os.WUNTRACED)
        if condition():
            return
        program.send_signal(signal.SIGCONT)
        time.sleep(0.001)


def with_little_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))


def test_a_closed_pipe_is_silent(tmp_path):
    with start("events", gpu_job(2000).write(tmp_path), "--csv") as program:
        program.stdout.read(10)
        program.stdout.close()
        assert (program.stderr.read(), program.wait()) == (b"", -signal.SIGPIPE)


def test_a_full_standard_output_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([PROGRAM, "demo"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left" in done.stderr


@pytest.mark.parametrize("form", ["html", "perfetto", "parquet", "pprof", "folded", "pgle"])
def test_an_export_to_a_full_disk(tmp_path, output, form):
    archive = jax_archive(tmp_path, "job", "A")
    done = run("export", archive, "--to", form, "-o", output, preexec_fn=with_little_room)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"{output}: cannot be written" in line


def test_combining_on_a_full_disk(tmp_path, output):
    archive = jax_archive(tmp_path, "job", "A")
    done = run("combine", archive, "-fo", output, preexec_fn=with_little_room)
    assert done.returncode == 1
    assert f"{output}: cannot be written" in done.stderr


def test_a_link_is_kept_and_its_target_replaced_whole(tmp_path, output):
    link, target = tmp_path / "link", tmp_path / "target"
    export = ["export", gpu_job().write(tmp_path), "--to", "html", "-o", link]
    link.symlink_to(output)
    assert run(*export, preexec_fn=with_little_room).returncode == 1
    target.touch()
    link.unlink()
    link.symlink_to(target)
    assert run(*export).returncode == 0
    assert link.is_symlink() and "<script" in target.read_text()


def test_a_full_cache_costs_no_answer(large, tmp_path):
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = run(large, env=variables, preexec_fn=with_little_room)
    assert (done.returncode, done.stdout) == (0, run(large, "--no-cache").stdout)


@pytest.mark.parametrize("form", ["perfetto", "parquet"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_in_an_export(large, output, form, ending):
    with start("export", large, "--to", form, "-o", output, "--no-cache") as program:
        freeze_when(program, lambda: any(f.stat().st_size for f in output.parent.glob(".*.part")))
        program.send_signal(ending)
        program.send_signal(signal.SIGCONT)
        assert (program.stderr.read(), program.wait()) == (b"", -ending)


def test_a_file_that_shrinks_while_it_is_read(large, tmp_path, output):
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(large.read_bytes())
    with start("export", path, "--to", "perfetto", "-o", output, "--no-cache") as program:
        freeze_when(program, lambda: any(output.parent.glob(".*.part")))
        os.truncate(path, 0)
        program.send_signal(signal.SIGCONT)
        assert f"{path}: shrank" in program.stderr.read().decode()
        assert program.wait() == 1
