"""`make test-nsys` runs these with the real nsys, which works without a GPU."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.nsight import SECRET
from support.program import ROOT, SAMPLES, ask, column, needs_samples, run

pytestmark = pytest.mark.skipif(not shutil.which("nsys"), reason="needs nsys: `make test-nsys`")

JOB = """
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
int main(int count, char** words) {
  if (!strcmp(words[1], "never")) return 0;
  nvtxRangePushA("window");
  for (int i = 0; i < 3; ++i) {
    nvtxRangePushA("train_step");
    usleep(20000);
    nvtxRangePop();
  }
  if (!strcmp(words[1], "killed")) raise(SIGTERM);
  nvtxRangePop();
  if (!strcmp(words[1], "goes on")) sleep(60);
  return 7;
}
"""
RANGE = ["-c", "nvtx", "-p", "window"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    program = tmp_path_factory.mktemp("job") / "job"
    headers = Path(shutil.which("nsys")).resolve().parent / "nvtx" / "include"
    subprocess.run(
        ["g++", "-I", headers, "-xc++", "-", "-o", program, "-ldl"],
        input=JOB,
        text=True,
        check=True,
    )
    return program


def record(folder, *arguments):
    return run("record", "-o", folder / "run", *arguments, env=os.environ | {"TOKEN": SECRET})


def test_a_whole_run(tmp_path, job):
    assert record(tmp_path, "--", job, "ends").returncode == 7
    steps = ask("steps", tmp_path / "run.zip").steps
    assert column(steps, "kind") == ["train_step"] * 3
    assert min(column(steps, "duration_ms")) >= 20
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert not any(SECRET.encode() in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(("ending", "status"), [("goes on", 0), ("killed", 143)])
def test_a_finished_range_and_a_real_kill(tmp_path, job, ending, status):
    assert record(tmp_path, *RANGE, "--", job, ending).returncode == status
    assert (tmp_path / "run.zip").exists()


def test_a_range_that_never_starts(tmp_path, job):
    done = record(tmp_path, *RANGE, "--", job, "never")
    assert done.returncode == 1 and "never started" in done.stderr


def test_jax_leaves_its_hlo_and_sources(tmp_path):
    script = ROOT / "examples" / "train.py"
    done = record(tmp_path, "--", sys.executable, script, tmp_path / "logs")
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert archive.read(f"sources{script}") == script.read_bytes()
        assert any(name.startswith("dump/") and "train_step" in name for name in archive.namelist())


@needs_samples
def test_a_raw_report_reads_as_its_export(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = SAMPLES / "nsight"
    expected = ask("kernels", folder / "jax-no-nvtx").kernels
    assert ask("kernels", folder / "raw-report").kernels == expected
    monkeypatch.setenv("PATH", "")
    assert ask("kernels", folder / "raw-report").kernels == expected
