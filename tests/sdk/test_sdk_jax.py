"""Each way of capturing, with real JAX. What a capture holds is read from the profile itself."""

import json
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.jobs import (
    JAX_MODEL,
    captures,
    free_port,
    jobs_fixture,  # noqa: F401
    phase,
    series,
    steps_in,
    trained,
    values,
    wait_for,
)
from support.program import ask, by, column, pick, refusal, run, total


def test_schedule_and_code_with_overlaps_and_a_restart(jobs):
    code = """
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=2, steps=3, every=20))

        @run.profile("decode")
        def decode():
            with jax.profiler.TraceAnnotation("decoding"):
                return train_step(state)

        for i in range(int(sys.argv[1]), 43):
            with run.step(i), jax.profiler.StepTraceAnnotation("train", step_num=i):
                state, loss = train_step(state)
            run.log(loss=loss)
            if i == 3:
                with run.profile("during a schedule"):
                    pass
            if i in (10, 11):
                decode()
            if i == 12:
                with run.step(0, kind="eval"):
                    train_step(state)
            if i == 21:
                profile = run.profile("manual").start()
            if i == 22:
                profile.stop()
                say(profile.wait())
            time.sleep(0.03 * (i > 22))
    """
    job = jobs.start(JAX_MODEL, code, arguments=[0])
    (manual,) = job.end()
    folder = jobs.root / "a"
    found = captures(folder)
    assert {name: pick(row, "state", "source") for name, row in found.items()} == {
        "step_2": ("complete", "schedule"),
        "during-a-schedule": ("failed", "code"),
        "decode": ("complete", "code"),
        "decode_2": ("complete", "code"),
        "manual": ("complete", "code"),
        "step_22": ("failed", "schedule"),
        "step_42": ("complete", "schedule"),
    }
    assert "overlaps capture manual" in found["step_22"]["note"]
    assert "ended after 1 of 3 steps" in found["step_42"]["note"]
    assert len(job.warnings) == 1
    assert steps_in(found["step_2"]["path"]) == [trained(2, 4)]
    assert steps_in(manual) == [trained(22, 22)]
    for name, runs in (("step_2", 3), ("decode", 1)):
        assert column(ask("programs", found[name]["path"]).programs, "runs") == [runs]
    assert "layer" in column(ask("ops", found["decode"]["path"]).ops, "scope")
    (file,) = Path(found["decode"]["path"]).iterdir()
    assert file.name.endswith("-0.xplane.pb")
    assert b"decoding" in file.read_bytes() and b"$job0.py" not in file.read_bytes()
    assert run("runs", "latest", folder).stdout == found["step_42"]["path"] + "\n"
    assert ask("runs", "list", folder).runs[0]["captures"] == 5

    times = series(folder, "step_time")
    disturbed = {row["step"] for row in times if row["disturbed"]}
    assert disturbed >= {2, 3, 4, 5, 11, 12, 22, 23, 42} and not disturbed & {0, 1}
    assert not any(column(series(folder, "loss"), "disturbed"))
    quiet = [row["value"] for row in times[1:] if not row["disturbed"]]
    shown = ask("runs", "show", folder)
    assert by(shown.averages, "name")["step_time"]["mean"] == pytest.approx(statistics.mean(quiet))
    config = {row["key"]: json.loads(row["value"]) for row in shown.config}
    assert pick(config, "device_kind", "devices") == ("cpu", 1) and config["jax"][0].isdigit()

    before = {file: file.read_bytes() for file in folder.rglob("*.pb")}
    jobs.run(JAX_MODEL, code, arguments=[0], STEPSCOPE_RESUME=1)
    assert {file: file.read_bytes() for file in before} == before
    assert set(captures(folder)) == {*found, *(f"{name}-r2" for name in found)}


