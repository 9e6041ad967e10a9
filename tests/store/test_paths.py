import gzip
import os
import subprocess

import pytest
import zstandard

from support.program import PROGRAM, ask, column, summary
from support.xplane import gpu_job

JOB = gpu_job().bytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("host.xplane.pb.gz", gzip.compress(JOB)),
        ("host.xplane.pb.gz", gzip.compress(JOB[:99]) + gzip.compress(JOB[99:])),
        ("host.xplane.pb.zst", zstandard.compress(JOB)),
        ("host.xplane.pb.zst", zstandard.compress(JOB[:99]) + zstandard.compress(JOB[99:])),
        ("host.xplane.pb", gzip.compress(JOB)),
        ("host", JOB),
    ],
    ids=["gzip", "two members", "zstd", "two frames", "misnamed", "no extension"],
)
def test_format_is_told_by_content(tmp_path, name, content):
    plain = ask("steps", gpu_job().write(tmp_path / "plain")).document
    folder = tmp_path / "my runs" / "größe"
    folder.mkdir(parents=True)
    (folder / name).write_bytes(content)
    assert ask("steps", folder / name).document == plain
    assert ask("steps", folder.parent).document == plain


def test_reading_from_a_pipe():
    done = subprocess.run([PROGRAM, "/dev/stdin"], input=JOB, capture_output=True)
    assert b"Step 6.00 ms" in done.stdout


def test_hosts_are_in_natural_order_and_nothing_counts_twice(tmp_path):
    for number in (10, 2, 1):
        gpu_job(number).write(tmp_path, f"worker-{number}")
        (tmp_path / f"worker-{number}.trace.json.gz").write_bytes(
            gzip.compress(b'{"traceEvents":[]}')
        )
    (tmp_path / "worker-2.xplane.pb.gz").write_bytes(gzip.compress(JOB))
    hosts = ["worker-1", "worker-2", "worker-10"]
    assert column(ask("devices", *tmp_path.iterdir(), tmp_path).devices, "host") == hosts
    (tmp_path / "jit_f(1).hlo_proto.pb").write_bytes(b"\n\x07\n\x05jit_f")
    (tmp_path / "cache_version.txt").write_text("1")
    answer = ask("devices", tmp_path)
    assert (column(answer.devices, "host"), answer.caveats) == (hosts, {})


def test_hosts_of_one_name_stay_apart(tmp_path):
    paths = [gpu_job(steps).write(tmp_path / str(steps), "vm") for steps in (2, 3)]
    assert column(ask("devices", *paths).devices, "host") == list(map(str, paths))


def test_span_is_on_one_clock(tmp_path):
    for host, late_ms in (("a", 0), ("b", 25)):
        space = gpu_job()
        space.plane("Task Environment", profile_start_time=1_800_000_000 * 10**9 + late_ms * 10**6)
        space.write(tmp_path, host)
    assert summary(tmp_path)["span_ms"] == 65


def test_newest_complete_capture_is_taken_and_named(tmp_path):
    sessions = tmp_path / "run" / "plugins" / "profile"
    gpu_job(3).write(sessions / "2026_02_01_00_00_00")
    gpu_job(2).write(sessions / "2026_01_01_00_00_00")  # Older by name, though written later.
    unfinished = gpu_job(4).write(sessions / "2026_03_01_00_00_00")
    unfinished.write_bytes(unfinished.read_bytes()[:-50])
    (tmp_path / "run" / "loop").symlink_to(tmp_path)
    answer = ask("report", tmp_path)
    assert answer.summary[0]["steps"] == 3
    assert answer.summary[0]["capture"].endswith("2026_02_01_00_00_00")
    assert "2026_02_01_00_00_00" in answer.caveats["capture-chosen"]["message"]
    assert "2026_03_01_00_00_00" in answer.caveats["capture-incomplete"]["message"]


def test_captures_with_other_names_go_by_file_time(tmp_path):
    for steps, (name, written) in enumerate([("zebra", 100), ("step_9", 200), ("step_10", 200)], 2):
        os.utime(gpu_job(steps).write(tmp_path / name), (written, written))
    assert summary(tmp_path)["capture"].endswith("step_10")


def test_inputs_are_left_alone(tmp_path):
    path = gpu_job().write(tmp_path)
    summary(tmp_path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], JOB)
