"""The SDK stores what explains a stall, or running out of memory."""

from support.jobs import JAX_MODEL, jobs_fixture, wait_for  # noqa: F401
from support.program import ask, column, pick, refusal

STALLS = """
    def load_batch():
        wait_until(lambda: told("go"))

    def save_checkpoint():
        load_batch()

    def wait_for_peers():
        wait_until(lambda: told("go"))

    run = stepscope.init("a", stall_timeout=1)
    for i in range(20):
        with run.step(i):
            time.sleep(0.01)
            if i == 10:
                globals()[sys.argv[1]]()
"""


def trouble(run):
    return ask("runs", "list", run).runs[0]["trouble"] if (run / "run.json").exists() else None


def start_ranks(jobs, *functions):
    size = len(functions)
    started = [
        jobs.start(STALLS, arguments=[name], RANK=rank, WORLD_SIZE=size)
        for rank, name in enumerate(functions)
    ]
    wait_for(lambda: len(list(jobs.root.glob("a/failures/1/*.json"))) == size)
    return started


def test_a_stall_names_the_rank_and_its_line_until_the_job_goes_on(jobs):
    started, run = (
        start_ranks(jobs, "wait_for_peers", "load_batch", "wait_for_peers"),
        jobs.root / "a",
    )
    wait_for(lambda: trouble(run) == "stalled")
    assert "stalled" in column(ask("runs", "show", run).problems, "code")
    (suspect,) = ask("hang", run).suspects
    assert pick(suspect, "rank", "reason") == (1, "stalled")
    assert "load_batch" in suspect["stack"]
    assert pick(ask("report", run).findings[0], "code", "subject") == ("hang", "rank 1")
    assert "has stalled" in refusal("capture", run, "--steps", 2)
    started[0].tell("go")
    for job in started:
        job.end()
    assert pick(ask("runs", "list", run).runs[0], "phase", "trouble", "problems") == (
        "completed",
        None,
        0,
    )
    assert not (run / "failures").exists()


def test_a_long_checkpoint_is_no_alarm(jobs):
    start_ranks(jobs, "save_checkpoint", "wait_for_peers", "wait_for_peers")
    run = jobs.root / "a"
    assert pick(ask("runs", "list", run).runs[0], "trouble", "problems") == (None, 0)
    answer = ask("hang", run)
    assert (answer.suspects, answer.summary[0]["hung"]) == ([], False)
    assert "rank 0 is saving a checkpoint" in answer.summary[0]["verdict"]


def test_jax_running_out_of_memory_stores_its_live_arrays(jobs):
    jobs.run(
        JAX_MODEL,
        """
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=1, steps=2))
        weights = jnp.ones((1000, 1000))
        for i in range(6):
            with run.step(i):
                state, loss = jax.block_until_ready(train_step(state))
        def too_large():
            return jnp.ones(1 << 48, jnp.int8).block_until_ready()
        too_large()
        """,
        status=1,
    )
    run = jobs.root / "a"
    assert trouble(run) == "out-of-memory"
    answer = ask("report", run)
    assert (answer.findings[0]["code"], answer.summary[0]["steps"]) == ("out-of-memory", 2)
    assert "(too_large), which asked for 256 TiB" in answer.findings[0]["evidence"]
    assert pick(answer.holders[0], "source", "bytes") == ("float32[1000, 1000]", 4_000_000)


def test_the_message_of_cuda_gives_the_request_and_what_was_free(jobs):
    jobs.run(
        """
        with stepscope.init("a"):
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.50 GiB. GPU 0 has a total "
                               "capacity of 79.11 GiB of which 512.00 MiB is free.")
        """,
        status=1,
    )
    figures = {row["name"]: row["value"] for row in ask("report", jobs.root / "a").measurements}
    assert pick(figures, "requested", "device_free") == (2.5 * 2**30, 2**29)
