"""`make test-nsys` runs this with the real nsys, which records NVTX ranges without a GPU."""

import shutil
import sys

import pytest

from support.jobs import captures, steps_in, trained
from support.program import run

pytestmark = pytest.mark.skipif(not shutil.which("nsys"), reason="needs nsys: `make test-nsys`")

JOB = """
import time, stepscope
run = stepscope.init("a", schedule=stepscope.Schedule(skip=2, steps=3))
for i in range(8):
    with run.step(i):
        time.sleep(0.02)
"""


def test_a_schedule_opens_the_range_that_nsys_waits_for(tmp_path):
    nsys = ["-c", "nvtx", "-p", "stepscope", "--capture-range-end=stop"]
    done = run("record", "-o", "out", *nsys, "--", sys.executable, "-c", JOB, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert steps_in(tmp_path / "out.zip") == [trained(2, 4)]
    assert captures(tmp_path / "runs" / "a")["step_2"]["state"] == "external"
