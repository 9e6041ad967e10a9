"""Each rule, on a profile with one planted cause."""

import random

import pytest

from support.gpu_jobs import NCCL, Job, job
from support.kineto import PROCESS, Trace
from support.program import ask, by, column, pick, run, summary, total
from support.xplane import Space


def about(value):
    return pytest.approx(value, rel=0.03)


def verdict(path):
    return [
        pick(f, "code", "severity", "subject", "cost_ms") for f in ask("diagnose", path).findings
    ]


every_format = pytest.mark.parametrize("form", ["xplane", "kineto", "nsight"])


@every_format
def test_a_busy_device_is_healthy(tmp_path, form):
    answer = ask("diagnose", job(tmp_path, form))
    assert (answer.findings, answer.summary[0]["verdict"]) == ([], "healthy")
    checks = by(answer.checks, "code")
    assert checks["input-bound"]["outcome"] == "clear"
    assert checks["memory-pressure"]["outcome"] == "unchecked"
    text = run("diagnose", tmp_path).stdout
    assert text.startswith("Healthy") and "Not checked" in text


@every_format
@pytest.mark.parametrize("name", ["next_batch", "DataLoader", "wait for input"])
def test_a_loader(tmp_path, form, name):
    assert verdict(job(tmp_path, form, before=(40, name))) == [
        ("input-bound", "high", name, about(40))
    ]


@every_format
@pytest.mark.parametrize("where", ["before", "after"])
def test_an_unexplained_wait(tmp_path, form, where):
    (finding,) = ask("diagnose", job(tmp_path, form, **{where: (40,)})).findings
    assert pick(finding, "code", "severity", "cost_ms") == ("host-gap", "high", about(40))
    assert finding["end_ms"] - finding["start_ms"] == about(140)


def test_a_wait_in_a_range_that_is_no_loader_is_named(tmp_path):
    assert verdict(job(tmp_path, after=(40, "tokenize"))) == [
        ("host-gap", "high", "tokenize", about(40))
    ]


@pytest.mark.parametrize(("wait", "expected"), [(2, []), (8, ["low"]), (13, ["high"])])
def test_high_is_a_tenth_of_the_step(tmp_path, wait, expected):
    findings = ask("diagnose", job(tmp_path, before=(wait, "load_batch"))).findings
    assert column(findings, "severity") == expected


@every_format
def test_a_slow_step_is_named_by_what_the_others_lack(tmp_path, form):
    job(tmp_path, form, after=lambda step: (400, "save") if step == 3 else (0,))
    (finding,) = ask("diagnose", tmp_path).findings
    assert pick(finding, "code", "severity", "subject", "step") == ("slow-step", "high", "save", 3)
    assert finding["cost_ms"] == about(400 / 8)


def test_a_slow_step_with_the_same_work_is_noise(tmp_path):
    job(tmp_path, compute=lambda step: 500 if step == 3 else 100)
    assert verdict(tmp_path) == [("slow-step", "low", "step 3", about(50))]
    assert summary(tmp_path)["verdict"] == "unknown"  # A third of the time has no known cause.


def test_a_large_cost_that_two_steps_disagree_on_is_not_called_healthy(tmp_path):
    job(tmp_path, "kineto", steps=2, before=lambda step: (900 if step == 0 else 0,))
    assert verdict(tmp_path) == [("host-gap", "low", "rank 0", about(450))]
    assert summary(tmp_path)["verdict"] == "unknown"


@every_format
@pytest.mark.parametrize("skew", [0, 70])
def test_the_straggler_has_the_shorter_collective(tmp_path, form, skew):
    for rank in (0, 2):
        job(tmp_path, form, rank=rank, reduce=53, skew=skew * rank)
    job(tmp_path, form, rank=1, reduce=3, before=(50, "load_batch"))
    (finding,) = ask("diagnose", tmp_path).findings
    assert pick(finding, "code", "subject", "cost_ms") == ("straggler", "rank 1", about(50))
    assert "load_batch" in finding["evidence"]


def test_a_slow_device_is_a_straggler(tmp_path):
    job(tmp_path, rank=0, compute=130, reduce=3)
    job(tmp_path, rank=1, reduce=33)
    (finding,) = ask("diagnose", tmp_path).findings
    assert pick(finding, "code", "subject", "cost_ms") == ("straggler", "rank 0", about(30))
    assert "computes for 30.0 ms longer" in finding["evidence"]


def test_clock_skew_is_no_straggler(tmp_path):
    for rank in range(3):
        job(tmp_path, rank=rank, reduce=30, skew=45 * rank)
    assert verdict(tmp_path) == [("exposed-communication", "high", NCCL, about(30))]


