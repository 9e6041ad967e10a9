"""How a job's processes find their ranks and agree on one run, without talking."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepscope.sdk.base.storage import DiskStore
from stepscope.sdk.job.identity import Placement
from stepscope.sdk.job.status import Status
from stepscope.sdk.runs.choice import Chooser
from stepscope.sdk.runs.restart import RunSpec
from support.jobs import (
    free_port,
    jobs_fixture,  # noqa: F401
    phase,
    series,
)
from support.program import ask, column, pick
from support.restarts import NO_EXIT_HELPER, losses, name_of, start, whole


@pytest.mark.parametrize(
    ("name", "variables", "ranks"),
    [
        ("mine", {"STEPSCOPE_NAME": "mine", "STEPSCOPE_RANK": "N", "RANK": 9}, [0, 1]),
        ("t1", {"TORCHELASTIC_RUN_ID": "t1", "RANK": "N", "WORLD_SIZE": 2}, [0, 1]),
        (
            "my-job-77",
            {"SLURM_JOB_NAME": "my job", "SLURM_JOB_ID": 77, "SLURM_PROCID": "N"},
            [0, 1],
        ),
        (
            "set",
            {"JOBSET_NAME": "set", "JOB_INDEX": "N", "JOB_COMPLETION_INDEX": 1}
            | {"TPU_WORKER_HOSTNAMES": "a,b,c,d"},
            [1, 5],
        ),
        ("etc-ax", {"AXLEARN_JOB_NAME": "../etc/ax", "JOB_COMPLETION_INDEX": "N"}, [0, 1]),
    ],
)
def test_processes_agree_without_talking(jobs, name, variables, ranks):
    for job in [
        jobs.start(
            NO_EXIT_HELPER,
            "run = stepscope.init(); run.log(rank=run.rank, step=0)",
            **{key: n if value == "N" else value for key, value in variables.items()},
        )
        for n in (1, 0)
    ]:
        job.end()
    assert [pick(row, "run", "processes") for row in ask("runs", "list", jobs.root).runs] == [
        (name, 2)
    ]
    rows = series(jobs.root / name, "rank")
    assert column(rows, "process") == column(rows, "value") == ranks


def test_jobs_that_start_at_once_or_beside_a_live_one_get_a_run_each(jobs):
    started = [(rate, start(jobs, LR=rate, WAIT=1)) for rate in (1, 1, 2)]
    expected = {job.hear(): whole(rate) for rate, job in started}
    expected[name_of(jobs, STEPSCOPE_RESUME=1)] = whole(1)
    started[0][1].tell("go")
    for _, job in started:
        job.end()
    assert losses(jobs) == expected and len(expected) == 4


@pytest.mark.slow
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


@pytest.mark.slow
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