def test_two_processes_over_loopback(jobs):
    code = f"""
        import jax
        # Gloo would listen on the machine's own address. Barriers keep the two in step instead.
        jax.config.update("jax_cpu_collectives_implementation", None)
        # Before JAX knows its rank, and without harm to that.
        run = stepscope.init("pair", schedule=[
            stepscope.Schedule(at=[5], steps=2), stepscope.Schedule(at=[9], steps=1, processes=[1])
        ])
        jax.distributed.initialize(
            "127.0.0.1:{(port := free_port())}", 2, int(sys.argv[1]),
            cluster_detection_method="deactivate", coordinator_bind_address="127.0.0.1:{port}",
        )
        from jax._src.distributed import global_state
        """
    loop = """
        for i in range(10**9):
            with run.step(i):
                state, loss = train_step(state)
                time.sleep(0.02)
                global_state.client.wait_at_barrier(f"step {i}", 100_000)
            run.log(loss=loss, rank=jax.process_index())
            if i == 12:
                say("stepping")
            if told(f"stop{i}"):
                break
            if told("stop"):
                Path(f"stop{i + 3}").touch()
    """
    pair = [jobs.start(code, JAX_MODEL, loop, arguments=[rank]) for rank in (0, 1)]
    for job in pair:
        job.hear()
    folder = jobs.root / "pair"
    with ThreadPoolExecutor() as pool:
        asked = list(pool.map(lambda n: ask("capture", folder, "--steps", n).captures[0], (3, 4)))
    for capture, count in zip(asked, (3, 4), strict=True):
        first = capture["first_step"]
        assert steps_in(capture["path"]) == [trained(first, first + count - 1)] * 2
    timed = ask("capture", folder, "--duration", "300ms", "--processes", 1).captures[0]
    assert pick(timed, "state", "files") == ("complete", 1)
    assert list((folder / "requests").iterdir()) == []

    # JAX's own handler, which lets a job save itself, is still in charge.
    pair[1].process.terminate()
    wait_for(lambda: json.loads((folder / "processes" / "1.json").read_text())["terminated"])
    pair[0].tell("stop")
    for job in pair:
        job.end()
    assert column(ask("runs", "show", folder).processes, "phase") == ["completed", "preempted"]
    found = captures(folder)
    assert steps_in(found["step_5"]["path"]) == [trained(5, 6)] * 2
    assert [file.name[-12:] for file in Path(found["step_9"]["path"]).iterdir()] == ["-1.xplane.pb"]
    assert found["step_9"]["state"] == "complete"
    assert {pick(row, "process", "value") for row in series(folder, "rank")} == {(0, 0), (1, 1)}
    assert "is preempted, not active" in refusal("capture", folder)


def test_on_demand_beside_other_profilers_and_sigterm_in_a_capture(jobs):
    port = free_port()
    job = jobs.start(
        JAX_MODEL,
        f"run = stepscope.init('a'); run.serve_xprof({port})",
        """
        for i in range(10**9):
            with run.step(i):
                state, loss = train_step(state)
                time.sleep(0.02)
            if i == 3:
                with run.profile("ours"):
                    with jax.profiler.trace("theirs"):
                        with run.profile("third"):
                            train_step(state)[1].block_until_ready()
                say("stepping")
        """,
    )
    job.hear()
    folder = jobs.root / "a"
    assert column(ask("programs", jobs.folder / "theirs").programs, "runs") == [1]
    done = run("capture", "a", "--steps", 2, "--python-tracer-level", 1, cwd=jobs.folder)
    capture = jobs.folder / done.stdout.strip()
    (steps,) = steps_in(capture)
    assert steps == trained(steps[0][1], steps[0][1] + 1)
    assert b"$time sleep" in next(capture.iterdir()).read_bytes()

    # A request waits for a remote capture to end, which marks its steps too.
    server = ("capture", "--hosts", f"127.0.0.1:{port}")
    ask(*server, "--start-continuous")
    assert "has not reached" in refusal("capture", folder, "--timeout", "1s")
    with ThreadPoolExecutor() as pool:
        queued = pool.submit(ask, "capture", folder, "--name", "queued")
        wait_for((folder / "requests" / "queued.json").exists)
        remote = ask(*server, "--snapshot", "-o", folder).hosts[0]["capture"]
        ask(*server, "--stop-continuous")
        assert len(steps_in(queued.result().captures[0]["path"])[0]) == 3
    remote_steps = {step for _, step in steps_in(remote)[0]}

    (folder / "requests" / "wrong.json").write_text('{"steps": "many"}')
    (folder / "requests" / "long.json").write_text('{"steps": 100000}')
    wait_for((folder / "captures" / "long" / "0.json").exists)
    assert captures(folder)["long"]["state"] == "incomplete"
    job.process.terminate()
    job.end(-signal.SIGTERM)
    found = captures(folder)
    assert phase(folder) == "preempted"
    assert found["long"]["state"] == "complete" and "job ended after" in found["long"]["note"]
    assert "steps must be a whole number" in found["wrong"]["note"]
    assert "gave way" in found["ours"]["note"] and "in use" in found["third"]["note"]
    assert remote_steps <= {row["step"] for row in series(folder, "step_time") if row["disturbed"]}


