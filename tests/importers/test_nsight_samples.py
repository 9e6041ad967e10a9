"""Real captures, against plain SQL, `nsys stats` and nsys-jax."""

import json
import re
import zipfile
from collections import Counter

import pytest
from pytest import approx

from support.program import (
    SAMPLES,
    ask,
    by,
    column,
    exactly,
    needs_samples,
    pick,
    run,
    summary,
    total,
)

pytestmark = needs_samples
NSIGHT = SAMPLES / "nsight"
PAX = NSIGHT / "pax-fsdp4"
JAX = NSIGHT / "jax-1gpu-2026"
EXPORTS = sorted(path.parent.name for path in NSIGHT.glob("*/events.sqlite")) or ["absent"]
# The nsys-jax release behind expected-proc0.json merges two programs that share a fingerprint, and
# so takes the first run of the second, a start-up barrier of this many bytes, for a steady one.
BARRIER = 4
PAX_CASES = pytest.mark.parametrize(
    ("path", "file"), [(PAX, "expected.json"), (PAX / "proc0.zip", "expected-proc0.json")]
)


def expected_in(folder, file="expected.json"):
    return json.loads((folder / file).read_text())


def records(expected, name):
    return [
        dict(zip(expected[f"{name}_columns"], row, strict=True)) for row in expected.get(name, [])
    ]


@pytest.mark.parametrize("name", EXPORTS)
def test_kernels_copies_and_projection(name):
    path, expected = NSIGHT / name / "events.sqlite", expected_in(NSIGHT / name)
    kernels = ask("kernels", path).kernels
    assert total(kernels, "count") == expected["kernel_count"]
    assert total(kernels, "total_ms") == exactly(expected["kernel_total_ns"] / 1e6)
    for short_name, count, ns in expected.get("top_kernels", []):
        named = [
            k
            for k in kernels
            if re.search(
                rf"(^|::|void ){short_name}($|[<(])", re.split(r"<(?!unnamed)", k["kernel"])[0]
            )
        ]
        assert (total(named, "count"), total(named, "total_ms")) == (count, exactly(ns / 1e6))
    copies = ask("events", path, "--filter", "Memcpy ").events
    assert total(copies, "duration_ps") == sum(row[3] for row in expected["memcpy"]) * 1000
    assert summary(path)["devices"] == len(expected.get("kernels_by_device") or [0])
    ranges = ask("ranges", path).ranges
    assert total(ranges, "projected") == expected.get("projected_ranges", 0)
    assert total(ranges, "device_span_ms") == exactly(expected.get("projected_total_ns", 0) / 1e6)


def test_xla_modules_thunks_and_compilations():
    expected = expected_in(JAX)
    ranges = by(ask("ranges", JAX).ranges, "range")
    for text, count, ns, _ in expected["xlamodule_projection"] + expected["thunk_projection"]:
        assert pick(ranges[text], "projected", "device_span_ms") == (count, exactly(ns / 1e6))
    answer = ask("programs", JAX)
    assert sorted(
        pick(row, "runs", "total_ms") for row in answer.programs + answer.autotuning
    ) == sorted((count, ns / 1e6) for _, count, ns, _ in expected["xlamodule_projection"])
    assert pick(answer.programs[0], "program", "steady_runs") == ("jit_heavy_step", 20)
    compilations = ask("compile", JAX).compilations
    assert column(compilations, "duration_ms") == [
        ns / 1e6 for _, ns in expected["compilations_ns"]
    ]


def test_a_real_table_of_layout_b_agrees_with_the_export(tmp_path):
    with zipfile.ZipFile(tmp_path / "events.zip", "w") as archive:
        archive.write(JAX / "nsys-output/recipe_trace.parquet", "nvtx_gpu_proj_trace/trace.parquet")
        archive.write(
            JAX / "nsys-output/stats_nvtx_pushpop_trace.csv.xz", "report_nvtx_pushpop_trace.csv.xz"
        )
    for analysis, names in {
        "programs": ("program", "runs", "steady_runs", "total_ms"),
        "steps": ("kind", "step", "phase", "duration_ms", "gap_ms"),
    }.items():
        ours, theirs = (ask(analysis, path).tables[analysis] for path in (tmp_path, JAX))
        assert [pick(row, *names) for row in ours] == [pick(row, *names) for row in theirs]


