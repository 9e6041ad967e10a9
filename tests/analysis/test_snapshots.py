"""Memory snapshots: the peak, what holds it, the findings and `diff`."""

import json
import random
from collections import Counter

import pytest

from support.dumps import MIB, Allocator, in_model, stack, training
from support.program import SAMPLES, ask, by, column, needs_samples, pick, run, total


def held(rows, key):
    return {row[key]: row["bytes"] for row in rows}


@pytest.mark.parametrize("seed", range(12))
def test_the_peak_and_its_holders_are_those_of_a_plain_replay(tmp_path, seed):
    draw, memory, live, peak = random.Random(seed), Allocator(), {}, Counter()
    start = draw.randrange(150)
    for turn in range(300):
        memory.recording = turn >= start
        if turn == start:
            peak = Counter({"(before recording)": sum(size for _, size in live.values())})
        if live and draw.random() < 0.45:
            memory.free(address := draw.choice(list(live)))
            del live[address]
            continue
        line, size = draw.randrange(5), draw.randint(1, 10**7)
        source = f"/job/model.py:{line}" if memory.recording else "(before recording)"
        live[memory.alloc(size, in_model(line))] = (source, size)
        now = sum((Counter(dict([each])) for each in live.values()), Counter())
        peak = now if now.total() > peak.total() else peak
    answer = ask("memory", memory.write(tmp_path))
    assert answer.allocators[0]["peak_bytes"] == peak.total() == max(column(answer.use, "bytes"))
    assert held(answer.holders, "source") == +peak
    assert total(answer.stacks, "bytes") == total(answer.kinds, "bytes") == peak.total()


def test_kinds_and_annotations(tmp_path):
    path = training(activation=30 * MIB).write(tmp_path)
    answer = ask("memory", path)
    expected = {"parameters": 40, "optimizer state": 80, "activations": 120, "gradients": 10}
    assert held(answer.kinds, "kind") == {kind: size * MIB for kind, size in expected.items()}
    assert held(answer.annotations, "annotation") == {
        None: 170 * MIB,
        "Optimizer.step#Adam.step": 80 * MIB,
    }
    assert pick(answer.holders[0], "source", "function", "count") == (
        "/job/model.py:31",
        "forward",
        4,
    )
    early = ask("memory", path, "--at", "0.04ms")
    assert held(early.kinds, "kind") == {"parameters": 40 * MIB, "temporaries": MIB}
    query = "SELECT sum(bytes) AS bytes FROM memory_holders"
    assert ask("sql", path, query).result == [{"bytes": 250 * MIB}]


def test_a_steady_job_has_no_finding(tmp_path):
    answer = ask("diagnose", training().write(tmp_path))
    assert (answer.findings, set(column(answer.checks, "outcome"))) == ([], {"clear"})


def test_a_leak_names_its_line_and_its_growth(tmp_path):
    answer = ask("report", training(iterations=9, leak=3 * MIB).write(tmp_path))
    (finding,) = answer.findings
    assert pick(finding, "code", "severity", "subject") == (
        "memory-leak",
        "high",
        "/job/train.py:22",
    )
    assert {row["name"]: row["value"] for row in answer.measurements} == {
        "growth": 3 * MIB,
        "held": 27 * MIB,
    }


def test_a_leak_in_a_loop_without_training(tmp_path):
    memory = Allocator()
    for _ in range(8):
        memory.free(
            memory.alloc(MIB, in_model(10)), *(memory.alloc(MIB, in_model(11)) for _ in range(5))
        )
        memory.alloc(2 * MIB, in_model(12))
    (finding,) = ask("diagnose", memory.write(tmp_path)).findings
    assert pick(finding, "code", "subject") == ("memory-leak", "/job/model.py:12")


def test_a_window_of_old_outputs_is_no_leak(tmp_path):
    memory = Allocator()
    memory.recording = False
    window = [memory.alloc(MIB) for _ in range(20)]
    memory.recording = True
    for _ in range(10):
        window.append(memory.alloc(MIB, stack("/job/train.py:9:main")))
        memory.free(window.pop(0))
    assert ask("diagnose", memory.write(tmp_path)).findings == []