def test_a_job_without_steps_through_mldiagnostics_and_sigkill_in_a_capture(jobs):
    job = jobs.start(
        JAX_MODEL,
        """
        import stepscope.mldiagnostics as mldiag

        @mldiag.xprof()
        def generate():
            return train_step(state)

        mldiag.machinelearning_run("a", gcs_path="runs")
        generate()
        profile = mldiag.xprof(process_index_list=[0])
        profile.start(session_id="mine")
        train_step(state)
        profile.stop()
        with mldiag.xprof(process_index_list=[1]):
            say("serving")
        while True:
            train_step(state)[1].block_until_ready()
            time.sleep(0.01)
        """,
    )
    job.hear()
    folder = jobs.root / "a"
    timed = ask("capture", folder, "--duration", "0.5").captures[0]
    assert ask("programs", timed["path"]).programs[0]["runs"] > 1
    assert set(captures(folder)) == {"generate", "mine", timed["capture"]}
    with ThreadPoolExecutor() as pool:
        doomed = pool.submit(refusal, "capture", folder, "--duration", "1m", "--name", "doomed")
        wait_for((folder / "captures" / "doomed" / "0.json").exists)
        job.process.kill()
        assert "the job ended (lost)" in doomed.result()
    assert captures(folder)["doomed"]["state"] == "incomplete"
    assert ask("runs", "latest", folder).captures[0]["capture"] == timed["capture"]


def test_sampling_and_a_slow_step(jobs):
    (slow,) = jobs.run(
        JAX_MODEL,
        """
        run = stepscope.init("sampled", sampling=stepscope.Sampling(budget=0.5, keep=3))
        seen, i = set(), 0
        while len(seen) < 6:
            with run.step(i):
                state, loss = train_step(state)
                time.sleep(0.01)
            seen |= {f.parent.name for f in Path("runs").glob("*/plugins/profile/*/*.pb")}
            i += 1
        run.finish()
        Path("seen").write_text(" ".join(seen))

        run = stepscope.init("slow", trigger=stepscope.Trigger(min_excess=1, steps=2))
        for i in range(45):
            with run.step(i):
                state, loss = train_step(state)
                time.sleep(1.2 if i in (30, 40) else 0.02)
        say(30)
        """,
    )
    seen = sorted(int(name[7:]) for name in (jobs.folder / "seen").read_text().split())
    kept = sorted(captures(jobs.root / "sampled").values(), key=lambda row: row["first_step"])
    assert column(kept, "state") == ["complete"] * 3
    assert len(list((jobs.root / "sampled" / "plugins" / "profile").iterdir())) == 3
    assert kept[0]["first_step"] == seen[0] and kept[-1]["first_step"] >= seen[-1]
    for row in kept:
        assert steps_in(row["path"]) == [trained(row["first_step"], row["first_step"] + 1)]
    ((name, triggered),) = captures(jobs.root / "slow").items()
    assert (name, steps_in(triggered["path"])) == ("slow_step_30", [trained(slow + 1, slow + 2)])