@PAX_CASES
def test_pax_programs(path, file):
    expected = expected_in(PAX, file)
    answer = ask("programs", path)
    executions = records(expected, "module_executions")
    assert total(answer.programs, "runs") == len(executions)
    assert total(answer.programs, "total_ms") == approx(total(executions, "duration_ms"))
    steady = Counter(row["name"] for row in executions if row["phase"] != "init")
    steady["jit__psum"] -= path != PAX  # See BARRIER.
    assert {p["program"]: p["steady_runs"] for p in answer.programs if p["steady_runs"]} == steady
    assert answer.programs[0]["program"] == "pjit__wrapped_step_fn"
    trials = expected["autotuner_module_executions"]
    assert total(answer.autotuning, "runs") == trials["count"]
    assert total(answer.autotuning, "total_ms") == approx(trials["total_ms"])


@pytest.mark.slow
@PAX_CASES
def test_pax_collectives_and_compile_time(path, file):
    expected = expected_in(PAX, file)
    ours = {
        pick(row, "kind", "message_bytes", "group_size"): row
        for row in ask("collectives", path).collectives
    }
    theirs = records(expected, "steady_collectives")
    assert len(ours) == len(theirs)
    for row in theirs:
        if path != PAX and row["message_bytes"] == BARRIER:
            continue
        own = ours[pick(row, "collective", "message_bytes", "group_size")]
        assert pick(own, "count", "exposed_ms", "hidden_ms") == approx(
            pick(row, "rows", "exposed_total_ms", "hidden_total_ms"), abs=1e-5
        )
        assert (
            row["bus_bw_min_GB_per_s"] - 1e-5
            <= own["bus_gb_per_s"]
            <= row["bus_bw_max_GB_per_s"] + 1e-5
        )
    answer = ask("compile", path)
    assert total(answer.compilations, "duration_ms") == approx(expected["compile_wall_total_ms"])
    assert total(answer.passes, "self_ms") == approx(expected["compile_wall_total_ms"])
    passes = by(answer.passes, "pass")
    for name, ms in expected["compile_statistics_top_self_ms"].items():
        if "program_id" in name or (path != PAX and name == "XlaCompileBackend"):
            # One release does not add passes up over programs.
            continue
        own = passes[name.replace(":#name=", " ").rstrip("#")]
        assert own["self_ms"] == approx(ms, rel=0.01)


@pytest.mark.slow
def test_pax_step_hidden_share_and_clocks(tmp_path):
    assert run("combine", "-o", tmp_path / "all", *PAX.glob("*.zip")).stderr.count("\n") == 1
    offsets = expected_in(PAX)["alignment"]["subtracted_from_device_ms"]
    for path in (PAX, tmp_path / "all.zip"):
        assert ask("programs", path).programs[0]["steady_runs"] == 12
        rows = ask("collectives", path).collectives
        hidden = total(rows, "hidden_ms")
        assert hidden / (hidden + total(rows, "exposed_ms")) == approx(0.52625, abs=1e-5)
        assert column(ask("devices", path).devices, "clock_offset_ms") == approx(
            list(offsets.values()), abs=1e-4
        )


def test_pax_pgle(tmp_path):
    assert run("export", PAX / "proc0.zip", "--to", "pgle", "-o", tmp_path).returncode == 0
    for fingerprint, expected in expected_in(PAX, "expected-proc0.json")["pgle"].items():
        text = (tmp_path / f"{fingerprint}.pbtxt").read_text()
        costs = {name: float(us) for name, us in re.findall(r'name: "(.*)" cost_us: (\S+)', text)}
        assert len(costs) == expected["entries"]
        assert {name: costs[name] for name in expected["largest_cost_us"]} == approx(
            expected["largest_cost_us"], abs=0.11
        )
