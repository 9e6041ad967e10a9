"""Nsight exports and archives whose answers follow from arithmetic."""

import gzip
import os
import shutil
import sqlite3
import zipfile

import pytest

from support.nsight import MODULE, SECRET, THUNKS, Export, jax_archive, xla_job
from support.program import PROGRAM, ask, by, column, exactly, pick, refusal, run, summary

LAYOUTS = pytest.mark.parametrize("layout", "ABC")


def steps_of(path):
    names = ("kind", "step", "phase", "duration_ms", "compute_ms", "communication_ms")
    return [pick(step, *names) for step in ask("steps", path).steps]


JOB_STEPS = [("train_step", 10 + i, "steady" if i else "warmup", 0.6, 0.4, 0.2) for i in range(4)]


def test_an_export_gives_steps_programs_and_ops(tmp_path):
    path = xla_job().write(tmp_path)
    assert steps_of(path) == JOB_STEPS
    (program,) = ask("programs", path).programs
    assert pick(program, "program", "runs", "steady_runs", "total_ms") == ("jit_step", 4, 3, 2.4)
    ops = ask("ops", path)
    assert [pick(op, "op", "scope", "count", "self_ms") for op in ops.ops] == [
        ("dot.1", "mlp", 4, 1.6),
        ("all-reduce-start.2", None, 4, 1.2),
    ]
    assert "hlo-missing" in ops.caveats
    (row,) = ask("collectives", path).collectives
    assert pick(row, "kind", "count", "exposed_ms", "hidden_ms") == ("all-reduce", 3, 0.6, 0.3)
    assert pick(row, "message_bytes", "bus_gb_per_s") == (None, None)


@LAYOUTS
@pytest.mark.parametrize("host_ranges", [True, False])
def test_every_layout_gives_the_steps_of_the_export(tmp_path, layout, host_ranges):
    path = jax_archive(tmp_path, "rank", layout, host_ranges=host_ranges)
    assert steps_of(path) == JOB_STEPS
    ops = by(ask("ops", path).ops, "op")
    assert pick(ops["dot.1"], "program", "category", "source") == ("jit_step", "dot", "model.py:12")


@LAYOUTS
def test_two_ranks_give_offsets_waits_and_bandwidth(tmp_path, layout):
    jax_archive(tmp_path, "a", layout)
    jax_archive(tmp_path, "b", layout, rank=1, skew=5000, late=200)
    devices = ask("devices", tmp_path).devices
    assert [pick(d, "device", "clock_offset_ms") for d in devices] == [
        ("GPU:0", -2.5),
        ("GPU:1", 2.5),
    ]
    answer = ask("collectives", tmp_path)
    (row,) = answer.collectives
    assert pick(row, "message_bytes", "group_size", "count", "wait_ms") == (4e6, 2, 6, exactly(0.6))
    assert row["bus_gb_per_s"] == exactly(4e6 / 100e-6 / 1e9)
    assert "ranks-missing" not in answer.caveats


def test_one_rank_of_a_larger_job_has_no_wait_and_says_so(tmp_path):
    answer = ask("collectives", jax_archive(tmp_path, "a", "B"))
    assert column(answer.collectives, "wait_ms") == [None]
    assert "ranks-missing" in answer.caveats


def test_a_single_execution_counts_as_steady(tmp_path):
    answer = ask("programs", jax_archive(tmp_path, "a", "B", steps=1, hlo=False))
    assert column(answer.programs, "steady_runs") == [1]
    assert {"no-steady-runs", "hlo-missing"} <= set(answer.caveats)


def test_autotuner_trials_are_set_apart(tmp_path):
    export = xla_job()
    for at in range(5000, 50000, 5000):
        export.range("XlaModule:#hlo_module=gemm_fusion_dot#", at, 10)
        export.launch(at + 1)
        export.kernel("trial", at + 10, 4000)
    answer = ask("programs", export.write(tmp_path))
    assert column(answer.programs, "program") == ["jit_step"]
    assert [pick(row, "runs", "total_ms") for row in answer.autotuning] == [(9, 36)]


def test_kernels_of_a_cuda_graph_go_back_to_their_thunks(tmp_path):
    export = Export()
    nodes = "CUDA_GRAPH_NODE_EVENTS"
    export.range(MODULE, 0, 90)
    for i, (thunk, *_) in enumerate(THUNKS):
        export.range(thunk, 10 + 20 * i, 10)
        export.add(nodes, 12 + 20 * i, 0, globalTid=export.thread(), graphNodeId=i + 1)
        clone = {"graphNodeId": i + 101, "originalGraphNodeId": i + 1}
        export.add(nodes, 60, 0, globalTid=export.thread(), **clone)
    for at in (100, 1100):
        export.range(MODULE, at, 50)
        export.range("Thunk:#hlo_op=command_buffer#", at + 1, 40)
        export.launch(at + 2, "cuGraphLaunch")
        for i, (_, kernel, start, duration, stream) in enumerate(THUNKS):
            export.kernel(kernel, at + start, duration, stream=stream, graphNodeId=i + 101)
    ops = ask("ops", export.write(tmp_path)).ops
    assert [pick(op, "op", "count", "self_ms") for op in ops] == [
        ("dot.1", 2, 0.8),
        ("all-reduce-start.2", 2, 0.6),
    ]


