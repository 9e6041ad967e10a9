"""Goodput, on runs that are written step by step, so that each answer follows from arithmetic."""

import random

import pytest

from support.gpu_jobs import job as gpu_job
from support.program import ROOT, ask, by, column, pick, refusal, run
from support.runs import StoredRun

START = 1.7e9
PACE = {"step_time": 1, "lag": 0, "samples": 1000, "waiting": 0}


class Timeline:
    """One process's records. A step takes 1 s unless it is told otherwise."""

    def __init__(self, folder, process=0):
        self.run, self.process, self.attempt = StoredRun(folder / "job"), process, 0
        self.now = START

    def launch(self, start_up=10):
        self.attempt += 1
        self.lines, self.last_end, self.last_kind = [], None, None
        self.launched, self.now = self.now, self.now + start_up
        return self

    def pause(self, cause, seconds, name="", **keys):
        self.now += seconds
        self.lines.append(
            {"time": self.now, "event": cause, "name": name, "seconds": seconds, "values": {}}
            | keys
        )

    def sampled(self, seconds, *functions, in_gap=True, iterates=False, waits=False):
        frames = [{"filename": "/w/train.py", "line": 7, "name": name} for name in functions[::-1]]
        stack = {
            "seconds": seconds,
            "in_gap": in_gap,
            "iterates": iterates,
            "waits": waits,
            "frames": frames,
        }
        samples = {"slow": True, "stacks": [stack]}
        self.lines.append({"time": self.now + seconds / 2, "samples": samples, "values": {}})
        self.now += seconds

    def step(self, number, seconds=1, kind="train", inside=None, **keys):
        begin = self.now
        inside and inside()
        self.now += seconds
        since = self.last_end if self.last_kind == kind else begin
        prefix = "" if kind == "train" else f"{kind}/"
        values = {f"{prefix}step_time": self.now - since, f"{prefix}step_gap": begin - since}
        self.lines.append({"time": self.now, "step": number, "kind": kind, "values": values} | keys)
        self.last_end, self.last_kind = self.now, kind

    def steps(self, first, end, **keys):
        for number in range(first, end):
            self.step(number, **keys)

    def end(self, phase="completed", **more):
        self.run.metrics(self.lines, self.process, f"{self.attempt}-000000")
        times = {"launched": self.launched, "started": self.launched + 1, "heartbeat": self.now}
        document = times | {"pace": PACE} | more
        if phase == "killed":
            self.run.earlier_attempt(self.attempt, **document)
        else:
            self.run.process(self.process, phase=phase, attempt=self.attempt, **document)
        return self.run.path


def classes(path, *options):
    rows = ask("runs", "goodput", path, *options).goodput
    return pytest.approx(
        {row["class"]: row["seconds"] for row in rows if row["seconds"] > 1e-4}, abs=1e-3
    )


def test_each_class_over_two_attempts(tmp_path):
    job = Timeline(tmp_path).launch(start_up=30)
    job.step(0, inside=lambda: job.pause("compilation", 20, "update"))
    for step in range(1, 60):
        job.pause("data-wait", 0.25)
        job.step(step)
        if step == 39:
            job.pause("checkpoint", 8)
            job.steps(0, 5, kind="eval")
    job.end("killed")
    job.now += 100
    job.launch(start_up=15).steps(40, 70)
    job.pause("garbage-collection", 3)
    job.steps(70, 100)
    job.now += 2
    expected = {"productive": 100, "start-up": 45, "compilation": 20, "data-wait": 59 * 0.25}
    expected |= {"garbage-collection": 3, "checkpoint": 8, "evaluation": 5, "lost-steps": 20}
    path = job.end()
    assert classes(path) == expected | {"downtime": 100, "other": 2}
    assert ask("runs", "show", path).goodput == ask("runs", "goodput", path).goodput
    assert run(path).stdout.startswith("Goodput 31% of the run's 318 s\n")
    assert by(ask("runs", "goodput", path).pauses, "cause")["data-wait"]["steps"] == 59
    assert column(ask("runs", "events", path, "--top", 2).events, "cause") == [
        "compilation",
        "data-wait",
    ]


def test_a_pause_inside_another_counts_once(tmp_path):
    job = Timeline(tmp_path).launch()
    job.steps(0, 20)
    for outer in "checkpoint", "data-wait":
        job.now += 1
        job.pause("garbage-collection", 2)
        job.now -= 3
        job.pause(outer, 5)
        job.step(job.lines[-3]["step"] + 1)
    pauses = {"checkpoint": 5, "data-wait": 3, "garbage-collection": 2}
    assert classes(job.end()) == {"productive": 22, "start-up": 10} | pauses