def test_steps_are_timed_by_their_results_when_dispatch_runs_ahead(jobs):
    ((dispatched, computed, losses), loader) = jobs.run("""
        import jax, jax.numpy as jnp

        @jax.jit
        def train_step(x):
            x = jax.lax.fori_loop(0, 20, lambda _, y: jnp.tanh(y @ y.T), x)
            return x, x.mean()

        state, _ = jax.block_until_ready(train_step(jnp.eye(400)))
        run = stepscope.init("a")
        losses, started = [], time.perf_counter()
        for i in range(10):
            with run.step(i):
                state, loss = train_step(state)
            run.log(loss=loss)
            losses.append(loss)
        dispatched = time.perf_counter() - started
        loss.block_until_ready()
        say([dispatched, time.perf_counter() - started, [float(loss) for loss in losses]])

        run = stepscope.init("b", schedule=stepscope.Schedule(skip=2, steps=4))
        loader = (time.perf_counter() - started) / 10 / 4
        count, add_one = jnp.zeros(()), jax.jit(lambda n: n + 1, donate_argnums=0)
        for i in range(6):
            with jax.profiler.TraceAnnotation("load_batch"):
                time.sleep(loader)
            with run.step(i):
                count = add_one(count)
                state, loss = train_step(state)
            run.log(loss=loss, count=count)
        say(loader)
    """)
    assert dispatched < computed / 2
    assert sum(values(jobs.root / "a", "step_time").values()) == pytest.approx(computed, rel=0.25)
    assert list(values(jobs.root / "a", "loss").values()) == losses

    # In a capture, a loader that runs while the step is computed stays hidden behind it.
    steps = ask("steps", jobs.root / "b").steps
    assert column(steps, "step") == [2, 3, 4, 5]
    assert total(steps, "compute_ms") > total(steps, "duration_ms") / 2
    assert total(steps, "gap_ms") + total(steps, "input_ms") < 2 * loader * 1000
    assert values(jobs.root / "b", "count") == {i: i + 1 for i in range(6)}


def test_on_a_gpu_no_step_runs_while_the_profiler_stops(jobs):
    """XLA unloads CUPTI then, which crashes a thread that launches."""
    job = """
        from stepscope.sdk.profilers import jax_session as sessions
        jax.default_backend = lambda: "gpu"
        stops, collect = [], sessions.JaxSession.collect
        def slow_collect(session):
            before = step
            profile = collect(session)
            time.sleep(0.1)
            stops.append(step - before)
            return profile
        sessions.JaxSession.collect = slow_collect
        sampling = stepscope.Sampling(seconds=0.05, budget=0.9)
        run = stepscope.init("a", schedule=stepscope.Schedule(steps=2), sampling=sampling)
        step = 0
        while len(stops) < 3:
            with run.step(step):
                jax.block_until_ready(train_step(state))
                step += 1
        say(stops[:3])
    """
    assert jobs.run(JAX_MODEL, job) == [[0, 0, 0]]


AS_ON_A_GPU = """
    import threading
    from stepscope.sdk.profilers import jax_session as sessions
    jax.default_backend = lambda: "gpu"
    halt = sessions.JaxSession.stop
    def watched_halt(session, may_wait):
        say(threading.current_thread().name)
        halt(session, may_wait)
    sessions.JaxSession.stop = watched_halt
"""