def test_a_graph_traced_whole_keeps_its_time(tmp_path):
    export = Export()
    export.launch(0, "cudaGraphLaunch")
    export.kernel("", 10, 500, table="GRAPH_TRACE")
    answer = ask("devices", export.write(tmp_path))
    assert column(answer.devices, "compute_ms") == [0.5]
    assert "graphs-opaque" in answer.caveats


def test_compiler_threads_share_the_wall_time(tmp_path):
    export = xla_job()
    export.range("XlaCompile:#module=jit_other#", 10000, 1000)
    export.range("XlaPass:#name=fusion,module=jit_other,program_id=9#", 10000, 300)
    export.range("XlaCompileGpuAsm:#module=jit_other#", 10400, 400, thread=2)
    export.range("XlaOptimizeLlvmIr:#module=jit_other#", 10400, 200, thread=3)
    answer = ask("compile", export.write(tmp_path))
    assert [pick(row, "program", "duration_ms") for row in answer.compilations] == [
        ("jit_other", 1)
    ]
    assert {row["pass"]: row["self_ms"] for row in answer.passes} == exactly(
        {
            "XlaPass fusion": 0.3,
            "XlaCompileGpuAsm": 0.3,
            "XlaOptimizeLlvmIr": 0.1,
            "XlaCompile": 0.3,
        }
    )


@pytest.mark.parametrize(
    "table", ["NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"]
)
def test_any_table_may_be_absent(tmp_path, table):
    export = xla_job()
    del export.tables[table]
    kernels = ask("kernels", export.write(tmp_path)).kernels
    assert column(kernels, "total_ms") == ([] if "KERNEL" in table else [1.6, 1.2])
    assert summary(tmp_path)["device_kind"] == "gpu"


def test_a_newer_export_with_more_tables_and_columns(tmp_path):
    export = xla_job()
    export.tables["META_DATA_EXPORT"] = [{"name": "EXPORT_SCHEMA_VERSION", "value": "9.0.0"}]
    for row in export.tables["CUPTI_ACTIVITY_KIND_KERNEL"]:
        row["aNewFirstColumn"] = 1
    assert steps_of(export.write(tmp_path)) == JOB_STEPS


def test_an_export_left_in_write_ahead_mode_or_compressed_opens(tmp_path):
    path = xla_job().write(tmp_path)
    database = sqlite3.connect(path)
    database.execute("PRAGMA journal_mode = WAL")
    database.close()
    assert steps_of(path) == JOB_STEPS
    packed = tmp_path / "packed.gz"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert steps_of(packed) == JOB_STEPS


def test_no_analysis_shows_the_environment(tmp_path):
    path = xla_job().write(tmp_path)
    for analysis in ("report", "events", "ranges", "kernels", "ops"):
        assert SECRET not in str(ask(analysis, path).document)


def test_damaged_inputs_are_named(tmp_path):
    for path in (xla_job(400).write(tmp_path), jax_archive(tmp_path, "a", "A")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        line = refusal(path)
        assert path.name in line and "cut" in line
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("nvtx_gpu_proj_trace/trace.parquet", "not a table")
    assert "damaged Parquet" in refusal(tmp_path / "b.zip")
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("weights", "")
    assert "not an archive" in refusal(tmp_path / "c.zip")


def test_a_checkpoint_beside_an_archive_is_not_a_host(tmp_path):
    jax_archive(tmp_path, "a", "A")
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("weights", "")
    assert "host-unreadable" not in ask("report", tmp_path).caveats


def test_without_the_python_package_the_error_says_what_to_install(tmp_path):
    alone = shutil.copy(PROGRAM, tmp_path)
    done = run(jax_archive(tmp_path, "a", "A"), executable=alone, env=os.environ | {"PATH": ""})
    assert done.returncode == 1 and "pip install 'stepscope[parquet" in done.stderr


@pytest.mark.parametrize("options", [[], ["--steps", "11"], ["--filter", "dot"]])
def test_the_table_of_kernels_is_the_same_when_asked_for_alone(tmp_path, options):
    path = xla_job().write(tmp_path)
    alone = ask("kernels", path, "--table", "kernels", *options)
    whole = ask("kernels", path, *options)
    assert alone.kernels == whole.kernels != []
    assert whole.launches[0]["op"] == "dot.1"


def test_an_export_of_many_pieces_loses_and_repeats_no_row(tmp_path):
    export, count = Export(), 30_000
    for i in range(count):
        thread = 1 + i // 7 % 3
        export.range(f"part {i % 5}", 10 * i, 5, thread)
        export.launch(10 * i + 1, thread=thread)
        export.kernel(f"kernel_{i % 5}", 10 * i + 3, 1 + i % 5, stream=i // 11 % 2)
    path = export.write(tmp_path)
    # A piece is a number of pages, so small pages give more pieces than one round reads.
    with sqlite3.connect(path) as database:
        database.executescript(
            "ALTER TABLE NVTX_EVENTS ADD padding; UPDATE NVTX_EVENTS SET padding = zeroblob(200);"
            "PRAGMA page_size = 512; VACUUM;"
        )
    ranges = by(ask("ranges", path).ranges, "range")
    for i in range(5):
        row = pick(ranges[f"part {i}"], "count", "launched", "device_ms")
        assert row == (count / 5, count / 5, count / 5 * (1 + i) / 1000)
