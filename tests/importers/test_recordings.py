"""Folders whose files are several recordings, and not the hosts of one."""

import random

import pytest

import stepscope
from support.kineto import torch_job
from support.program import ask, column, refusal
from support.viewer import serve
from support.xplane import gpu_job

START_NS = 1_800_000_000 * 10**9


def window(folder, worker, seconds, first, rank=None):
    timestamp = START_NS + round(seconds * 1e9)
    torch_job(first=first, rank=rank).write(folder, f"{worker}.{timestamp}.pt.trace")
    return timestamp


def first_steps(answer):
    """The first step of each host."""
    return column(answer["tables"]["steps"], "step")[::3]


def contents(server):
    return [
        first_steps(server.json("steps", path=each["path"]))
        for each in server.json("captures")["captures"]
    ]


@pytest.mark.parametrize("seed", range(4))
def test_each_window_is_a_capture_of_all_its_workers(tmp_path, seed):
    chance = random.Random(seed)
    for number in range(4):
        for rank in range(3):
            window(tmp_path, f"node_{rank}", 30 * number + chance.uniform(0, 10), 10 * number, rank)
    with serve(tmp_path) as server:
        assert contents(server) == [[first] * 3 for first in (30, 20, 10, 0)]


def test_a_windows_path_keeps_its_data_when_others_arrive(tmp_path):
    timestamp = window(tmp_path, "node_1", 0.25, 0)
    with serve(tmp_path) as server:
        (listed,) = server.json("captures")["captures"]
    assert listed["path"] == f"{tmp_path}/@{timestamp}"
    assert listed["name"] == "2027-01-15 08:00:00.250 UTC"
    window(tmp_path, "node_1", 60, 10)
    assert first_steps(ask("steps", listed["path"]).document) == [0]
    assert first_steps(ask("steps", tmp_path).document) == [10]
    assert column(stepscope.open(listed["path"]).steps().steps, "step") == [0, 1, 2]
    assert "holds no recording 1234567890" in refusal("steps", tmp_path / "@1234567890")


def test_the_workers_of_an_earlier_job_are_no_hosts_of_the_newest(tmp_path):
    for rank in range(2):
        window(tmp_path, f"node_10{rank}", rank, 0, rank)
        window(tmp_path, f"node_20{rank}", 3600 + rank, 10, rank)
    assert first_steps(ask("steps", tmp_path).document) == [10, 10]


def test_before_and_after_are_two_captures(tmp_path):
    for first, name in enumerate(("before", "after")):
        torch_job(first=first).write(tmp_path / "single", name)
        gpu_job().write(tmp_path / "xplane", name)
        for rank in range(2):
            torch_job(first=first, rank=rank).write(tmp_path / "ranks", f"{name}_rank{rank}")
    for first, name in enumerate(("eager", "compiled")):
        torch_job(first=first, rank=0).write(tmp_path / "same-rank", name)
    for name, hosts in (("single", 1), ("ranks", 2), ("same-rank", 1)):
        with serve(tmp_path / name) as server:
            assert sorted(contents(server)) == [[0] * hosts, [1] * hosts]
    for name in ("single", "xplane"):
        report = ask("report", tmp_path / name)
        assert report.summary[0]["hosts"] == 1 and "capture-chosen" in report.caveats
    assert ask("report", *(tmp_path / "single").iterdir()).summary[0]["hosts"] == 2


def test_ranks_with_unlike_names_stay_one_capture(tmp_path):
    for rank, name in enumerate(("alder", "birch")):
        torch_job(rank=rank).write(tmp_path, name)
    assert ask("report", tmp_path).summary[0]["hosts"] == 2


def test_the_pods_of_a_job_that_is_named_like_a_comparison_stay_one_capture(tmp_path):
    for steps, pod in enumerate(("llama-baseline-0-xkwp", "llama-baseline-1-qzmd"), 3):
        gpu_job(steps).write(tmp_path, pod)
    assert ask("report", tmp_path).summary[0]["hosts"] == 2
