"""Custom kernels' stages and units, and a TPU's sensors, with planted values."""

import pytest

from support.program import ask, by, column, exactly, pick
from support.xplane import Space


def pallas_job(sample_ms):
    """Each 10 ms call waits 3 ms for its input, works for 5 ms and waits 1 ms for its output."""
    space = Space()
    for step in range(3):
        at = 20 * step
        space.step(step, at, 20)
        space.tpu_run(at, 14)
        space.tpu_op("matmul", at, 10, "custom-call")
        space.tpu_op("fusion", at + 10, 4)
        for name, start, duration in (("wait_in", 0, 3), ("run_kernel", 3, 5), ("wait_out", 8, 1)):
            space.tpu("XLA TraceMe").add(f"ep_{name}", at + start, duration)
        for start, length, percent in ((0, 3, 0.0), (3, 5, 80.0), (8, 2, 0.0)):
            space.tpu("_counters_").add(
                "MXU", at + start, length * sample_ms, **{"% util": percent}
            )
        space.tpu("_counters_").add("Vector Spills", at + 4, 0, spills=7)
    return space


@pytest.mark.parametrize("sample_ms", [0, 1], ids=["instants", "windows"])
def test_a_kernels_waits_and_occupancy(tmp_path, sample_ms):
    path = pallas_job(sample_ms).write(tmp_path)
    answer = ask("counters", path)
    (kernel,) = answer.tpu_kernels
    columns = ("count", "time_ms", "wait_in_ms", "run_ms", "wait_out_ms", "wait_share", "spills")
    assert kernel["op"] == "matmul"
    assert pick(kernel, *columns) == exactly((3, 30, 9, 15, 3, 0.4, 21))
    assert [pick(row, "unit", "occupancy") for row in answer.tpu_kernel_units] == [
        ("MXU", exactly(0.4))
    ]
    assert "no-counters" not in answer.caveats
    assert column(ask("counters", path, "--steps", "1").tpu_kernels, "time_ms") == [10]


def test_the_waits_of_an_inner_pipeline_are_not_work_too(tmp_path):
    space = pallas_job(1)
    space.tpu("XLA TraceMe").add("ep_wait_in", 4, 2)
    (kernel,) = ask("counters", space.write(tmp_path)).tpu_kernels
    assert pick(kernel, "wait_in_ms", "run_ms") == exactly((11, 13))


def throttled_job(percent, own_lines=False):
    """Two chips have 8 ms of work and then a 1 ms all-reduce. The second skips cycles."""
    space = Space()
    slow = 8 / (1 - percent / 100)
    for step in range(6):
        at = (slow + 1) * step
        space.step(step, at, slow + 1)
        for device, work in enumerate((8, slow)):
            space.tpu_run(at, slow + 1, device=device)
            space.tpu_op("fusion", at, work, "convolution fusion", device)
            space.tpu_op("all-reduce", at + work, slow + 1 - work, "all-reduce", device)
            for name, stats in (
                ("VDD Core FW Throttle(%)", {"throttle %": float(percent * device)}),
                ("VDD Core FW Power Meter PL1(W)", {"power": 100.0 + 20 * (step % 2)}),
                ("HBM FW Max Temperature(C)", {"temperature": 70 + step}),
            ):
                line = space.tpu(name if own_lines else "_counters_", device)
                line.add("sample" if own_lines else name, at, 0, **stats)
    return space


@pytest.mark.parametrize("own_lines", [False, True])
def test_sensors_are_summarized(tmp_path, own_lines):
    rows = ask("counters", throttled_job(20, own_lines).write(tmp_path)).sensors
    second = by([row for row in rows if row["device"].endswith("1")], "unit")
    assert pick(second["W"], "mean", "min", "max") == exactly((110, 100, 120))
    assert (second["C"]["max"], second["%"]["mean"]) == exactly((75, 20))


def test_throttling_is_found_once_and_its_gain_is_that_of_the_cool_job(tmp_path):
    hot = throttled_job(40).write(tmp_path / "hot")
    cool = ask("report", throttled_job(0).write(tmp_path / "cool"))
    for _from_the_cache in range(2):
        finding, *others = ask("report", hot).findings
        assert pick(finding, "code", "severity") == ("throttling", "high")
        assert "40% of its cycles" in finding["evidence"] and finding["subject"].endswith("1")
        assert finding["predicted_ms"] == pytest.approx(cool.summary[0]["step_ms"], rel=0.01)
        assert "straggler" not in column(others, "code")
    assert by(cool.checks, "code")["throttling"]["outcome"] == "clear"
    without_sensors = ask("report", pallas_job(1).write(tmp_path / "plain"))
    assert "throttling" not in column(without_sensors.checks, "code")
