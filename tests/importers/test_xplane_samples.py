"""Real TPU and GPU profiles, against XProf's converters and against plain sums."""

import json
import statistics
from collections import Counter, defaultdict

import pytest

from support.program import (
    PARTS,
    SAMPLES,
    ask,
    barrier_wait_ps,
    by,
    column,
    exactly,
    needs_samples,
    pick,
    refusal,
    sample_folders,
    summary,
    total,
)

XPLANE = SAMPLES / "xplane"


@pytest.fixture(params=[f for f in sample_folders("xplane") if "damaged" not in str(f.id)])
def sample(request):
    expected = json.loads((request.param / "expected.json").read_text())
    return request.param / expected["file"], expected


def test_events_and_device_span(sample):
    path, expected = sample
    assert summary(path)["events"] == expected["independent"]["event_count"]
    spans = total(ask("devices", path).devices, "span_ms")
    # XProf stretches a span over the Steps line, here artificial and on the other clock.
    assert spans == pytest.approx(expected["independent"]["device_span_ps"] / 1e9, rel=2e-5)


def test_ops(sample):
    path, expected = sample
    ops = ask("ops", path).ops
    assert total(ops, "self_ms") == exactly(expected["independent"]["device_op_time_ps"] / 1e9)
    assert column(ops, "self_ms") == sorted(column(ops, "self_ms"), reverse=True)
    found = {(op["program_id"] or "0", op["op"]): op for op in ops}
    for top in expected["independent"]["top_ops"]:
        op = found[top["program_id"], top["name"].split(":")[0]]
        assert op["self_ms"] == exactly(top["self_time_ps"] / 1e9)
        # The reference counts each of an op's kernels.
        assert (op["kernels"] or op["count"]) == top["occurrences"]
        if "flops" in top:  # Only a TPU's file has them; elsewhere they come from the HLO.
            assert pick(op, "flops", "bytes") == (top["flops"], top.get("bytes_accessed"))


def test_kernels(sample):
    path, expected = sample
    answer = ask("kernels", path)
    if "kernel_stats" not in expected:
        assert answer.kernels == []
        assert "no-kernels" in answer.caveats
        return
    stats = expected["kernel_stats"]
    assert total(answer.kernels, "count") == stats["launch_count"]
    assert total(answer.kernels, "total_ms") == exactly(stats["total_duration_ns"] / 1e6)

    # XProf's op names are lost on these files, so both sides are summed over ops.
    launches = defaultdict(list)
    for row in answer.launches:
        launches[row["kernel"], row["grid"], row["block"]].append(row)
    theirs = defaultdict(list)
    for top in stats["top"]:
        grid, block = (",".join(map(str, top[key])) for key in ("grid", "block"))
        theirs[top["name_first_120_chars"], grid, block].append(top)
    for (name, grid, block), tops in theirs.items():
        ours = [
            rows
            for key, rows in launches.items()
            if (key[0][:120], *key[1:]) == (name, grid, block)
        ]
        for group in [tops] if len(ours) == 1 else [[top] for top in tops]:
            wanted = total(group, "total_duration_ns") / 1e6
            (rows,) = [rows for rows in ours if total(rows, "total_ms") == exactly(wanted)]
            assert total(rows, "count") == total(group, "occurrences")
            assert max(column(rows, "max_ms")) == exactly(
                max(column(group, "max_duration_ns")) / 1e6
            )
            registers = group[0]["registers_per_thread"]
            assert rows[0]["registers"] == (registers if 0 < registers < 1024 else None)


def test_step_parts_add_up(sample):
    answer = ask("steps", sample[0])
    assert answer.steps
    for step in answer.steps + answer.device_steps:
        assert sum(pick(step, *PARTS)) == exactly(step["duration_ms"])
        assert min(pick(step, *PARTS)) >= 0


@needs_samples
@pytest.mark.parametrize("name", ["tpu-v6e-4chip", "tpu-v6e-added-steps"])
def test_tpu_groupings(name):
    path = XPLANE / name
    expected = json.loads((path / "expected.json").read_text())
    assert pick(summary(path), "device_kind", "device_model", "devices") == (
        "tpu",
        "TPU v6 Lite",
        4,
    )
    times = expected["op_profile"]["time_ps_by_category"]
    waits = barrier_wait_ps(path)
    assert total(ask("devices", path).devices, "idle_ms") == pytest.approx(
        (times.pop("IDLE") - waits) / 1e9, abs=0.001
    )
    categories = ask("ops", path, "--by", "category").ops
    assert {row["category"]: row["self_ms"] * 1e9 for row in categories} == exactly(times)
    assert total(categories, "flops") == expected["roofline_model"]["program"]["flops"]
    assert total(categories, "bytes") == expected["roofline_model"]["program"]["bytes_accessed"]
    assert len(ask("ops", path).ops) == expected["hlo_stats"]["row_count"]
    framework_ops = by(ask("ops", path, "--by", "framework-op").ops, "op")
    for top in expected["framework_op_stats"]["top_device_ops"]:
        row = framework_ops[top["name"]]
        assert row["self_ms"] == exactly(top["self_time_us"] / 1e3)
        assert (row["count"], row["framework_type"] or "Unknown") == pick(
            top, "occurrences", "type"
        )


