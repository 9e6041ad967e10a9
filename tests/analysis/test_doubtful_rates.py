"""A rate that cannot be, or that rests on a doubtful cost, is null on every surface."""

import pytest
from pytest import approx

from support.hlo import Program
from support.operators import H100, Job, tensor
from support.program import ask, by, column, pick, summary
from support.xplane import Space

MATRIX, FLOPS = tensor(8192, 8192), 2 * 8192**3
AT_PEAK_US = FLOPS / 989.4e6


def steps_of(folder, *call, us):
    job = Job(H100)
    for _ in range(4):
        job.call(*call, us=us).end_step()
    return job.write(folder)


def shares(path, name):
    rows = [summary(path), *ask("tree", path).tree, *ask("roofline", path).steps]
    return set(column(rows, name))


def test_flops_beyond_the_peak_are_unknown(tmp_path):
    path = steps_of(tmp_path, "aten::mm", MATRIX, MATRIX, us=AT_PEAK_US / 6)
    (row,) = ask("roofline", path).roofline
    assert set(pick(row, "flops", "tflop_per_s", "efficiency", "saving_ms", "bound")) == {None}
    assert column(ask("ops", path).ops, "flops") == [None]
    assert shares(path, "flop_utilization") == {None}
    assert summary(path)["unknown_cost_fraction"] == 1
    for analysis in ["report", "diagnose", "ops", "roofline", "tree"]:
        assert "cost-doubtful" in ask(analysis, path).caveats


def test_a_boosted_clock_keeps_the_flops_and_not_the_rate(tmp_path):
    path = steps_of(tmp_path, "aten::mm", MATRIX, MATRIX, us=AT_PEAK_US / 1.05)
    answer = ask("roofline", path)
    assert pick(answer.roofline[0], "flops", "tflop_per_s", "efficiency") == (4 * FLOPS, None, None)
    assert shares(path, "flop_utilization") == {None}
    assert "rate-doubtful" in answer.caveats


def test_bytes_from_a_cache_are_no_bandwidth(tmp_path):
    path = steps_of(tmp_path, "aten::neg", MATRIX, us=4 * 8192**2 / 3350e3 / 2)
    answer = ask("roofline", path)
    assert pick(answer.roofline[0], "bytes", "gb_per_s", "efficiency") == (16 * 8192**2, None, None)
    assert shares(path, "bandwidth_utilization") == {None}
    assert "rate-doubtful" in answer.caveats


def test_the_hosts_time_refutes_nothing(tmp_path):
    path = steps_of(tmp_path, "aten::mm", MATRIX, MATRIX, us=2 * AT_PEAK_US)
    assert 4 * FLOPS in column(ask("ops", path, "--side", "host").ops, "flops")


@pytest.mark.parametrize(
    ("name", "share", "efficiency", "findings"),
    [
        ("aten::neg", 0.1, 0.1, ["low-utilization"]),
        ("triton_poi_fused_neg_0", 0.1, None, []),
        ("triton_poi_fused_neg_0", 0.8, 0.8, []),
    ],
)
def test_an_estimate_is_never_blamed(tmp_path, name, share, efficiency, findings):
    path = steps_of(tmp_path, name, MATRIX, MATRIX, us=4 * 8192**2 / 3350e3 / share)
    assert column(ask("roofline", path).roofline, "efficiency") == [approx(efficiency)]
    found = column(ask("diagnose", path).findings, "code")
    assert [code for code in found if code != "launch-bound"] == findings


@pytest.mark.parametrize(
    ("flops", "size", "efficiency"),
    [(1 / 8, 0, None), (1, 0, None), (1 / 8, 10**8, None), (8, 10**8, None), (1, 10**8, 0.7)],
)
def test_a_pallas_kernels_claim_must_be_borne_out(tmp_path, flops, size, efficiency):
    space, truth = Space(), 0.7 * 918e12 * 0.01
    space.plane("/device:TPU:0", device_type_string="TPU v6 Lite")
    for step in range(5):
        space.tpu_run(10 * step, 10)
        claim = {"flops": int(flops * truth), "bytes_accessed": size}
        space.tpu_op("product", 10 * step, 10, "custom-call", **claim)
    path = space.write(tmp_path)
    answer = ask("roofline", path)
    assert column(answer.roofline, "efficiency") == [approx(efficiency)]
    assert ("cost-estimated" if efficiency else "cost-doubtful") in answer.caveats
    assert summary(path)["flop_utilization"] == approx(efficiency)
    assert ask("diagnose", path).findings == []


def test_a_claim_of_fewer_bytes_than_the_result_has(tmp_path):
    def believed(size):
        program = Program()
        claim = {"custom_call_config": {"cost_estimate": {"flops": 5, "bytes_accessed": size}}}
        program.call("tpu_custom_call", "f32 100", "f32 100", config=claim)
        return ask("ops", program.on_gpu({"op": [1]}, steps=1).write(tmp_path)).ops[0]["flops"]

    assert [believed(size) for size in (0, 100, 800)] == [None, None, 5]


@pytest.mark.parametrize(("pause_us", "severity"), [(0, "high"), (900, "low")])
def test_slow_kernels_matter_little_while_the_host_holds_the_device_up(
    tmp_path, pause_us, severity
):
    job, small = Job(H100), tensor(512, 512)
    for _ in range(3):
        for _ in range(40):
            if pause_us:
                job.host = job.device + pause_us - 10
            job.call("aten::mm", small, small, us=1000)
        job.end_step()
    findings = by(ask("diagnose", job.write(tmp_path)).findings, "code")
    assert findings["low-utilization"]["severity"] == severity


def test_one_call_in_32_bits_does_not_blame_the_others(tmp_path):
    job, wide = Job(H100), tensor(64, 64, kind="float")
    for _ in range(3):
        job.call("aten::mm", MATRIX, MATRIX, us=1.2 * AT_PEAK_US)
        job.call("aten::mm", wide, wide, us=5)
        job.end_step()
    assert ask("diagnose", job.write(tmp_path)).findings == []
