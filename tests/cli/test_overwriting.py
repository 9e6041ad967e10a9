"""No command writes over what it reads."""

import os
import shutil
import subprocess

import pytest

from support.kineto import torch_job
from support.nsight import jax_archive
from support.program import PROGRAM, ROOT, refusal, run
from support.record import Shell
from support.xplane import gpu_job

FIXTURES = ROOT / "tests" / "fixtures"


def check_refused(folder, *arguments):
    def state():
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {path: (path.stat().st_ino, path.read_bytes()) for path in files}

    before = state()
    assert "never written over" in refusal(*arguments, status=2)
    assert state() == before


@pytest.mark.parametrize("form", ["html", "perfetto", "parquet", "pgle", "folded", "pprof"])
def test_export_under_any_name(tmp_path, form):
    trace = torch_job().write(tmp_path)
    (tmp_path / "soft.out").symlink_to(trace)
    os.link(trace, tmp_path / ".hard")
    (tmp_path / "again").symlink_to(tmp_path)
    for output in (
        trace,
        tmp_path / "soft.out",
        tmp_path / ".hard",
        tmp_path / "again" / trace.name,
    ):
        for given in (trace, tmp_path / "soft.out", tmp_path):
            check_refused(tmp_path, "export", given, "--to", form, "-o", output)


def test_export_spares_all_of_a_folder_that_it_was_given(tmp_path):
    stored = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "logs" / "run")
    for file in [path for path in stored.rglob("*") if path.is_file()]:
        check_refused(tmp_path, "export", stored.parent, "--to", "folded", "-o", file)
    for _ in range(2):
        assert run("export", stored, "--to", "html", "-o", stored / "page.html").returncode == 0
    archive = shutil.make_archive(tmp_path / "run", "tar", stored)
    for given in (archive, f"{archive}/plugins/profile/step_1"):
        check_refused(tmp_path, "export", given, "--to", "folded", "-o", archive)


def test_export_to_a_folder_or_to_standard_output(tmp_path):
    archive = shutil.copy(FIXTURES / "record-format-1.zip", tmp_path)
    assert run("export", archive, "--to", "pgle", "-o", tmp_path / "out").returncode == 0
    (written,) = (tmp_path / "out").iterdir()
    shutil.copy(archive, written)
    check_refused(tmp_path, "export", written, "--to", "pgle", "-o", tmp_path / "out")
    with written.open("ab") as appended:
        command = [PROGRAM, "export", written, "--to", "folded"]
        assert subprocess.run(command, stdout=appended, stderr=subprocess.PIPE).returncode == 2
    assert written.read_bytes() == (FIXTURES / "record-format-1.zip").read_bytes()


def test_combine(tmp_path):
    ranks = [jax_archive(tmp_path, f"rank{rank}", "B", rank) for rank in range(2)]
    (tmp_path / "link.zip").symlink_to(ranks[1])
    for output in (ranks[0], tmp_path / "rank1", tmp_path / "link"):
        check_refused(tmp_path, "combine", *ranks, "-o", output, "-f")


def test_record(tmp_path):
    shell = Shell(tmp_path)
    (tmp_path / "data.zip").write_text("data")
    for word in ("data.zip", "--data=./data.zip"):
        done = shell.run("record", "-f", "-o", "data", "--", "echo", word)
        assert (done.returncode, done.stdout) == (2, "")
        assert "never written over" in done.stderr
    assert (tmp_path / "data.zip").read_text() == "data"


def test_upload(tmp_path):
    stored = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "runs" / "a")
    (tmp_path / "link").symlink_to(stored.parent)
    for destination in (stored, stored.parent, tmp_path / "link"):
        check_refused(tmp_path, "upload", stored, destination)
    capture = gpu_job().write(tmp_path / "logs" / "plugins" / "profile" / "one").parent
    check_refused(tmp_path, "upload", capture, tmp_path / "logs", "-f")
    other = shutil.copytree(stored, tmp_path / "other" / "a")
    check_refused(tmp_path, "upload", other, stored, stored.parent)
