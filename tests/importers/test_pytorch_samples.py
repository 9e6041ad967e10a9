"""Real PyTorch traces, against exact sums, PyTorch's own tables and HolisticTraceAnalysis."""

import gzip
import json
import re

import pytest

from support.program import (
    PARTS,
    ROOT,
    SAMPLES,
    ask,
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

FAULTS = SAMPLES / "pytorch-faults"
FAULT_CASES = (
    [
        pytest.param(case, id=case["file"])
        for case in json.loads((FAULTS / "expected.json").read_text())
    ]
    if SAMPLES.exists()
    else [pytest.param(None, marks=needs_samples)]
)


def us(ms):
    return None if ms is None else ms * 1000


@pytest.mark.parametrize("folder", [f for f in sample_folders("pytorch") if f.id != "cpu-training"])
def test_exact_values(folder):
    files = json.loads((folder / "expected.json").read_text())["exact"]
    del files["produced_by"]
    devices = by(ask("devices", folder).devices, "host")
    steps = ask("steps", folder)
    for name, exact in files.items():
        host = "trace0" if exact["rank"] is None else f"rank {exact['rank']}"
        kernels = ask("kernels", folder / name).kernels
        assert total(kernels, "count") == exact["kernels"]
        assert us(total(kernels, "total_ms")) == exactly(exact["kernel_us"])
        marked = [s for s in steps.steps if s["host"] == host and s["kind"] == "ProfilerStep"]
        assert {f"ProfilerStep#{s['step']}": us(s["marker_ms"]) for s in marked} == exactly(
            exact["steps_us"]
        )
        for step in marked:
            assert sum(pick(step, *PARTS)) == exactly(step["duration_ms"])
        if exact["kernels"]:
            for figure in ("busy", "compute", "communication", "exposed_communication"):
                assert us(devices[host][f"{figure}_ms"]) == exactly(exact[f"{figure}_us"])
            assert us(devices[host]["span_ms"]) == exactly(exact["device_span_us"])
            events = ask("events", folder / name).events
            copies = [event for event in events if event["device"] and event["activity"] == "copy"]
            assert len(copies) == exact["copies_and_memsets"]


@needs_samples
def test_idle_reasons_agree_with_holistic_trace_analysis(tmp_path):
    """That tool leaves out the last step, so the trace is trimmed likewise."""
    folder = SAMPLES / "pytorch" / "two-ranks"
    document = json.loads(gzip.decompress((folder / "trace0.json.gz").read_bytes()))
    events = document["traceEvents"]
    last_step = max(e["ts"] for e in events if e["name"].startswith("ProfilerStep#"))
    kept = {
        e["args"]["correlation"]
        for e in events
        if e.get("cat") == "cuda_runtime" and e["ts"] < last_step
    }
    document["traceEvents"] = [e for e in events if e.get("args", {}).get("correlation") in kept]
    (tmp_path / "trimmed.json").write_text(json.dumps(document))
    streams = {row["stream"].split()[-1]: row for row in ask("devices", tmp_path).streams}
    expected = json.loads((folder / "expected.json").read_text())["hta"]
    assert expected["idle_time_breakdown_first_rank"]
    for row in expected["idle_time_breakdown_first_rank"]:
        name = "other_wait" if row["idle_category"] == "other" else row["idle_category"]
        assert us(streams[str(row["stream"])][f"{name}_ms"]) == exactly(row["idle_time"]), row


@needs_samples
def test_cpu_training_agrees_with_key_averages():
    folder = SAMPLES / "pytorch" / "cpu-training"
    truth = json.loads((folder / "truth.json").read_text())
    steps = ask("steps", folder).steps
    assert column(steps, "step") == column(truth["steps"], "step_num")
    assert column(steps, "duration_ms") == pytest.approx(
        column(truth["steps"], "step_ms"), rel=0.02
    )
    assert min(column(steps, "input_ms")) > 20
    assert pick(summary(folder), "device_kind", "devices") == ("cpu", 1)

    on_device = by(ask("ops", folder, "--by", "name").ops, "op")
    on_host = by(ask("ops", folder, "--by", "name", "--side", "host").ops, "op")
    for row in truth["key_averages"]:
        if row["name"] in ("ProfilerStep*", "[memory]"):
            continue
        for ours in (on_host[row["name"]], on_device.get(row["name"], on_host[row["name"]])):
            assert (ours["count"], us(ours["self_ms"])) == (
                row["count"],
                pytest.approx(row["self_cpu_us"], abs=0.002),
            ), row["name"]
    by_shape = ask("ops", folder, "--by", "shape").ops
    found = {(op["op"], op["input_shapes"]): op for op in by_shape}
    for row in truth["key_averages_by_shape_with_flops"]:
        ours = found[row["name"], json.dumps(row["input_shapes"])]
        assert us(ours["self_ms"]) == pytest.approx(row["self_cpu_us"], abs=0.002)


@needs_samples
def test_nccl_arguments_and_backward_scopes():
    folder = SAMPLES / "pytorch" / "nccl"
    events = json.loads(gzip.decompress((folder / "trace0.json.gz").read_bytes()))["traceEvents"]
    reduced = [e["args"] for e in events if e["name"].startswith("ncclKernel_AllReduce")]
    launches = ask("kernels", folder, "--filter", "AllReduce").launches
    assert {pick(row, "collective", "group_size") for row in launches} == {("all-reduce", 2)}
    assert sum(row["message_bytes"] * row["count"] for row in launches) == 4 * total(
        reduced, "In msg nelems"
    )
    (gradient,) = ask("ops", folder, "--filter", "aten::convolution_backward", "--by", "scope").ops
    assert gradient["scope"].startswith("## backward ##")


@pytest.mark.parametrize("case", FAULT_CASES)
def test_reported_faults(case):
    path = FAULTS / case["file"]
    if case["warning"] == "error":
        assert "never written" in refusal(path)
        return
    report = ask("report", path)
    row = report.summary[0]
    assert (0 if row["steps_inferred"] else row["steps"]) == case["steps"]
    assert bool(report.caveats) == (case["warning"] == "yes")
    kernels = ask("kernels", path).kernels
    assert (total(kernels, "count"), us(total(kernels, "total_ms"))) == (
        case["kernels"],
        exactly(case["kernel_us"]),
    )


@needs_samples
def test_what_the_faults_must_not_change():
    def device(name):
        return ask("devices", FAULTS / f"{name}.json").devices[0]

    names = (
        "span_ms",
        "busy_ms",
        "compute_ms",
        "communication_ms",
        "exposed_communication_ms",
        "copy_ms",
    )
    assert pick(device("clean"), *names) == exactly((1.56, 1.02, 0.78, 0.4, 0.2, 0.04))
    assert device("overlong_duration")["span_ms"] == exactly(1.56)
    assert us(ask("devices", FAULTS / "overlap_same_stream.json").streams[0]["busy_ms"]) == exactly(
        800
    )
    assert summary(FAULTS / "zero_timestamp.json")["span_ms"] == 2
    assert column(ask("steps", FAULTS / "truncated.json").steps, "phase") == ["steady", "partial"]
    assert summary(FAULTS / "no_step_marker.json")["steps"] == 2
    assert summary(FAULTS / "clean.json", FAULTS / "missing_rank.json")["hosts"] == 2
    ranks = (FAULTS / "clean.json", FAULTS / "base_time_rank1.json")
    assert summary(*ranks)["span_ms"] == 2
    assert column(ask("devices", *ranks).devices, "clock_offset_ms") == [0, 0]
    names = column(ask("events", FAULTS / "unescaped_quote.json").events, "name")
    assert '{"mode": "fast", "tag": "a"}(1): <module>' in names
    assert any(
        "\ufffd" in name
        for name in column(ask("events", FAULTS / "invalid_utf8.json").events, "name")
    )


def test_our_own_capture():
    folder = ROOT / "tests" / "fixtures" / "torch-cpu"
    table = (folder / "key_averages.txt").read_text()
    ops = by(ask("ops", folder, "--by", "name").ops, "op")
    theirs = re.findall(r"(aten::\w+) +[\d.]+% +([\d.]+)ms .* (\d+)$", table, re.M)
    assert len(theirs) >= 3
    for name, self_ms, count in theirs:
        assert pick(ops[name], "self_ms", "count") == (
            pytest.approx(float(self_ms), abs=1e-3),
            int(count),
        )
    assert ops["aten::mm"]["count"] == 12
    # Gradients go under the module that they are for, and take the line that called it.
    products = ask("ops", folder, "--filter", "aten::mm").ops
    assert {op["scope"]: op["count"] for op in products} == {
        "Sequential_0/Linear_1": 8,
        "Sequential_0/Linear_0": 4,
    }
    assert all(op["source"].startswith("train_torch.py:") for op in products)
    assert pick(ask("report", folder).findings[0], "code", "subject") == (
        "input-bound",
        "load_batch",
    )