def test_out_of_memory_for_size_in_the_first_forward_pass(tmp_path):
    memory = Allocator()
    memory.alloc(MIB, in_model(10))
    for _ in range(30):
        memory.alloc(100 * MIB, in_model(31))
    memory.log("oom", size=100 * MIB, device_free=40 * MIB, frames=in_model(31))
    answer = ask("report", memory.write(tmp_path))
    (finding,) = answer.findings
    assert pick(finding, "code", "severity", "subject") == (
        "out-of-memory",
        "high",
        "/job/model.py:31",
    )
    assert "The cause is size" in finding["evidence"]
    assert "Free at least 60.0 MiB. Activation checkpointing" in finding["advice"]
    assert answer.summary[0]["verdict"] == "failing"


def test_out_of_memory_for_fragmentation_names_the_blocks_that_pin(tmp_path):
    memory = Allocator()
    for _ in range(10):
        memory.segment(101 * MIB)
        scratch = memory.alloc(100 * MIB, in_model(30))
        memory.alloc(MIB, in_model(44))
        memory.free(scratch)
    memory.log("oom", size=200 * MIB, device_free=50 * MIB, frames=in_model(50))
    path = memory.write(tmp_path)
    failure, pinning = ask("report", path).findings[:2]
    assert "The cause is fragmentation" in failure["evidence"]
    assert "free up to 0.98 GiB" in failure["advice"]
    assert pick(pinning, "code", "subject") == ("fragmentation", "/job/model.py:44")
    assert pick(ask("memory", path).pins[0], "count", "pinned_bytes") == (10, 1000 * MIB)


def test_a_failure_that_the_job_got_over_is_low(tmp_path):
    memory = training(iterations=20)
    memory.entries.insert(9, {"action": "oom", "size": 1 << 40, "device_free": 1 << 30})
    (finding,) = ask("report", memory.write(tmp_path)).findings
    assert pick(finding, "code", "severity") == ("out-of-memory", "low")


def test_diff_names_the_line_that_grew_even_if_it_moved(tmp_path):
    before = training(activation=20 * MIB).write(tmp_path, "before")
    after = training(activation=30 * MIB, shift=7).write(tmp_path, "after")
    answer = ask("diff", before, after)
    assert {
        row["source"]: row["change_bytes"] for row in answer.holders if row["change_bytes"]
    } == {"model.py:38": 40 * MIB}
    assert "model.py:38 (+40.0 MiB)" in answer.summary[0]["verdict"]
    statuses = [
        run("diff", before, after, "--fail-on-work", limit).returncode for limit in ("19%", "20%")
    ]
    assert statuses == [3, 0]


@needs_samples
def test_real_snapshots_to_the_byte():
    folder = SAMPLES / "memory-snapshots"
    for truth in json.loads((folder / "expected.json").read_text())["snapshots"]:
        answer = ask("memory", folder / truth["file"])
        assert pick(answer.allocators[0], "peak_bytes", "reserved_bytes") == pick(
            truth, "peak_bytes", "reserved_at_end"
        )
        assert total(answer.holders, "bytes") == truth["peak_bytes"]
        assert (answer.use[0]["bytes"], answer.use[-1]["bytes"]) == pick(
            truth, "bytes_before", "bytes_at_end"
        )
        assert (ask("diagnose", folder / truth["file"]).findings, answer.caveats) == ([], {})
    # The model has 1.70 GB of parameters, and so of gradients.
    kinds = by(ask("memory", folder / "train-context-128.pickle.gz", "--at", "1000").kinds, "kind")
    assert kinds["gradients"]["bytes"] == pytest.approx(1.70e9, rel=0.01)
    assert kinds["optimizer state"]["bytes"] == pytest.approx(2 * 1.70e9, rel=0.01)
