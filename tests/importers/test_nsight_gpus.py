"""Which of the machine's GPUs each process of an Nsight export had."""

import shutil
import sqlite3
import zipfile
from contextlib import closing

import pytest

from support.nsight import SECRET, Export
from support.program import SAMPLES, ask, column, needs_samples, pick
from support.record import Shell

MODELS = ["NVIDIA A100-SXM4-80GB", "NVIDIA L4", "NVIDIA H100 80GB HBM3"]


def job(folder, ranks, mappings=None, gpus=(), kernel="gemm"):
    """Each rank is its process, its ordinal, and the start and length of its kernel in a step."""
    export = Export()
    for export.process, ordinal, start, duration in ranks:
        for step in range(4):
            export.launch(1000 * step)
            export.kernel(kernel, 1000 * step + start, duration, device=ordinal)
    if mappings:
        names = ("pid", "cudaId", "gpuId", "uuid")
        export.tables["TARGET_INFO_CUDA_DEVICE"] = [
            dict(zip(names, row, strict=False)) for row in mappings
        ]
    if gpus:
        export.tables["TARGET_INFO_GPU"] = [
            {"id": number, "name": name, "cuDevice": len(gpus) - 1 - number}
            for number, name in enumerate(gpus)
        ]
    answer = ask("devices", export.write(folder))
    devices = [
        (*pick(row, "device", "model"), round(row["busy_ms"] * 250)) for row in answer.devices
    ]
    return devices, "devices-guessed" in answer.caveats


def test_the_table_gives_each_rank_its_gpu_and_model(tmp_path):
    ranks = [(11, 0, 10, 100), (12, 0, 200, 200), (13, 0, 500, 300)]
    mappings = [(11, 0, 2), (12, 0, 1), (13, 0, 2)]
    assert job(tmp_path, ranks, mappings, MODELS) == (
        [("GPU:1", MODELS[1], 200), ("GPU:2", MODELS[2], 400)],
        False,
    )


def test_one_gpu_under_two_ordinals_is_one_device(tmp_path):
    ranks = [(11, 0, 10, 100), (12, 1, 200, 200)]
    assert job(tmp_path, ranks, [(11, 0, 1), (12, 1, 1)], MODELS)[0] == [("GPU:1", MODELS[1], 300)]


def test_slices_of_one_gpu_are_devices_of_their_own(tmp_path):
    ranks = [(11, 0, 10, 100), (12, 0, 10, 200)]
    devices, _ = job(tmp_path, ranks, [(11, 0, 0, "a"), (12, 0, 0, "b")], MODELS[:1])
    assert devices == [("GPU:0", MODELS[0], 100), ("GPU:1", MODELS[0], 200)]


@pytest.mark.parametrize("mappings", [[(11, 0, 2)], None])
def test_a_lone_process_keeps_its_ordinal_and_gets_the_right_model(tmp_path, mappings):
    assert job(tmp_path, [(11, 0, 10, 100)], mappings, MODELS) == (
        [("GPU:0", MODELS[2], 100)],
        False,
    )


@pytest.mark.parametrize(
    ("second_start", "kernel", "gpus", "busy"),
    [
        (10, "gemm", 2, [100, 200]),
        (500, "ncclDevKernel_AllReduce", 2, [100, 200]),
        (500, "gemm", 2, [300]),
        (10, "gemm", 1, [200]),
    ],
)
def test_without_the_table_only_evidence_parts_them(tmp_path, second_start, kernel, gpus, busy):
    ranks = [(11, 0, 10, 100), (12, 0, second_start, 200)]
    assert job(tmp_path, ranks, None, MODELS[:1] * gpus, kernel) == (
        [(f"GPU:{number}", MODELS[0], time) for number, time in enumerate(busy)],
        len(busy) > 1,
    )


@needs_samples
@pytest.mark.parametrize("mapped", [True, False])
def test_a_real_job_whose_ranks_each_see_one_gpu(tmp_path, mapped):
    original = SAMPLES / "nsight" / "nccl-2gpu-2026" / "events.sqlite"
    changed = shutil.copyfile(original, tmp_path / "events.sqlite")
    with closing(sqlite3.connect(changed)) as database, database:
        for kind in ("KERNEL", "MEMCPY", "MEMSET", "SYNCHRONIZATION"):
            database.execute(f"UPDATE CUPTI_ACTIVITY_KIND_{kind} SET deviceId = 0")
        if mapped:
            database.execute("CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid)")
            database.execute("INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (0, 0, 144), (1, 0, 145)")
    for analysis in ("steps", "devices", "collectives", "kernels"):
        assert ask(analysis, changed).tables == ask(analysis, original).tables
    assert len(ask("steps", changed).steps) > 10


def test_record_keeps_the_table_and_nothing_unknown_in_it(tmp_path):
    shell = Shell(tmp_path)
    assert shell.run("record", "-o", "run", "--", "true").returncode == 0
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        assert SECRET.encode() not in archive.read("export.sqlite")
        archive.extract("export.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "export.sqlite")) as database:
        rows = database.execute("SELECT pid, cudaId, gpuId FROM TARGET_INFO_CUDA_DEVICE").fetchall()
    assert rows == [(7, 0, 3)]
    assert column(ask("devices", tmp_path / "run.zip").devices, "device") == ["GPU:0"]
