"""Which run a job writes to, and what a restart keeps."""

import json
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepscope.sdk.base.storage import DiskStore
from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.config.masking import mask_command
from stepscope.sdk.job.experiment import experiment_digest, hidden_digest
from stepscope.sdk.job.identity import Placement
from stepscope.sdk.job.status import Status
from stepscope.sdk.runs.choice import Chooser
from stepscope.sdk.runs.restart import RunSpec
from support.jobs import free_port, jobs_fixture, phase, series, values, wait_for  # noqa: F401
from support.program import ROOT, ask, column, pick

# Variables steer it, so that its command stays the same.
JOB = """
    told_to, sys.argv[0] = os.environ.get, "train.py"
    lr, first = float(told_to("LR", 1)), int(told_to("FIRST", 0))
    run = stepscope.init(told_to("NAME", "a") or None, config={"lr": lr})
    for i in range(first, first + 5):
        with run.step(i):
            run.log(loss=lr)
    say(run.name)
    while told_to("WAIT") and not told("go"):
        time.sleep(0.01)
    assert not told_to("FAIL"), "it diverged"
"""


def start(jobs, **variables):
    return jobs.start(JOB, **variables)


def name_of(jobs, **variables):
    (name,) = start(jobs, **variables).end(1 if "FAIL" in variables else 0)
    return name


def losses(jobs):
    """Of each run: its learning rate, and what each process has logged that still counts."""
    found = {}
    for row in ask("runs", "list", jobs.root).runs:
        (rate,) = (r["value"] for r in ask("runs", "show", row["path"]).config if r["key"] == "lr")
        points = [p for p in series(row["path"], "loss") if not p["superseded"]]
        found[row["run"]] = (float(rate), [pick(p, "process", "value") for p in points])
    return found


def whole(rate, processes=1):
    return (rate, [(process, rate) for process in range(processes) for _ in range(5)])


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


def identity(settings):
    """Of a job that is given a configuration, or else arguments."""
    is_config = isinstance(settings, dict)
    config = encode_config(settings if is_config else {})
    command = mask_command(["python", "train.py", *([] if is_config else settings.split())])
    return experiment_digest(config, command), hidden_digest(config, command)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"restoration_weight": 1}, {"restoration_weight": 2}),
        ({"restormer": {"dim": 48}}, {"restormer": {"dim": 96}}),
        ({"restore": {"dim": 48}}, {"restore": {"dim": 96}}),
        ({"restore_best_weights": True}, {"restore_best_weights": False}),
        ({"vae": {"ckpt_path": "a.pt"}}, {"vae": {"ckpt_path": "b.pt"}}),
        ({"hub_key": "gpt2"}, {"hub_key": "gpt2-medium"}),
        ({"a": [{"id_token": 5}]}, {"a": [{"id_token": 6}]}),
        ({"data_dir": "data/20240115"}, {"data_dir": "data/20240116"}),
        ({"output_dir": "out/seed1"}, {"output_dir": "out/seed2"}),
        ("restormer.dim=48", "restormer.dim=96"),
        ("--presumed 1", "--presumed 2"),
        ("--token char", "--token word"),
        ("--token=char", "--token=word"),
        ("", "--checkpoint pretrained.pt"),
        ("--output_dir out", "--output_dir out --checkpoint other/last.pt"),
    ],
)
def test_these_are_different_experiments(first, second):
    assert identity(first) != identity(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"trainer": {"resume_from": None}}, {"trainer": {"resume_from": "a.pt"}}),
        (
            {"resume": {"path": None}, "ckpt_path": None},
            {"resume": {"path": "a"}, "ckpt_path": "a"},
        ),
        ({"checkpoint": None}, {"checkpoint": "last.pt"}),
        ({"output_dir": "out/2024-01-15/10-30-00"}, {"output_dir": "out/2024-01-16/08-00-59"}),
        ({"hf_token": "Fake" + "x9Q" * 9}, {"hf_token": "Fake" + "y8R" * 9}),
        # Nothing that is stored may help to guess a password.
        ({"db_password": "fake", "es_pass": "fake"}, {"db_password": "other", "es_pass": "other"}),
        ("--lr 1", "--auto-resume --lr 1 --restore_step=5"),
        ("--output_dir out/20240115_103000", "--output_dir out/20240115_114501"),
        ("--output_dir out", "--output_dir out --checkpoint out/latest.ckpt"),
        ("", "--checkpoint last.pt"),
    ],
)
def test_these_are_one_experiment(first, second):
    assert identity(first) == identity(second)


def test_a_masked_setting_tells_experiments_apart(jobs):
    code = "say(stepscope.init('a', config={'hub_key': os.environ['KEY']}).name); sys.exit(1)"
    said = [jobs.run(code, status=1, KEY=key) for key in ("small", "large", "small")]
    assert said == [["a"], ["a~2"], ["a"]]


UPDATING = """
    run = stepscope.init("a", config={"model": "small"})
    if "ASKS" in os.environ:
        run.path
    time.sleep(0.1)
    if "LR" in os.environ and os.environ.get("RANK", "0") == "0":
        run.update_config({"lr": float(os.environ["LR"])})
    for i in range(5):
        with run.step(i):
            run.log(loss=float(os.environ.get("LR", 0)))
    run.update_config({"result": os.getpid()})
    say(run.name)
    sys.exit(1)
"""


