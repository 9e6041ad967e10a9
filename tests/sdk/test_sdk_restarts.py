"""Which run a job writes to, and what a restart keeps."""

import json
import shutil
import signal
import time

import pytest

from support.jobs import (
    free_port,
    jobs_fixture,  # noqa: F401
    series,
    values,
    wait_for,
)
from support.program import ROOT, ask, column, pick
from support.restarts import NO_EXIT_HELPER, losses, name_of, start, whole


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ({}, {}, "a~2"),
        ({}, {"LR": 2}, "a~2"),
        ({"FAIL": 1}, {"LR": 2}, "a~2"),
        ({"FAIL": 1}, {"arguments": ["--seed", 2]}, "a~2"),
        ({"FAIL": 1}, {"STEPSCOPE_RESUME": 0}, "a~2"),
        ({"FAIL": 1, "SLURM_JOB_ID": 7}, {"SLURM_JOB_ID": 7, "LR": 2}, "a~2"),
        ({"FAIL": 1}, {}, "a"),
        ({"FAIL": 1}, {"arguments": ["--resume_from_checkpoint", "last"]}, "a"),
        (
            {"FAIL": 1, "SLURM_JOB_ID": 7},
            {"SLURM_JOB_ID": 7, "SLURM_RESTART_COUNT": 1, "LR": 2},
            "a",
        ),
        ({}, {"STEPSCOPE_RESUME": 1, "LR": 2}, "a"),
    ],
)
def test_only_a_restart_resumes(jobs, first, second, name):
    assert (name_of(jobs, **first), name_of(jobs, **second)) == ("a", name)
    assert losses(jobs) == {"a": whole(1)} | {name: whole(second.get("LR", 1))}


def test_a_masked_setting_tells_experiments_apart(jobs):
    code = "say(stepscope.init('a', config={'hub_key': os.environ['KEY']}).name); sys.exit(1)"
    said = [jobs.run(code, status=1, KEY=key) for key in ("small", "large", "small")]
    assert said == [["a"], ["a~2"], ["a"]]


UPDATING = """
    run = stepscope.init("a", config={"model": "small"})
    if "ASKS" in os.environ:
        run.path
    if "LR" in os.environ and os.environ.get("RANK", "0") == "0":
        run.update_config({"lr": float(os.environ["LR"])})
    for i in range(5):
        with run.step(i):
            run.log(loss=float(os.environ.get("LR", 0)))
    run.update_config({"result": os.getpid()})
    say(run.name)
    raise RuntimeError
"""


def test_settings_added_before_the_first_step_tell_experiments_apart(jobs):
    starts = [{}, {"LR": 1}, {"LR": 2}, {"LR": 1}, {}]
    names = [jobs.run(NO_EXIT_HELPER, UPDATING, status=1, **variables)[0] for variables in starts]
    assert names == ["a", "a~2", "a~3", "a~2", "a"]
    assert values(jobs.root / "a~3", "loss") == dict.fromkeys(range(5), 2)


def test_a_job_that_asks_for_its_run_before_it_adds_its_settings_gets_another(jobs):
    names = [jobs.run(NO_EXIT_HELPER, UPDATING, status=1, LR=rate, ASKS=1)[0] for rate in (1, 2)]
    assert names == ["a", "a~2"]
    assert losses(jobs) == {"a": whole(1), "a~2": whole(2)}


@pytest.mark.slow
def test_ranks_follow_the_one_that_adds_settings(jobs):
    for rate, name in ((1, "a"), (2, "a~2"), (1, "a")):
        meeting = {"MASTER_PORT": free_port(), "WORLD_SIZE": 2}
        started = [
            jobs.start(NO_EXIT_HELPER, UPDATING, LR=rate, RANK=rank, **meeting) for rank in (1, 0)
        ]
        assert [job.end(1) for job in started] == [[name]] * 2
    assert losses(jobs) == {"a": whole(1, 2), "a~2": whole(2, 2)}


def test_without_a_configuration_an_edited_script_is_another_experiment(jobs):
    code = "run = stepscope.init('a'); lr = {}; say(run.name); sys.exit(1)"
    assert [jobs.run(code.format(lr), status=1) for lr in (1, 2, 1)] == [["a"], ["a~2"], ["a"]]