@pytest.mark.parametrize(("loading", "lost"), [(0.7, 0), (1.5, 0.5)])
def test_a_loader_costs_only_what_the_device_is_idle_for(tmp_path, loading, lost):
    job = Timeline(tmp_path).launch()
    done = job.now
    for step in range(30):
        job.pause("data-wait", loading * (step > 0))
        before, done = done, max(done, job.now) + 1
        job.step(step, seconds=0, lag=done - job.now)
        job.lines[-1]["values"]["step_time"] = done - before
    job.now = done
    assert classes(job.end()) == {"productive": 30, "start-up": 10} | (
        {"data-wait": 29 * lost} if lost else {}
    )


@pytest.mark.parametrize(
    ("functions", "options", "cause"),
    [
        (["main", "save_state", "dump"], {}, "checkpoint"),
        (["main", "run_validation", "load_batch"], {}, "evaluation"),
        (["main", "stream"], {"iterates": True}, "data-wait"),
        (["train_and_evaluate", "upload"], {}, "other"),
    ],
)
def test_a_sampled_stack_names_a_pause_that_no_hook_recorded(tmp_path, functions, options, cause):
    job = Timeline(tmp_path).launch()
    job.steps(0, 20)
    job.sampled(6, *functions, **options)
    job.steps(20, 40)
    path = job.end()
    assert classes(path) == {"productive": 40, "start-up": 10, cause: 6}
    (slow,) = ask("runs", "goodput", path).slow_steps
    assert pick(slow, "step", "cause", "name") == (20, cause, f"{functions[-1]} (train.py:7)")


def test_longer_batches_and_a_new_pace_are_productive(tmp_path):
    job, choose = Timeline(tmp_path).launch(), random.Random(0)
    for step in range(300):
        job.step(step, choose.choice([1, 1, 1, 1, 2.5]) * (4 if step >= 150 else 1))
    answer = ask("runs", "goodput", job.end())
    assert by(answer.goodput, "class")["productive"]["share"] > 0.97


def test_another_process_explains_a_wait(tmp_path):
    first, second = Timeline(tmp_path).launch(), Timeline(tmp_path, 1).launch()
    for job in first, second:
        job.steps(0, 20)
    first.step(20, inside=lambda: first.sampled(7, "main", "reduce", in_gap=False, waits=True))
    second.pause("garbage-collection", 7)
    second.step(20)
    for job in first, second:
        job.steps(21, 30)
        path = job.end()
    (slow,) = ask("runs", "goodput", path).slow_steps
    assert pick(slow, "step", "cause", "process") == (20, "garbage-collection", 1)
    assert classes(path) == {"productive": 30, "start-up": 10, "garbage-collection": 7}
    assert "has no process 2" in refusal("runs", "goodput", path, "--process", 2)


def test_without_step_numbers_the_steps_after_the_last_checkpoint_are_lost(tmp_path):
    job = Timeline(tmp_path).launch()
    job.steps(0, 30)
    job.pause("checkpoint", 2)
    job.steps(30, 37)
    job.end("killed", counts_steps=True)
    job.launch().steps(0, 20)
    path = job.end(counts_steps=True)
    assert classes(path) == {"productive": 50, "start-up": 20, "checkpoint": 2, "lost-steps": 7}
    assert "steps-unnumbered" in ask("runs", "goodput", path).caveats


def test_a_loop_that_only_logs_has_goodput_too(tmp_path):
    job = Timeline(tmp_path).launch()
    for step in range(0, 300, 10):
        if step == 200:
            job.pause("checkpoint", 30)
        job.now += 10
        job.lines.append({"time": job.now, "step": step, "kind": None, "values": {"step_time": 1}})
    assert classes(job.end()) == {"productive": 290, "start-up": 20, "checkpoint": 30}


@pytest.mark.parametrize(
    ("others", "own", "slow"),
    [
        ({"waiting": 600}, {"waiting": 200}, True),
        ({"lag": 0.9}, {"lag": 0.2}, True),
        ({}, {"step_time": 1.3}, True),
        ({"waiting": 600}, {"waiting": 570}, False),
        ({"waiting": 20, "samples": 40}, {"waiting": 12, "samples": 40}, False),
        # The others read the loss, while this one runs ahead until its device's queue is full.
        ({"waiting": 900}, {"lag": 3}, False),
    ],
)
def test_a_slow_process_is_known_by_its_own_time(tmp_path, others, own, slow):
    for rank in range(4):
        job = Timeline(tmp_path, rank).launch()
        job.steps(0, 20)
        path = job.end(pace=PACE | (own if rank == 2 else others), host=f"node-{rank}")
    assert column(ask("runs", "show", path).slow_processes, "host") == ["node-2"] * slow
    assert [pick(row, "code", "subject") for row in ask("report", path).findings] == [
        ("straggler", "rank 2")
    ] * slow