def test_a_loader_that_is_slow_everywhere_is_no_straggler(tmp_path):
    for rank in range(3):
        job(tmp_path, rank=rank, reduce=3, before=(50, "load_batch"))
    assert verdict(tmp_path) == [("input-bound", "high", "load_batch", about(50))]


def test_hosts_that_lose_the_same_time_in_different_ways_count_it_once(tmp_path):
    job(tmp_path, rank=0, reduce=3, before=(300, "load_batch"))
    job(tmp_path, rank=1, reduce=3, before=(300,))
    assert verdict(tmp_path) == [("input-bound", "high", "load_batch", about(300))]


@pytest.mark.parametrize("seed", range(25))
def test_findings_never_claim_more_than_is_lost(tmp_path, seed):
    draw = random.Random(seed)
    hosts, steps = draw.randint(1, 3), draw.randint(4, 9)
    usual = [draw.choice([0, 30, 90]) for _ in range(hosts)]
    stalls = [[u + draw.choice([0, 0, 0, 5, 400]) for _ in range(steps)] for u in usual]
    latest = [max(row) for row in zip(*stalls, strict=True)]
    for rank, own in enumerate(stalls):
        name = draw.choice([None, "load_batch", "tokenize"])
        made = Job("kineto", rank)
        for step, stall in enumerate(own):
            made.step(step, reduce=20 + latest[step] - stall, before=(stall, name))
        made.write(tmp_path)
    findings = ask("diagnose", tmp_path).findings
    assert 0 < total(findings, "cost_ms") <= 1.01 * (20 + sum(latest) / steps)
    assert column(findings, "cost_ms") == sorted(column(findings, "cost_ms"), reverse=True)


def reading_job(folder, reads, tid=PROCESS):
    """After each 100 ms of work, the host waits for it and spends 30 ms on its own."""
    trace = Trace()
    for step in range(6):
        at = 130_100 * step
        trace.step(step, at, 130_100)
        trace.launch(at + 10)
        trace.kernel("gemm", at + 50, 100_000)
        if reads:
            trace.add("cpu_op", "aten::item", at + 90, 99_990, tid=tid)
            trace.launch(at + 100, "cudaMemcpyAsync", tid)
            trace.kernel("Memcpy DtoH (Device -> Pinned)", at + 100_051, 2, category="gpu_memcpy")
        trace.add("cuda_runtime", "cudaStreamSynchronize", at + 110, 99_960, tid=tid)
    return trace.write(folder)


def test_reading_a_value_is_host_sync_and_merely_waiting_is_not(tmp_path):
    assert verdict(reading_job(tmp_path, True)) == [("host-sync", "high", "aten::item", about(30))]
    assert [row[0] for row in verdict(reading_job(tmp_path, False))] == ["host-gap"]
    assert [row[0] for row in verdict(reading_job(tmp_path, True, tid=9))] == ["host-gap"]


def tiny_kernels(python_calls=0):
    trace = Trace()
    for step in range(4):
        trace.step(step, 10_000 * step, 10_000)
        for at in range(10_000 * step, 10_000 * (step + 1), 50):
            trace.launch(at + 1)
            trace.kernel("add", at + 7, 10)
            for call in range(python_calls):
                trace.add("python_function", "model.py(3): f", at + 18 + call, 0.5)
    return trace


def test_tiny_kernels_are_launch_bound(tmp_path):
    (finding,) = ask("diagnose", tiny_kernels().write(tmp_path)).findings
    assert pick(finding, "code", "severity", "cost_ms") == ("launch-bound", "high", about(8))
    assert "200 launches" in finding["evidence"] and "CUDA graphs" in finding["advice"]


def test_the_python_tracer_is_charged_for_its_own_time(tmp_path):
    findings = by(ask("diagnose", tiny_kernels(30).write(tmp_path)).findings, "code")
    assert set(findings) == {"python-tracer", "launch-bound"}
    assert total(findings.values(), "cost_ms") == about(8)
    assert "with_stack=False" in findings["python-tracer"]["advice"]


def test_copies_that_nothing_overlaps(tmp_path):
    trace = Trace()
    for step in range(4):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        trace.launch(at + 1, "cudaMemcpyAsync")
        trace.kernel("Memcpy HtoD (Pageable -> Device)", at + 10, 4000, category="gpu_memcpy")
        trace.launch(at + 20)
        trace.kernel("gemm", at + 4010, 5990)
    assert [(row[0], row[3]) for row in verdict(trace.write(tmp_path))] == [
        ("copy-bound", about(4))
    ]


def tpu_job(folder, name, drift=0, **metadata):
    space = Space()
    for device in range(2):
        space.plane(
            f"/device:TPU:{device}",
            peak_teraflops_per_second=100.0,
            peak_hbm_bw_gigabytes_per_second=1000.0,
        )
        for step in range(9):
            at = 10 * step + drift * device
            length = 10 - 0.001 * ((step + device) % 2)
            space.tpu_run(at, length, device=device)
            space.tpu_op(name, at, length, device=device, tf_op="jit(f)/mlp/dot:", **metadata)
    return space.write(folder)