def test_on_a_gpu_a_job_that_cannot_be_held_is_not_captured_for_a_time(jobs):
    job = jobs.start(
        JAX_MODEL,
        AS_ON_A_GPU,
        """
        run = stepscope.init("a", sampling=stepscope.Sampling(seconds=0.05, budget=0.9))
        while not told("stop"):
            jax.block_until_ready(train_step(state))
            time.sleep(0.01)
        """,
    )
    wait_for(lambda: job.warnings)
    assert "can crash a GPU job" in job.warnings[0]
    assert "mark steps with run.step" in refusal("capture", jobs.root / "a", "--duration", "100ms")
    job.tell("stop")
    assert job.end() == []


@pytest.mark.parametrize("call", ["run.log(loss=1.0, step=i)", "with run.step(i): pass"])
def test_on_a_gpu_a_timed_capture_is_stopped_by_the_jobs_own_thread(jobs, call):
    job = jobs.start(
        JAX_MODEL,
        AS_ON_A_GPU,
        f"""
        run = stepscope.init("a")
        for i in range(10**9):
            {call}
            if i == 2:
                say("stepping")
                while not told("go"):
                    jax.block_until_ready(train_step(state))
                    time.sleep(0.01)
            if i > 2:
                break
        """,
    )
    job.hear()
    folder = jobs.root / "a"
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(ask, "capture", folder, "--duration", "1ms", "--name", "timed")
        wait_for((folder / "captures" / "timed" / "0.json").exists)
        time.sleep(0.5)
        job.tell("go")
        assert asked.result().captures[0]["state"] == "complete"
    assert job.end() == ["MainThread"]


def test_on_a_gpu_a_timed_request_does_not_stop_a_sample_under_the_job(jobs):
    said = jobs.run(
        JAX_MODEL,
        AS_ON_A_GPU,
        """
        run = stepscope.init("a", sampling=stepscope.Sampling(budget=0.9, steps=200))
        folder = Path(run.path)
        (folder / "requests").mkdir()
        while not list(folder.glob("plugins/profile/timed/*")):
            with run.step():
                time.sleep(0.005)
            if list(folder.glob("captures/sample*")):
                (folder / "requests" / "timed.json").write_text('{"seconds": 0.01}')
        """,
    )
    assert len(said) >= 2 and set(said) == {"MainThread"}


def test_on_demand_xprof_opens_no_port(jobs):
    job = jobs.start(
        JAX_MODEL,
        """
        import stepscope.mldiagnostics as mldiag
        jax.profiler.start_server = lambda port: say(f"asked for port {port}")
        mldiag.machinelearning_run("a", on_demand_xprof=True)
        say("running")
        while not told("stop"):
            jax.block_until_ready(train_step(state))
            time.sleep(0.01)
        """,
    )
    assert job.hear() == "running"
    timed = ask("capture", jobs.root / "a", "--duration", "200ms").captures[0]
    job.tell("stop")
    assert (timed["state"], job.end()) == ("complete", [])


def test_no_donated_array_is_lost(jobs):
    job = jobs.start("""
        import jax, jax.numpy as jnp
        advance = jax.jit(lambda state: jax.tree.map(lambda n: n + 1, state), donate_argnums=0)
        state = jax.block_until_ready(advance({"count": jnp.zeros(()), "tokens": jnp.ones(())}))
        run = stepscope.init("a")
        for i in range(40):
            with run.step(i, tokens=state["tokens"]) as step:
                run.log(before=state["count"], listed=[state["count"]])
                state = advance(state)
            run.log(count=state["count"])
            run.log(count=state["count"], kind="again")
            if i % 20 == 0:
                run.log(seldom=state["count"])
    """)
    job.end()
    run = jobs.root / "a"
    assert job.warnings == []
    assert values(run, "before") == values(run, "listed") == {i: i + 1 for i in range(40)}
    assert values(run, "count", "--kind", "train") == {i: i + 2 for i in range(40)}
    assert values(run, "seldom") == {0: 2, 20: 22}
    assert len(series(run, "throughput")) == 40