@needs_samples
def test_tpu_step_markers():
    path = XPLANE / "tpu-v6e-added-steps"
    expected = json.loads((path / "expected.json").read_text())["overview_page"]
    steps = ask("steps", path).steps
    assert column(steps, "step") == list(range(100))
    assert Counter(column(steps, "phase")) == {"warmup": 2, "steady": 98}
    durations = column(steps, "duration_ms")[: expected["step_count"]]
    assert statistics.mean(durations) == exactly(expected["step_time_avg_ms"])
    assert statistics.stdev(durations) == pytest.approx(expected["step_time_stddev_ms"])
    assert (min(durations), max(durations)) == exactly(
        pick(expected, "step_time_min_ms", "step_time_max_ms")
    )


@needs_samples
def test_inferred_tpu_steps_keep_pace_with_the_host():
    """The host blocks in each call, so its clock is a second witness of the step time."""
    path = XPLANE / "tpu-v6e-4chip"
    calls = column(ask("events", path, "--filter", "PjitFunction(f)").events, "duration_ms")
    row = summary(path)
    assert pick(row, "steps", "steps_inferred") == (100, True)
    for figure in pick(row, "step_min_ms", "step_ms", "step_max_ms"):
        assert figure == pytest.approx(statistics.median(calls), rel=1e-3)
    runs = ask("events", path, "--filter", "jit_f(").events
    assert set(column(runs, "cause")) == {"DoEnqueueProgram"}


@needs_samples
def test_tensorflow_step_and_host_ops():
    path = XPLANE / "nvidia-v100-tf-2hosts"
    expected = json.loads((path / "expected.json").read_text())
    steps = ask("steps", path).steps
    assert column(steps, "host") == ["host0", "host1"]
    for step in steps:
        assert step["duration_ms"] == exactly(expected["overview_page"]["step_time_avg_ms"])
        # XProf counts the step's copies as compute, and leaves out the runtime's own.
        computing = expected["overview_page"]["step_breakdown_avg_ms"]["device_compute"]
        assert step["compute_ms"] < computing <= step["compute_ms"] + step["copy_ms"]
        assert step["input_ms"] > 0
    both = expected["both_hosts"]["kernel_stats"]
    assert total(ask("kernels", path).kernels, "count") == both["launch_count"]
    assert "hosts-identical" in ask("report", path).caveats
    host_ops = by(ask("ops", path / "host0.xplane.pb", "--side", "host", "--by", "name").ops, "op")
    for top in expected["framework_op_stats"]["top_host_ops"]:
        # XProf also counts the memory allocation that names this op.
        allocations = 1 if top["type"] == "RandomUniform" else 0
        assert host_ops[top["name"]]["count"] == top["occurrences"] - allocations
        assert host_ops[top["name"]]["self_ms"] == exactly(top["self_time_us"] / 1e3)


@needs_samples
def test_an_op_of_two_kernels_counts_once():
    path = XPLANE / "amd-mi300x-conv-legacy"
    convolution = by(ask("ops", path).ops, "op")["cudnn-conv.1.0"]
    assert pick(convolution, "count", "kernels") == (5, 10)
    assert convolution["source"].endswith("jax_conv_profiling.py:77")
    assert pick(ask("programs", path).programs[0], "program", "runs") == ("jit_forward_3d_conv", 5)


@needs_samples
@pytest.mark.parametrize("name", ["amd-mi300x-attention", "amd-mi300x-gemm"])
def test_gpu_runs_match_the_hosts_enqueues(name):
    enqueues = ask("events", XPLANE / name, "--filter", ":XLA GPU module").events
    runs = Counter()
    for program in ask("programs", XPLANE / name).programs:
        runs[program["program"] + ":XLA GPU module"] += program["runs"]
    assert runs
    assert runs == Counter(event for event in column(enqueues, "name") if event in runs)


@needs_samples
def test_file_edited_as_text_is_refused():
    line = refusal(XPLANE / "damaged-by-text-edit")
    assert "host0.xplane.pb" in line
    assert "UTF-8" in line