def test_a_sweep_within_one_process_gets_a_run_for_each_experiment(jobs):
    jobs.run("""
        for lr in (1.0, 2.0):
            run = stepscope.init("a", config={"lr": lr})
            for i in range(5):
                with run.step(i):
                    stepscope.init(config={"lr": lr, "more": True}).log(loss=lr)
    """)
    assert losses(jobs) == {"a": whole(1), "a~2": whole(2)}


def test_a_job_is_told_its_runs_name_and_a_deleted_runs_name_is_free_again(jobs):
    name_of(jobs)
    second = start(jobs)
    second.end()
    assert second.warnings == ["stepscope: run a is another job's, so this one is a~2"]
    shutil.rmtree(jobs.root / "a")
    assert name_of(jobs) == "a"


@pytest.mark.slow
def test_a_job_killed_on_another_machine_is_resumed_once_it_is_lost(jobs):
    job = start(jobs, WAIT=1)
    job.hear()
    wait_for(lambda: series(jobs.root / "a", "loss"))
    job.process.kill()
    job.end(-signal.SIGKILL)
    file = jobs.root / "a" / "processes" / "0.json"
    far = {"machine": "another", "heartbeat": time.time(), "lost_after": 1}
    file.write_text(json.dumps(json.loads(file.read_text()) | far))
    assert name_of(jobs, FIRST=5) == "a"
    assert column(ask("runs", "show", jobs.root / "a").attempts, "phase") == ["lost", "completed"]


def test_every_attempts_configuration_and_failure_are_kept(jobs):
    name_of(jobs, LR=1, FAIL=1)
    name_of(jobs, LR=2, FAIL=1, FIRST=3, STEPSCOPE_RESUME=1)
    name_of(jobs, LR=3, FIRST=6, STEPSCOPE_RESUME=1)
    ask("upload", jobs.root / "a", jobs.folder / "copy")
    for run in (jobs.root / "a", jobs.folder / "copy" / "a"):
        shown = ask("runs", "show", run)
        assert [pick(row, "attempt", "phase", "step", "reason") for row in shown.attempts] == [
            (1, "failed", 4, "AssertionError: it diverged"),
            (2, "failed", 7, "AssertionError: it diverged"),
            (3, "completed", 10, None),
        ]
        rates = [row for row in shown.earlier_config if row["key"] == "lr"]
        assert [pick(row, "attempt", "value", "now") for row in rates] == [
            (1, "1.0", "3.0"),
            (2, "2.0", "3.0"),
        ]


@pytest.mark.parametrize("asked", [True, False])
def test_resuming_a_run_of_the_first_release_loses_nothing(jobs, asked):
    run = shutil.copytree(ROOT / "tests" / "fixtures" / "run-format-1", jobs.root / "old")
    if not asked:
        file = run / "processes" / "0.json"
        file.write_text(file.read_text().replace("completed", "preempted"))
    before, points = ask("runs", "show", run), series(run, "*")
    code = f"""
        config = {{"layers": {3 if asked else 2}, "optimizer": {{"lr": 0.001}}, "api_key": "abcd"}}
        run = stepscope.init("old", config=config, resume={asked or None})
        with run.step(8):
            run.log(loss=0.5)
    """
    for job in [jobs.start(code, RANK=rank, WORLD_SIZE=2) for rank in (0, 1)]:
        job.end()
    after = ask("runs", "show", run)
    assert after.attempts[0] == before.attempts[0] and column(after.attempts, "attempt") == [2, 3]
    assert pick(after.run[0], "group", "created") == pick(before.run[0], "group", "created")
    assert [row for row in series(run, "*") if row["attempt"] < 3] == points
    assert column(after.captures, "state") == ["complete"] * 2
    assert values(run, "loss", "--process", 1)[8] == 0.5
    changed = {row["key"]: row["value"] for row in after.earlier_config}
    assert changed.get("layers") == ("2" if asked else None) and changed["commit"] == f'"{0:040}"'
