"""--steps, --kind and --phase, which every analysis takes."""

import pytest

from support.gpu_jobs import NCCL, job
from support.kineto import Trace
from support.program import (
    ROOT,
    SAMPLES,
    ask,
    by,
    exactly,
    needs_samples,
    plain_analyses,
    refusal,
    total,
)
from support.xplane import Space

DEMO = ROOT / "examples" / "demo.xplane.pb.zst"


@pytest.fixture(scope="module", params=["xplane", "kineto", "nsight"])
def growing(request, tmp_path_factory):
    """Step N loads for 3 ms, computes for 10 (N + 1) ms and communicates for N + 1 ms."""
    return job(
        tmp_path_factory.mktemp("job"),
        request.param,
        compute=lambda step: 10 * (step + 1),
        reduce=lambda step: step + 1,
        before=(3, "augment"),
    )


def test_devices_cover_the_steps_and_the_pauses_between_them(growing):
    answer = ask("devices", growing, "--steps", "3:4")
    (device,), (stream,) = answer.devices, answer.streams
    assert (device["compute_ms"], device["communication_ms"]) == (exactly(90), exactly(9))
    assert device["span_ms"] == exactly(102.05) == stream["span_ms"]
    assert device["idle_ms"] == exactly(3.05) == stream["idle_ms"]
    waits = device["host_wait_ms"] + device["kernel_wait_ms"] + device["other_wait_ms"]
    assert waits == exactly(3.05)


def test_collectives_are_those_of_the_steps(growing):
    (row,) = ask("collectives", growing, "--steps", "3:4").collectives
    assert (row["count"], row["exposed_ms"]) == (2, exactly(9))


def test_a_threads_events_go_by_their_time(growing):
    ranges = by(ask("ranges", growing, "--steps", "3:4").ranges, "range")
    assert (ranges["augment"]["count"], ranges["augment"]["host_ms"]) == (2, exactly(6))


def test_events_and_sql_select_the_same(growing):
    events = ask("events", growing, "--steps", "5").events
    assert [(e["name"], e["duration_ms"]) for e in events if e["device"]] == [
        ("gemm", 60),
        (NCCL, 6),
    ]
    found = ask("sql", growing, "--steps", "5", "SELECT name, start_ps FROM events").result
    assert found == [{"name": e["name"], "start_ps": e["start_ps"]} for e in events]
    query = """SELECT (SELECT sum(total_ms) FROM kernels) AS inherited,
        (SELECT sum(total_ms) FROM kernels('steps=2')) AS own"""
    assert ask("sql", growing, "--steps", "5", query).result == [{"inherited": 66, "own": 33}]


def test_steps_of_another_kind_between_are_left_out(tmp_path):
    space = Space()
    for step in range(6):
        space.step(step, 100 * step, 100, "eval" if step % 2 else "train")
        space.kernel("gemm", 100 * step + 10, 20, launched=100 * step + 9)
        space.kernel("relu", 100 * step + 35, 10, launched=100 * step + 34)
    (device,) = ask("devices", space.write(tmp_path), "--kind", "train").devices
    assert (device["span_ms"], device["busy_ms"]) == (exactly(105), exactly(90))
    assert device["host_wait_ms"] == exactly(15)


def test_memory_has_the_peak_of_the_steps(tmp_path):
    trace = Trace()
    for step, size in enumerate([100, 900, 300, 200]):
        trace.step(step, 1000 * step, 1000)
        trace.add("cpu_op", "aten::mm", 1000 * step + 10, 500)
        for time, change in [(20, size), (600, -size)]:
            state = {"Total Allocated": max(change, 0), "Device Type": 0, "Device Id": -1}
            arguments = state | {"Bytes": change, "Addr": 4096}
            trace.add("", "[memory]", 1000 * step + time, 0, args=arguments)["ph"] = "i"
    path = trace.write(tmp_path)
    assert ask("memory", path).allocators[0]["peak_bytes"] == 900
    answer = ask("memory", path, "--steps", "2:")
    assert answer.allocators[0]["peak_bytes"] == 300 == total(answer.live, "bytes")
    assert [row["step"] for row in answer.steps] == [2, 3]


@pytest.mark.parametrize(
    ("analysis", "table", "column"),
    [("programs", "programs", "total_ms"), ("hlo", "programs", "total_ms")],
)
def test_two_halves_add_up_to_all_steps(analysis, table, column):
    numbers = [row["step"] for row in ask("steps", DEMO).steps]
    middle = numbers[len(numbers) // 2]
    first, second, both = (
        total(ask(analysis, DEMO, "--steps", steps).tables[table], column)
        for steps in (f":{middle}", f"{middle + 1}:", "0:")
    )
    assert first > 0 and second > 0 and first + second == pytest.approx(both)


def test_every_analysis_says_when_no_step_matches():
    for name in plain_analyses():
        answer = ask(name, DEMO, "--steps", "9999")
        assert "no-steps-selected" in answer.caveats, name
        # With a selection, nothing is known of the rest of the capture.
        for code in {"no-programs", "no-collectives", "no-compilations"} & answer.caveats.keys():
            assert "selected steps" in answer.caveats[code]["message"]
        # These also have rows that describe the whole capture.
        if name not in ("report", "diagnose", "hlo"):
            assert next(iter(answer.tables.values())) == [], name


@pytest.mark.parametrize("steps", ["", ":", "a", "5:3", "1:2:3", "1.5"])
def test_one_parser_refuses_a_wrong_range(steps):
    run = ROOT / "tests" / "fixtures" / "run-format-1"
    for command in (["devices", DEMO], ["runs", "metrics", run], ["sql", DEMO, "SELECT 1"]):
        assert "a range like 10:15" in refusal(*command, "--steps", steps, status=2)


@needs_samples
def test_busy_and_idle_add_up_where_a_barrier_lies_outside_the_span():
    devices = ask("devices", SAMPLES / "xplane" / "tpu-v6e-4chip").devices
    assert [d["busy_ms"] + d["idle_ms"] for d in devices] == [
        exactly(d["span_ms"]) for d in devices
    ]
