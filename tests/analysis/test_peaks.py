"""One device has one peak, whichever format or part of Stepscope names it."""

import csv

import pytest
from pytest import approx

from stepscope.sdk.job.hardware import peak_flops
from support.hlo import Program
from support.kineto import Trace
from support.program import ROOT, SAMPLES, ask, by, column, needs_samples
from support.xplane import Space

TABLE = list(csv.DictReader((ROOT / "python/stepscope/peaks.csv").read_text().splitlines()))
GIB = 2**30


def peaks(path):
    rows = by(ask("roofline", path).peaks, "precision")
    rates = {precision: row["tflop_per_s"] for precision, row in rows.items()}
    return rates | {"gb_per_s": rows["16-bit"]["gb_per_s"]} if rows else {}


def in_pytorch(folder, *devices, number=0):
    trace = Trace()
    trace.header["deviceProperties"] = [{"id": i} | each for i, each in enumerate(devices)]
    trace.launch(0)
    trace.kernel("gemm", 10, 10, args={"device": number})
    return trace.write(folder)


def in_xplane(folder, **plane):
    program = Program()
    program.call("mine", "f32 8", "f32 8")
    return program.on_gpu({"op": [1]}, **plane).write(folder)


def on_tpu(folder, **plane):
    space = Space()
    space.plane("/device:TPU:0", **plane)
    space.tpu_op("fusion", 0, 1, flops=10, bytes_accessed=20)
    return space.write(folder)


@pytest.mark.parametrize(
    ("name", "capability", "cores", "megahertz", "tflops", "gb_per_s"),
    [
        ("NVIDIA H20", 90, 78, 1980, 148, 4000),
        ("NVIDIA H20-3e", 90, 78, 1980, 148, 4800),
        ("NVIDIA L40", 89, 142, 2490, 181, 864),
        ("NVIDIA L40S", 89, 142, 2520, 362, 864),
        ("NVIDIA GeForce RTX 3090", 86, 82, 1695, 71, 936),
        ("NVIDIA GeForce RTX 4090", 89, 128, 2520, 165, 1008),
        ("NVIDIA H100 80GB HBM3", 90, 132, 1980, 989, 3350),
        ("NVIDIA H100 PCIe", 90, 114, 1755, 756, 2000),
        ("NVIDIA GH200 480GB", 90, 132, 1980, 989, 4000),
        ("NVIDIA H800", 90, 132, 1980, 989, 3350),
        ("NVIDIA A800-SXM4-80GB", 80, 108, 1410, 312, 2039),
        ("NVIDIA A10G", 86, 80, 1710, 70, 600),
        ("NVIDIA B300 SXM6 AC", 103, 148, 2032, 2250, 7700),
        ("NVIDIA GB300", 103, 152, 2070, 2500, 8000),
        ("AMD Instinct MI350X", 95, 256, 2200, 2300, 8000),
        ("AMD Instinct MI355X", 95, 256, 2400, 2500, 8000),
        # A slice has its own cores, and eighths of the memory's bandwidth.
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 80, 14, 1410, 312 * 14 / 108, 1555 / 8),
        ("NVIDIA H100 80GB HBM3 MIG 3g.40gb", 90, 60, 1980, 989 * 60 / 132, 3350 / 2),
        ("NVIDIA H200 MIG 1g.35gb", 90, 26, 1980, 989 * 26 / 132, 4800 / 4),
        ("AMD Instinct MI300X", 94, 38, 2100, 1307 / 8, None),
    ],
)
def test_one_peak_everywhere(tmp_path, name, capability, cores, megahertz, tflops, gb_per_s):
    major, minor = divmod(capability, 10)
    header = {"name": name, "numSms": cores, "computeMajor": major, "computeMinor": minor}
    plane = {"gpu_device_name": name, "core_count": cores, "clock_rate": 1000 * megahertz}
    plane |= {"compute_cap_major": major, "compute_cap_minor": minor}
    found = peaks(in_pytorch(tmp_path / "torch", header))
    assert found["16-bit"] == approx(tflops, rel=0.01)
    assert found["gb_per_s"] == approx(gb_per_s)
    assert peaks(in_xplane(tmp_path / "jax", **plane)) == found
    assert peak_flops(name, cores) == approx(found["16-bit"] * 1e12)


