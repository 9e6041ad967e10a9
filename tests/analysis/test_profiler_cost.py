"""A capture's steps beside those that its run timed without the profiler."""

import random

import pytest

from support.gpu_jobs import Job
from support.program import ask, column, pick, run, summary
from support.runs import StoredRun

KERNELS = 100


def captured(pause, gap=0):
    """Steps of 100 kernels of 0.07 ms, with a pause before each, and then a gap."""
    job = Job()
    for step in range(6):
        start = job.now
        for _ in range(KERNELS):
            job.now += pause
            job.kernel("small", 0.07, launched=job.now - 0.001)
        job.stall(gap, "checkpoint" if gap else None)
        job.mark(step, start)
    return job.file.bytes()


def timed(times, first=0, kind="train"):
    """Step N ends at time N, and the capture has steps 100 to 105."""
    name = "step_time" if kind == "train" else f"{kind}/step_time"
    return [
        {"time": step, "step": step, "kind": kind, "values": {name: ms / 1000}}
        | {"disturbed": 100 <= step <= 106}
        for step, ms in enumerate(times, first)
    ]


def stored_run(folder, profile, lines, **receipt):
    stored = StoredRun(folder).process()
    stored.metrics(lines)
    usual = {"started": 99.5, "first_step": 100, "kind": "train", "device_timed": True}
    stored.capture("a", 0, profile, world_size=1, **usual | receipt)
    return stored


def test_the_job_is_not_blamed_for_the_profiler(tmp_path):
    stored_run(tmp_path, captured(pause=0.124), timed([7.3] * 200))
    file = next(tmp_path.rglob("*.pb"))
    (tmp_path / "alone.xplane.pb").write_bytes(file.read_bytes())
    alone = ask("report", tmp_path / "alone.xplane.pb")
    assert alone.findings[0]["code"] == "launch-bound"
    assert pick(alone.summary[0], "unprofiled_step_ms", "profiler_overhead_ms") == (None, None)
    for command, path in (("report", tmp_path), ("diagnose", tmp_path), ("report", file)):
        answer = ask(command, path)
        figures = pick(answer.summary[0], "unprofiled_step_ms", "profiler_overhead_ms")
        assert figures == pytest.approx((7.3, 12.1), abs=0.01)
        assert (answer.summary[0]["verdict"], answer.findings) == ("healthy", [])
        assert "profiler-overhead" in answer.caveats
    assert summary(tmp_path)["step_ms"] == alone.summary[0]["step_ms"]
    text = run(tmp_path).stdout
    assert "Step 7.30 ms without the profiler" in text and "Profiled step 19." in text


@pytest.mark.parametrize("seed", range(6))
def test_what_the_job_does_lose_is_still_found(tmp_path, seed):
    rng = random.Random(seed)
    pause, added, gap = rng.uniform(0.05, 0.1), rng.uniform(0.05, 0.2), rng.uniform(5, 9)
    true_step = KERNELS * (0.07 + pause) + gap
    times = [true_step * rng.uniform(0.995, 1.005) for _ in range(200)]
    times[rng.randrange(60, 100)] = 5000
    stored_run(tmp_path, captured(pause + added, gap), timed(times))
    findings = ask("diagnose", tmp_path).findings
    assert {row["code"]: row["cost_ms"] for row in findings} == pytest.approx(
        {"launch-bound": KERNELS * pause, "host-gap": gap}, abs=0.4
    )


@pytest.mark.parametrize(
    ("lines", "receipt"),
    [
        pytest.param(timed([7.3] * 100 + [19.4] * 100), {}, id="the job became slow"),
        pytest.param(timed([7.3, 7.3, 25] * 70), {}, id="its steps vary as much"),
        pytest.param(timed([7.3] * 200), {"source": "trigger"}, id="a slow step's capture"),
        pytest.param(timed([7.3] * 200, kind="eval"), {}, id="another kind"),
        pytest.param(timed([7.3] * 11, first=98), {}, id="too few steps"),
        pytest.param(
            timed(([1] * 9 + [185]) * 20), {"device_timed": False}, id="times of dispatch"
        ),
    ],
)
def test_nothing_is_put_down_to_the_profiler_without_evidence(tmp_path, lines, receipt):
    stored_run(tmp_path, captured(pause=0.124), lines, **receipt)
    answer = ask("report", tmp_path)
    assert not answer.summary[0]["profiler_overhead_ms"]
    assert column(answer.findings, "code") == ["launch-bound"]


def test_only_the_captures_own_attempt_counts_and_the_cache_follows_the_run(tmp_path):
    stored = stored_run(tmp_path, captured(pause=0.124), timed([50] * 90))
    stored.metrics(timed([19.4] * 7, first=100), segment="2-000000")
    assert summary(tmp_path)["unprofiled_step_ms"] is None
    for number in range(1, 9):
        later = timed([7.3 * number] * 50, first=57 + 50 * number)
        stored.metrics(later, segment=f"2-{number:06}")
    assert summary(tmp_path)["unprofiled_step_ms"] == pytest.approx(7.3)


def test_the_marker_that_the_sdk_adds_for_other_tools_is_not_blamed(tmp_path):
    job = Job("kineto")
    for step in range(8):
        start = job.now
        job.step(step, after=(300 if step == 4 else 0,))
        job.range(f"stepscope.step#train#{step}", start, job.now - start)
    findings = ask("diagnose", job.write(tmp_path)).findings
    assert findings and "ProfilerStep" not in str(findings)