def test_ops_far_under_the_roof(tmp_path):
    # 10 ms at the peak would be 1e12 FLOPs.
    assert verdict(tpu_job(tmp_path, "fusion", flops=8 * 10**11, bytes_accessed=1000)) == []
    assert verdict(tpu_job(tmp_path, "fusion", flops=6 * 10**10, bytes_accessed=1000)) == [
        ("low-utilization", "high", "mlp", about(9))
    ]


def test_rematerialisation_is_listed_and_not_urged(tmp_path):
    path = tpu_job(tmp_path, "fusion.remat", flops=8 * 10**11, bytes_accessed=1000)
    assert verdict(path) == [("low-utilization", "low", "mlp", about(10))]


def test_devices_that_drift_apart_lose_no_time(tmp_path):
    path = tpu_job(tmp_path, "copy-done", drift=4, category="copy-done")
    assert verdict(path) == [("copy-bound", "high", "copy-done", about(10))]


@pytest.mark.parametrize(
    ("start", "growth", "said"), [(95, 0, "95"), (10, 5, "grows"), (50, 0, None)]
)
def test_memory_that_is_nearly_full_or_grows(tmp_path, start, growth, said):
    made = Job()
    for step in range(6):
        used = (start + growth * step) << 20
        made.file.thread().add(
            "MemoryAllocation",
            made.now + 1,
            0.001,
            allocator_name="GPU_0_bfc",
            bytes_allocated=used,
            bytes_reserved=0,
            bytes_available=(100 << 20) - used,
            allocation_bytes=1 << 20,
            addr=step + 1,
        )
        made.step(step)
    findings = ask("diagnose", made.write(tmp_path)).findings
    assert column(findings, "code") == (["memory-pressure"] if said else [])
    assert not said or said in findings[0]["evidence"]


def test_a_marker_left_open_past_the_recording_is_no_step_to_judge(tmp_path):
    trace = Trace()
    trace.step(1, 0, 13_000_000)
    trace.launch(10)
    trace.kernel("gemm", 50, 100)
    ended = trace.add("", "Record Window End", 2000, 0, pid="", tid="")
    ended |= {"ph": "i", "s": "g"}
    answer = ask("diagnose", trace.write(tmp_path))
    assert (answer.findings, answer.summary[0]["verdict"]) == ([], "unknown")


@pytest.mark.parametrize("category", ["cpu_op", "user_annotation"])
def test_operators_that_torch_compile_only_traces_are_no_compute(tmp_path, category):
    trace = Trace()
    for step in range(4):
        at = 10_000 * step
        trace.step(step, at, 10_000)
        trace.add(category, "_compile.compile_inner (dynamo_timed)", at, 7000)
        trace.add("cpu_op", "aten::mm", at + 100, 5000)
        trace.add("cpu_op", "aten::mm", at + 7000, 3000)
    assert verdict(trace.write(tmp_path)) == [("recompile", "high", "torch.compile", about(7))]


def test_a_gpu_that_waits_while_the_host_readies_a_copy(tmp_path):
    found = verdict(job(tmp_path, before=(40, "BufferFromHostBuffer")))
    assert found == [("copy-bound", "high", "rank 0", about(40))]


def test_kernels_that_the_compiler_times_are_a_cost_of_compiling(tmp_path):
    made = Job()
    for step in range(8):
        start = made.now
        if step == 4:
            made.range("backend_compile", start, 1000)
            made.stall(300)
            made.kernel("candidate", 200, made.now - 0.01)
            made.stall(500)
        made.kernel("gemm", 100, made.now)
        made.wait(made.now - 99)
        made.mark(step, start)
    ((code, severity, _, cost),) = verdict(made.write(tmp_path))
    assert (code, severity, cost) == ("recompile", "high", about(1000 / 8))


def test_an_op_that_clears_its_workspace_is_not_named_as_a_copy(tmp_path):
    space, copy = Space(), {"memcpy_details": "kind:device"}
    for at in range(0, 800, 100):
        space.step(at // 100, at, 100)
        space.kernel("MemcpyD2D", at + 0.1, 30, launched=at, hlo_op="copy.1", **copy)
        space.kernel("Memset 0", at + 30.1, 0.1, launched=at + 0.01, hlo_op="dot.1", **copy)
        space.kernel("gemm", at + 30.2, 69.8, launched=at + 0.02, hlo_op="dot.1")
    assert verdict(space.write(tmp_path)) == [("copy-bound", "high", "copy.1", about(30))]
