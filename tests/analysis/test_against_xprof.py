"""`make test-xprof`. Each number agrees with the xprof package's, or docs/xprof.md says why not."""

import json
import os
import subprocess
from collections import Counter

import pytest
from pytest import approx

from measure import install_peer
from reading import XPROF
from support.counters import counted
from support.inference import server
from support.megascale import multislice
from support.program import ROOT, SAMPLES, ask, barrier_wait_ps, by, column, pick, summary, total

pytestmark = pytest.mark.skipif(
    not os.environ.get("WITH_XPROF"), reason="`make test-xprof` runs it"
)
FILES = [
    path for path in sorted(SAMPLES.glob("xplane/*/host0.xplane.pb")) if "damaged" not in str(path)
]
EACH = pytest.mark.parametrize("path", FILES, ids=[path.parent.name for path in FILES])
GIB = 2**30


def xprof(path, tool, *module):
    command = [
        install_peer(XPROF) / "python",
        "-I",
        ROOT / "tests/support/xprof_tool.py",
        path,
        tool,
        *module,
    ]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


@EACH
def test_op_times_and_costs(path):
    ours = {pick(op, "program_id", "op"): op for op in ask("ops", path).ops if op["program"]}
    theirs = {
        pick(op, "program_id", "hlo_op_name"): op for op in xprof(path, "hlo_stats")[0]["rows"]
    }
    assert set(ours) == set(theirs)
    for key, op in theirs.items():
        own, seconds = ours[key], op["total_time"] / 1e6
        assert own["self_ms"] == approx(op["total_self_time"] / 1000, abs=1e-6)
        assert op["occurrences"] in (own["count"], own["kernels"]) or own["category"] == "copy"
        repeats = op["occurrences"] / own["count"]
        flops, size = (
            op["model_flop_rate"] * 1e9 * seconds,
            op["measured_memory_bw"] * GIB * seconds,
        )
        if own["category"] == "custom-call" and flops == 0:
            continue
        assert own["bytes"] * repeats == approx(size, rel=1e-3)
        if "tpu" in str(path) or own["category"] in ("custom-call", "dot fusion"):
            assert own["flops"] * repeats == approx(flops, rel=1e-3)
        else:
            assert own["flops"] * repeats <= flops * 1.001


@EACH
def test_kernels(path):
    rows = xprof(path, "kernel_stats")[0]["rows"]
    theirs = Counter()
    for row in rows:
        theirs[row["kernel_name"]] += row["total_duration_us"] / 1000
    ours = {row["kernel"]: row["total_ms"] for row in ask("kernels", path).kernels}
    assert {name: ours[name] for name in theirs} == approx(dict(theirs), rel=1e-3)
    assert all("rocclr" in name for name in set(ours) - set(theirs))


@EACH
def test_peaks(path):
    theirs = xprof(path, "roofline_model")[0]
    ours = by(ask("roofline", path).peaks, "precision")["16-bit"]
    # The table's figure stands for a recorded one that is near it.
    assert float(theirs["peak_flop_rate"]) / 1000 == approx(
        0 if "v100" in str(path) else ours["tflop_per_s"], rel=0.04
    )
    assert float(theirs["peak_hbm_bw"]) * GIB / 1e9 * (2 if "mi300" in str(path) else 1) == approx(
        ours["gb_per_s"], rel=0.01
    )


@EACH
def test_memory(path):
    answer = ask("memory", path)
    theirs = xprof(path, "memory_profile")[0]["memoryProfilePerAllocator"]
    assert {
        row["allocator"]: pick(row, "peak_bytes", "capacity_bytes") for row in answer.allocators
    } == {
        name: (
            int(each["profileSummary"]["peakStats"]["peakBytesInUse"]),
            int(each["profileSummary"]["memoryCapacity"]),
        )
        for name, each in theirs.items()
    }
    for row in answer.programs:
        (plan,) = xprof(path, "memory_viewer", f"{row['program']}({row['program_id']})")
        assert row["peak_bytes"] == approx(plan["peakHeapMib"] * 2**20, abs=4096)


@EACH
def test_steps_and_idle_time(path):
    performance, steps, *_ = xprof(path, "overview_page")
    if "tpu" in str(path):
        waits = barrier_wait_ps(path) / 1e9
        spans = total(ask("devices", path).devices, "span_ms")
        idle = 1 - summary(path)["busy_fraction"] + waits / spans
        assert f"{100 * idle:.1f}%" == performance["device_idle_time_percent"]
    if "added-steps" in str(path):
        times = column(ask("steps", path).steps, "duration_ms")
        assert [f"{value:.2f}" for value in (sum(times) / len(times), min(times), max(times))] == [
            steps[f"steptime_ms_{name}"] for name in ("average", "minimum", "maximum")
        ]


@pytest.mark.parametrize("kind", ["ALL_REDUCE", "ALL_GATHER", "ALL_TO_ALL", "REDUCE_SCATTER"])
def test_megascale(tmp_path, kind):
    path = multislice(kind).write(tmp_path)
    (ours,) = ask("megascale", path).transfers
    (theirs,) = xprof(path, "megascale_stats")[0]["rows"]
    assert pick(
        ours, "rendezvous", "count", "slack_ms", "stall_ms", "observed_ms", "needed_gbit_per_s"
    ) == approx(
        pick(
            theirs,
            "rendezvous_name",
            "occurrences",
            "slack_time",
            "stall_duration",
            "observed_duration",
            "required_bandwidth",
        )
    )


def test_inference(tmp_path):
    path = server().write(tmp_path)
    answer = ask("inference", path)
    _, requests, batches, *_ = xprof(path, "inference_profile")
    means = {row["level"]: row["mean_ms"] for row in answer.latency if row["batch_size"] is None}
    assert means == {
        "request": float(requests["averageLatencyMs"]),
        "batch": float(batches["averageLatencyMs"]),
    }
    assert set(column(answer.requests, "latency_ms")) == {
        row["latency_ms"] for row in requests["rows"] if row["request_id"].isdigit()
    }
    assert set(column(answer.batches, "batching_delay_ms")) == {
        row["batching_delay_us"] for row in batches["rows"] if row["batch_id"].isdigit()
    }


def test_counters(tmp_path):
    ids = {
        "CYCLES": 6888,
        "MXU_BUSY_1": 7408,
        "MXU_BUSY_2": 7416,
        "VECTOR_ALU_INSTRUCTION_0": 7136,
        "VECTOR_ALU_INSTRUCTION_3": 7160,
    }
    path = counted({name: 3257460000 + offset for name, offset in ids.items()}).write(tmp_path)
    answer = ask("counters", path)
    assert total(answer.counters, "value") == total(
        xprof(path, "perf_counters")[0]["rows"], "Value"
    )
    theirs = {
        row["name"]: pick(row, "achieved", "peak")
        for row in xprof(path, "utilization_viewer")[0]["rows"]
    }
    assert [pick(row, "achieved", "peak") for row in answer.units] == [
        theirs["Avg MXU Busy"],
        theirs["Vector ALUs"],
    ]