def test_every_name_in_the_table_reaches_its_own_row(tmp_path):
    for row in TABLE:
        assert row["source"]
        for name in row["names"].split("|"):
            stated = float(row["16-bit"]) if row["16-bit"] else None
            assert peaks(in_pytorch(tmp_path, {"name": name})).get("16-bit") == approx(stated)
            assert peak_flops(name) == approx(stated and stated * 1e12)


@pytest.mark.parametrize(
    "name",
    ["cpu", "NVIDIA RTX A1000", "NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA A100 MIG 1g.5gb"],
)
def test_a_peak_is_not_guessed(tmp_path, name):
    plane = {"gpu_device_name": name, "compute_cap_major": 8, "compute_cap_minor": 9}
    assert "peaks-unknown" in ask("roofline", in_xplane(tmp_path, **plane)).caveats
    assert peak_flops(name) is None


@pytest.mark.parametrize(
    ("kind", "rates"),
    [
        ("TPU v4 lite", {"16-bit": 137}),
        ("TPU v4", {"16-bit": 275}),
        ("TPU v5 lite", {"16-bit": 197, "8-bit": 394, "4-bit": 788}),
        ("TPU v5", {"16-bit": 459}),
        ("TPU v6 Lite", {"16-bit": 918, "8-bit": 920, "8-bit integer": 1836}),
        ("TPU7x", {"16-bit": 1153.5, "8-bit": 2300}),
    ],
)
def test_tpus(tmp_path, kind, rates):
    assert peaks(on_tpu(tmp_path, device_type_string=kind)).items() >= rates.items()
    assert peak_flops(kind) == rates["16-bit"] * 1e12


def test_a_stated_peak_counts_only_if_it_is_another_devices(tmp_path):
    def stated(kind, tflops):
        path = on_tpu(tmp_path, device_type_string=kind, peak_teraflops_per_second=tflops)
        return peaks(path)["16-bit"]

    assert stated("TPU v6 Lite", 946.7) == 918
    assert stated("TPU v4", 137.5) == 137.5  # One core of two.
    assert stated("TPU v99", 5000.0) == 5000


def test_a_device_with_no_telling_name(tmp_path):
    def nameless(capability, cores, gib, **more):
        major, minor = divmod(capability, 10)
        header = {"name": "", "numSms": cores, "computeMajor": major, "computeMinor": minor}
        return peaks(in_pytorch(tmp_path, header | {"totalGlobalMem": gib * GIB} | more))

    assert nameless(94, 304, 192, warpSize=64)["16-bit"] == 1307.4
    assert nameless(90, 78, 95)["16-bit"] == 148
    assert nameless(89, 142, 45) == {}  # An L40, or an L40S at twice the rate.
    plane = {"core_count": 124, "clock_rate": 10**6, "compute_cap_major": 8}
    assert peaks(in_xplane(tmp_path / "jax", **plane))["16-bit"] == approx(124 * 2.048)


def test_kernels_that_number_their_device_otherwise_than_the_header(tmp_path):
    def model(*names):
        path = in_pytorch(tmp_path, *({"name": name} for name in names), number=9)
        return column(ask("devices", path).devices, "model")

    assert model(*["AMD Instinct MI300X"] * 8) == ["AMD Instinct MI300X"]
    assert model("AMD Instinct MI300X", "AMD Instinct MI210") == [None]


@needs_samples
def test_misread_samples():
    folder = SAMPLES / "misread"
    assert column(ask("roofline", folder / "h800.json").roofline, "efficiency") == [
        approx(0.71, abs=0.005)
    ]
    assert column(ask("roofline", folder / "mig-slice.json").roofline, "efficiency") == [
        approx(0.91, abs=0.01)
    ]
    assert ask("diagnose", folder / "mig-slice.json").findings == []
    assert peaks(folder / "amd-device-number.json")["16-bit"] == 1307.4
