"""Each way of capturing, with real JAX. What a capture holds is read from the profile itself."""

import json
import signal
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.jobs import (
    FAKE_CLOCK,
    JAX_MODEL,
    captures,
    free_port,
    jobs_fixture,  # noqa: F401
    phase,
    series,
    steps_in,
    trained,
    wait_for,
)
from support.program import ask, by, column, pick, refusal, run


@pytest.mark.slow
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
    for name, executions in (("step_2", 3), ("decode", 1)):
        assert column(ask("programs", found[name]["path"]).programs, "runs") == [executions]
    assert "layer" in column(ask("ops", found["decode"]["path"]).ops, "scope")
    (file,) = Path(found["decode"]["path"]).iterdir()
    assert file.name.endswith("-0.xplane.pb")
    assert b"decoding" in file.read_bytes() and b"$job0.py" not in file.read_bytes()
    assert run("runs", "latest", folder).stdout == found["step_42"]["path"] + "\n"
    assert ask("runs", "list", folder).runs[0]["captures"] == 5

    times = series(folder, "step_time")
    disturbed = {row["step"] for row in times if row["disturbed"]}
    assert disturbed >= {2, 3, 4, 5, 11, 12, 22, 23, 42} and not disturbed & {0, 1}
    assert column(series(folder, "loss"), "disturbed") == [False] * 43
    quiet = [row["value"] for row in times[1:] if not row["disturbed"]]
    shown = ask("runs", "show", folder)
    assert by(shown.averages, "name")["step_time"]["mean"] == pytest.approx(statistics.mean(quiet))
    config = {row["key"]: json.loads(row["value"]) for row in shown.config}
    assert pick(config, "device_kind", "devices") == ("cpu", 1) and config["jax"][0].isdigit()

    before = {file: file.read_bytes() for file in folder.rglob("*.pb")}
    jobs.run(JAX_MODEL, code, arguments=[0], STEPSCOPE_RESUME=1)
    assert {file: file.read_bytes() for file in before} == before
    assert set(captures(folder)) == {*found, *(f"{name}-r2" for name in found)}


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_samples_are_thinned_to_span_the_run(jobs):
    (seen,) = jobs.run(
        JAX_MODEL,
        """
        from glob import glob  # Unlike Path.glob, it lets a folder vanish while it is listed.
        run = stepscope.init("a", sampling=stepscope.Sampling(budget=0.9, keep=3))
        seen = set()
        while len(seen) < 6:
            with run.step():
                state, loss = train_step(state)
                time.sleep(0.005)
            seen |= {Path(f).parent.name for f in glob("runs/a/plugins/profile/*/*.pb")}
        say(sorted(int(name.removeprefix("sample_")) for name in seen))
        """,
    )
    kept = sorted(captures(jobs.root / "a").values(), key=lambda row: row["first_step"])
    assert column(kept, "state") == ["complete"] * 3
    assert len(list((jobs.root / "a" / "plugins" / "profile").iterdir())) == 3
    assert kept[0]["first_step"] == seen[0] and kept[-1]["first_step"] >= seen[-1]
    for row in kept:
        assert steps_in(row["path"]) == [trained(row["first_step"], row["first_step"] + 1)]


def test_a_slow_step_triggers_a_capture_once_in_a_cooldown(jobs):
    jobs.run(
        JAX_MODEL,
        FAKE_CLOCK,
        """
        run = stepscope.init("a", trigger=stepscope.Trigger(min_excess=2, steps=2, cooldown=50))
        for i in range(90):
            with run.step(i):
                jax.block_until_ready(train_step(state))
                clock.now += {20: 2.5, 30: 4, 40: 4, 85: 4}.get(i, 1)
            if i == 15:
                wait_until(lambda: run._recorder.times.median)
            if i == 35:
                wait_until(lambda: list(Path("runs").glob("a/plugins/profile/*/*.pb")))
        """,
    )
    assert {name: steps_in(row["path"]) for name, row in captures(jobs.root / "a").items()} == {
        "slow_step_30": [trained(31, 32)],
        "slow_step_85": [trained(86, 87)],
    }


def test_nsight_ranges_enclose_the_scheduled_steps(jobs):
    said = jobs.run("""
        import contextlib, types

        @contextlib.contextmanager
        def annotate(name):
            say(f"open {name}")
            yield
            say("close")

        sys.modules["nvtx"] = types.SimpleNamespace(annotate=annotate)
        tracing = stepscope.Tracing(profiler="nsight")
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=2, steps=2), tracing=tracing)
        for i in range(5):
            with run.step(i):
                pass
    """)
    steps = [line for i in (2, 3) for line in (f"open train:#step_num={i}#", "close")]
    assert said == ["open stepscope", *steps, "close"]
    assert captures(jobs.root / "a")["step_2"]["state"] == "external"