@pytest.mark.parametrize("seed", range(10))
def test_the_classes_add_up_to_the_wall_time(tmp_path, seed):
    job, choose = Timeline(tmp_path), random.Random(seed)
    for attempts_left in range(choose.randrange(3), -1, -1):
        job.launch(choose.uniform(1, 9))
        first = choose.randrange(50)
        for step in range(first, first + choose.randrange(80)):
            if choose.random() < 0.3:
                job.now -= choose.choice([0, 0, 0.4])
                cause = choose.choice(["checkpoint", "compilation", "data-wait", "upload"])
                job.pause(cause, choose.uniform(0.5, 5), background=choose.random() < 0.3)
            if choose.random() < 0.1:
                job.sampled(choose.uniform(0, 9), "main", choose.choice(["save", "f"]))
            kind = choose.choice(["train"] * 8 + ["eval", "generate"])
            job.step(
                step,
                choose.expovariate(1),
                kind,
                lag=choose.choice([0, 0, 0.8]),
                disturbed=step % 9 == 0,
            )
        job.now += 1
        path = job.end("killed" if attempts_left else "completed")
        job.now += attempts_left * 5
    seconds = column(ask("runs", "goodput", path).goodput, "seconds")
    assert min(seconds) > -1e-9 and sum(seconds) == pytest.approx(job.now - START, abs=1e-3)


def test_a_run_of_the_first_release_has_goodput():
    answer = ask("runs", "goodput", ROOT / "tests/fixtures/run-format-1")
    assert by(answer.goodput, "class")["lost-steps"]["seconds"] > 0
    assert "pauses-unrecorded" in answer.caveats


def with_capture(tmp_path, job, name, **each):
    (profile,) = gpu_job(tmp_path / "profile", compute=999, **each).iterdir()
    job.run.capture(name, 0, profile.read_bytes(), world_size=1, started=START)
    return job.end()


@pytest.mark.parametrize(("every", "severity"), [(10, "high"), (500, "low")])
def test_the_run_says_how_often_a_captured_pause_comes(tmp_path, every, severity):
    job = Timeline(tmp_path).launch()
    for step in range(1001):
        if step % every == 4:
            job.pause("checkpoint", 5)
        job.step(step)
    path = with_capture(
        tmp_path, job, "step_0", after=lambda step: (5000, "save") if step == 3 else (0,)
    )
    alone = ask("diagnose", tmp_path / "profile").findings[0]
    (finding,) = ask("diagnose", path).findings
    assert pick(finding, "code", "subject", "severity") == ("slow-step", "save", severity)
    assert finding["cost_ms"] == pytest.approx(5000 / every)
    assert (
        alone["cost_ms"] > 600
        and "as frequent" in alone["advice"]
        and "as frequent" not in finding["advice"]
    )


@pytest.mark.parametrize(("steps", "verdict"), [(40, "slow"), (5000, "healthy")])
def test_a_triggered_capture_names_the_step_that_it_came_after(tmp_path, steps, verdict):
    job = Timeline(tmp_path).launch()
    job.steps(0, 20)
    job.step(20, inside=lambda: job.pause("compilation", 5.4, "update"))
    job.steps(21, steps + 1)
    answer = ask("diagnose", with_capture(tmp_path, job, "slow_step_20"))
    assert pick(answer.findings[0], "code", "subject", "cost_ms") == (
        "recompile",
        "update",
        pytest.approx(5400 / steps),
    )
    assert answer.summary[0]["verdict"] == verdict


def test_diff_gates_on_all_steps_of_two_runs(tmp_path):
    paths = []
    for name, saves in ("before", 0), ("same", 0), ("after", 4):
        job, choose = Timeline(tmp_path / name).launch(), random.Random(name)
        for step in range(201):
            job.pause("checkpoint", saves * (step % 20 == 10))
            job.step(step, choose.gauss(1, 0.02))
        paths.append(job.end())
    before, same, after = paths
    assert (
        ask("diff", before, same, "--all-steps", "--fail-above", "1%").summary[0]["gate_failed"]
        is False
    )
    (summary,) = ask("diff", before, after, "--all-steps").summary
    assert pick(summary, "after_ms", "after_mean_ms") == pytest.approx((1000, 1200), rel=0.01)
    assert "Most of that is checkpoint: 200 ms more a step" in summary["verdict"]
    assert "identical" not in ask("diff", before, same, "--all-steps").summary[0]["verdict"]
    assert run("diff", before, after, "--fail-above", "5%").returncode == 3
    profile = gpu_job(tmp_path / "profile")
    assert "compares two runs" in refusal("diff", profile, profile, "--all-steps")