def test_settings_added_before_the_first_step_tell_experiments_apart(jobs):
    starts = [{}, {"LR": 1}, {"LR": 2}, {"LR": 1}, {}]
    names = [jobs.run(UPDATING, status=1, **variables)[0] for variables in starts]
    assert names == ["a", "a~2", "a~3", "a~2", "a"]
    assert values(jobs.root / "a~3", "loss") == dict.fromkeys(range(5), 2)


def test_a_job_that_asks_for_its_run_before_it_adds_its_settings_gets_another(jobs):
    names = [jobs.run(UPDATING, status=1, LR=rate, ASKS=1)[0] for rate in (1, 2)]
    assert names == ["a", "a~2"]
    assert losses(jobs) == {"a": whole(1), "a~2": whole(2)}


def test_ranks_follow_the_one_that_adds_settings(jobs):
    for rate, name in ((1, "a"), (2, "a~2"), (1, "a")):
        meeting = {"MASTER_PORT": free_port(), "WORLD_SIZE": 2}
        started = [jobs.start(UPDATING, LR=rate, RANK=rank, **meeting) for rank in (1, 0)]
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


def test_jobs_that_start_at_once_or_beside_a_live_one_get_a_run_each(jobs):
    started = [(rate, start(jobs, LR=rate, WAIT=1)) for rate in (1, 1, 2)]
    expected = {job.hear(): whole(rate) for rate, job in started}
    expected[name_of(jobs, STEPSCOPE_RESUME=1)] = whole(1)
    started[0][1].tell("go")
    for _, job in started:
        job.end()
    assert losses(jobs) == expected and len(expected) == 4


def test_a_job_is_told_its_runs_name_and_a_deleted_runs_name_is_free_again(jobs):
    name_of(jobs)
    second = start(jobs)
    second.end()
    assert second.warnings == ["stepscope: run a is another job's, so this one is a~2"]
    shutil.rmtree(jobs.root / "a")
    assert name_of(jobs) == "a"


def test_a_job_killed_on_another_machine_is_resumed_once_it_is_lost(jobs):
    job = start(jobs, WAIT=1)
    job.hear()
    wait_for(lambda: series(jobs.root / "a", "loss"))
    job.process.kill()
    job.end(-signal.SIGKILL)
    file = jobs.root / "a" / "processes" / "0.json"
    far = {"machine": "another", "heartbeat": time.time(), "lost_after": 3}
    file.write_text(json.dumps(json.loads(file.read_text()) | far))
    assert name_of(jobs, FIRST=5) == "a"
    assert column(ask("runs", "show", jobs.root / "a").attempts, "phase") == ["lost", "completed"]


@pytest.mark.parametrize("name", ["a", ""], ids=["named", "unnamed"])
def test_jobs_with_one_master_address_keep_their_ranks_together(jobs, name):
    expected = {}
    for rate, ranks in ((1, (0, 1, 2)), (2, (2, 1, 0)), (2, (1, 0, 2))):
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500, "WORLD_SIZE": 3}
        started = [start(jobs, NAME=name, LR=rate, RANK=rank, **meeting) for rank in ranks]
        (chosen,) = {job.end()[0] for job in started}
        expected[chosen] = whole(rate, 3)
    assert losses(jobs) == expected and len(expected) == 3


@pytest.mark.parametrize("seed", range(8))
def test_however_processes_interleave_each_job_has_one_run_to_itself(tmp_path, seed, monkeypatch):
    rng = random.Random(seed)
    members = []
    for job in range(4):
        monkeypatch.setenv("MASTER_PORT", str(job))
        size = rng.randrange(1, 6)
        members += [(job, Status("a", None, {"seed": r}, Placement(r, size))) for r in range(size)]
    rng.shuffle(members)

    def choose(member):
        job, status = member
        chooser = Chooser(DiskStore(tmp_path), RunSpec("a", True, None), status, grace=600)
        return job, chooser.choose(status.placement, None).run

    with ThreadPoolExecutor(len(members)) as pool:
        chosen = set(pool.map(choose, members))
    assert sorted(name for _, name in chosen) == ["a", "a~2", "a~3", "a~4"]


@pytest.mark.parametrize("name", ["a", None])
def test_processes_that_learn_their_ranks_late_end_up_in_one_run(jobs, name):
    def launch(fails):
        code = f"""
            import jax
            sys.argv[0] = "train.py"
            jax.config.update("jax_cpu_collectives_implementation", None)
            run = stepscope.init({name!r}, config={{"lr": 1}}, schedule=stepscope.Schedule(steps=1))
            run.log(early=int(sys.argv[1]))
            jax.distributed.initialize(
                "127.0.0.1:{(port := free_port())}", 3, int(sys.argv[1]),
                cluster_detection_method="deactivate", coordinator_bind_address="127.0.0.1:{port}",
            )
            for i in range(5):
                with run.step(i):
                    run.log(loss=1.0)
            sys.exit({fails})
        """
        for job in [jobs.start(code, arguments=[rank]) for rank in (2, 1, 0)]:
            job.end(fails)

    launch(fails=1)
    ((chosen, logged),) = losses(jobs).items()
    assert logged == whole(1, 3) and phase(jobs.root / chosen) == "failed"
    assert column(ask("runs", "show", jobs.root / chosen).captures, "files") == [3]
    early = series(jobs.root / chosen, "early")
    assert column(early, "process") == column(early, "value") == [0, 1, 2]
    if name:
        launch(fails=0)
        assert losses(jobs) == {"a": whole(1, 3)}
        attempts = ask("runs", "show", jobs.root / "a").attempts
        assert [pick(row, "phase", "processes") for row in attempts] == [
            ("failed", 3),
            ("completed", 3),
        ]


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
