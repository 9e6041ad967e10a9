"""Causes that lie between ranks: stragglers, pipelines and links."""

import pytest
from pytest import approx

from support.program import ask, by, column, pick, total
from support.simulated import Simulation, only_on

MEET = [("all_reduce", 2000), ("sync",)]


def findings(folder, program, ranks=4, **options):
    return ask("diagnose", Simulation(program, ranks, **options).write(folder)).findings


def about(ms):
    return approx(ms, rel=0.02)


SLOWER = only_on(2, 130_000, 100_000)


@pytest.mark.parametrize("skew", [0, 70_000])
@pytest.mark.parametrize(
    ("program", "cause", "said"),
    [
        ([("kernel", "gemm", SLOWER)], "slow-device", "about as many thread blocks"),
        ([("kernel", "gemm", SLOWER, 7, only_on(2, 130, 100))], "more-work", "1.30 times"),
        ([("host", "gc.collect", only_on(2, 30_000)), ("kernel", "a", 100_000)], "host", "gc."),
        ([("host", "load_batch", only_on(2, 30_000)), ("kernel", "a", 100_000)], "host", "load_"),
    ],
)
def test_why_a_straggler_is_slow(tmp_path, program, cause, said, skew):
    (finding,) = findings(tmp_path, program + MEET, skew=skew)
    assert pick(finding, "code", "subject", "cause") == ("straggler", "rank 2", cause)
    assert finding["cost_ms"] == about(30)
    assert said in finding["evidence"]


def test_a_pause_on_one_rank_is_charged_once(tmp_path):
    pause = ("host", "gc.collect", lambda rank, step: 300_000 * (rank == 1 and step % 4 == 2))
    found = findings(tmp_path, [pause, ("kernel", "gemm", 100_000), *MEET], steps=12)
    assert (column(found, "code"), total(found, "cost_ms")) == (["straggler"], about(75))
    assert "gc.freeze" in found[0]["advice"]


def test_ranks_that_take_turns_to_be_late(tmp_path):
    pause = ("host", "gc.collect", lambda rank, step: 40_000 * (rank == step % 4))
    (finding,) = findings(tmp_path, [pause, ("kernel", "gemm", 100_000), *MEET], steps=8)
    assert pick(finding, "code", "cost_ms") == ("straggler", about(40))
    assert "take turns" in finding["evidence"]


def test_one_step_that_a_rank_starts_late_is_not_clear(tmp_path):
    late = Simulation([("kernel", "gemm", 10_000), *MEET], 8, steps=1, late=only_on(5, 4600))
    answer = ask("diagnose", late.write(tmp_path))
    check = by(answer.checks, "code")["straggler"]
    assert check["outcome"] == "unsure" and "rank 5" in check["reason"]
    assert answer.summary[0]["verdict"] != "healthy"


def test_only_the_late_ranks_own_group_waits_for_it(tmp_path):
    pairs = ("all_reduce", 2000, 7, [[0, 1], [2, 3]])
    (finding,) = findings(tmp_path, [("kernel", "gemm", SLOWER), pairs, *MEET])
    assert pick(finding, "subject", "cost_ms") == ("rank 2", about(30))


def pipeline(stages, batches, transfer, compute=10_000):
    """All forward passes and then all backward passes, with blocking sends."""
    program = []
    for order in (list(range(stages)), list(range(stages))[::-1]):
        for tick in range(stages + batches - 1):
            busy = [place for place in range(stages) if 0 <= tick - place < batches]
            program += [("on", order[place], "kernel", "gemm", compute) for place in busy]
            sending = [place for place in reversed(busy) if place + 1 < stages]
            program += [("send", order[at], order[at + 1], transfer) for at in sending]
    return [*program, ("all_reduce", 100), ("sync",)]


def test_a_pipeline_that_fills_and_drains(tmp_path):
    first = findings(tmp_path, pipeline(4, 4, 50))[0]
    # Each stage computes in 8 of 14 ticks.
    assert pick(first, "code", "severity") == ("pipeline-bubble", "high")
    assert first["measured_ms"] == approx(60, rel=0.05)
    assert "micro-batches" in first["advice"]


def test_slow_sends_are_communication_and_no_bubble(tmp_path):
    first = findings(tmp_path, pipeline(2, 16, 10_000), 2)[0]
    assert first["code"] == "exposed-communication"
    assert "bucket" not in first["advice"]


@pytest.mark.parametrize(("slow", "codes"), [(24_000, ["slow-link"]), (4500, [])])
def test_a_group_far_under_the_bandwidth_of_its_peers(tmp_path, slow, codes):
    groups = ("all_reduce", only_on(2, slow, 4000), 7, [[0, 1], [2, 3], [4, 5]])
    found = findings(
        tmp_path, [("kernel", "gemm", 100_000), groups, ("all_reduce", 9), ("sync",)], 6
    )
    assert column(found, "code") == codes
    for finding in found:
        assert pick(finding, "subject", "cost_ms") == ("rank 2, rank 3", about(20))
