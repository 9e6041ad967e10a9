"""`hang` names the ranks at the root of a wait, and no others."""

import json
import random

import pytest

from support.dumps import Job
from support.program import SAMPLES, ask, column, needs_samples, pick, refusal

ALL = range(8)
FORMS = ["pickle", "json", "active"]


def grid():
    """Two rows of four ranks, after three rounds of calls in their row and their column."""
    rows = {f"row{i}": list(range(4 * i, 4 * i + 4)) for i in range(2)}
    columns = {f"column{i}": [i, i + 4] for i in range(4)}
    job = Job(8, **rows, **columns)
    for _ in range(3):
        for name, ranks in [*rows.items(), *columns.items(), ("0", ALL)]:
            job.call(ranks, name)
    return job


def stop_behind(job, rank):
    """The rank's row waits for it. The other row gets on to its columns, and waits there."""
    row = rank // 4
    job.call(set(job.groups[f"row{row}"]) - {rank}, f"row{row}", done=False)
    job.call(job.groups[f"row{1 - row}"], f"row{1 - row}")
    for other in job.groups[f"row{1 - row}"]:
        job.call([other], f"column{other % 4}", done=False)
    return job


def suspects(folder):
    return [pick(row, "rank", "reason") for row in ask("hang", folder).suspects]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rank", [0, 6])
def test_victims_in_other_groups_are_not_named(tmp_path, form, rank):
    answer = ask("hang", stop_behind(grid(), rank).write(tmp_path, form))
    (suspect,) = answer.suspects
    assert pick(suspect, "rank", "reason", "group", "sequence") == (
        rank,
        "never-arrived",
        f"row{rank // 4}",
        4,
    )
    assert sorted(column(answer.waits, "depth")) == [0, 0, 1, 1, 1]
    assert set(column(answer.waits, "source")) == {"/job/train.py:40"}
    (finding,) = ask("report", tmp_path).findings
    assert pick(finding, "code", "severity", "subject") == ("hang", "high", f"rank {rank}")


@pytest.mark.parametrize("form", FORMS)
def test_a_rank_without_a_dump_is_named_only_if_nothing_else_is(tmp_path, form):
    stop_behind(grid(), 7).write(tmp_path, form, without=[7])
    assert suspects(tmp_path) == [(7, "no-dump")]
    (tmp_path / "trace_6").unlink()
    stop_behind(grid(), 7).write(tmp_path, form, without=[6])
    assert suspects(tmp_path) == [(7, "never-arrived")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", [{"name": "broadcast"}, {"size": 7}, {"dtype": "Half"}])
def test_the_rank_with_another_call_is_named(tmp_path, form, fault):
    job = grid().call(set(ALL) - {5}, done=False).call([5], done=False, **fault)
    assert suspects(job.write(tmp_path, form)) == [(5, "mismatch")]


def test_of_two_that_disagree_the_one_that_broke_its_habit_is_named(tmp_path):
    job = Job(2).call([0, 1]).call([0, 1]).call([0], done=False, size=9).call([1], done=False)
    assert suspects(job.write(tmp_path)) == [(0, "mismatch")]


def test_a_rank_that_takes_its_groups_in_another_order_is_named(tmp_path):
    job = stop_behind(grid(), 2)
    job.entries[6].pop()
    job.call([2, 6], "column2").call([2, 6], done=False)
    assert suspects(job.write(tmp_path)) == [(2, "cycle")]


def test_a_pipeline_is_followed_to_its_stuck_stage(tmp_path):
    job = Job(4, pipe=[3, 2, 1, 0])
    job.call([0], "pipe", "recv", done=False, peer=1).call([1], "pipe", "recv", done=False, peer=2)
    job.call([3], "pipe", "send", done=False, peer=2)
    assert suspects(job.write(tmp_path)) == [(2, "never-arrived")]


@pytest.mark.parametrize("form", FORMS)
def test_a_rank_whose_device_does_not_finish_is_named(tmp_path, form):
    job = grid().call([0], "column0", done=False).call([4], "column0").call(ALL, done=False)
    assert suspects(job.write(tmp_path, form)) == [(0, "unfinished")]


def test_if_all_entered_nobody_is_named(tmp_path):
    job = grid()
    for rank in ALL:
        job.call([rank], name="all_to_all", size=rank, done=False)
    answer = ask("hang", job.write(tmp_path))
    assert (answer.suspects, answer.summary[0]["hung"]) == ([], True)
    assert "the network or a device" in answer.summary[0]["verdict"]


@pytest.mark.parametrize("seed", range(6))
def test_dumps_of_a_healthy_job_at_different_times_name_nobody(tmp_path, seed):
    draw, job = random.Random(seed), Job(8)
    for rank, calls in enumerate(draw.sample(range(10, 900, 3), 8) if seed else [20] * 8):
        for _ in range(calls):
            job.call([rank])
        job.call([rank], done=not seed or draw.random() < 0.5)
    answer = ask("hang", job.write(tmp_path))
    assert (answer.suspects, answer.summary[0]["hung"]) == ([], False)
    assert ask("report", tmp_path).findings == []


def test_a_few_dumps_of_a_large_job_name_nobody(tmp_path):
    answer = ask("hang", grid().call(ALL, done=False).write(tmp_path, without=range(2, 8)))
    assert (answer.suspects, answer.summary[0]["missing"]) == ([], "2-7")


def test_a_dump_whose_name_has_no_rank_is_refused(tmp_path):
    grid().write(tmp_path)
    assert "does not give its rank" in refusal(
        "hang", (tmp_path / "trace_0").rename(tmp_path / "trace")
    )


@needs_samples
def test_real_hangs_name_exactly_the_injected_ranks():
    for case in json.loads((SAMPLES / "hangs/expected.json").read_text())["cases"]:
        assert (
            column(ask("hang", SAMPLES / "hangs" / case["folder"]).suspects, "rank")
            == case["injected"]
        )
