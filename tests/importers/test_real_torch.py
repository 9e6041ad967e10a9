"""`make test-torch` runs these with a real PyTorch."""

import json
import os
import signal
import statistics
import subprocess

import pytest

from support.jobs import (
    captures,
    free_port,
    jobs_fixture,  # noqa: F401
    phase,
    series,
    steps_in,
    values,
    wait_for,
)
from support.program import ROOT, ask, column, pick, total

PYTHON = os.environ.get("TORCH_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs PyTorch: `make test-torch`")


def test_flops_equal_pytorchs_counter(tmp_path):
    script = ROOT / "tests" / "support" / "torch_programs.py"
    truth = json.loads(subprocess.check_output([PYTHON, script, tmp_path]))

    def in_products(name):  # The counter leaves out all else.
        ops = ask("roofline", tmp_path / f"{name}.json").roofline
        return total([op for op in ops if op["precision"]], "flops")

    assert {name: in_products(name) for name in truth} == truth


def test_bytes_equal_those_of_the_real_inputs_and_results(tmp_path):
    script = ROOT / "tests" / "support" / "torch_operators.py"
    truth = json.loads(subprocess.check_output([PYTHON, script, tmp_path / "trace.json"]))
    scopes = ask("ops", tmp_path / "trace.json", "--by", "scope").ops
    assert len(truth) > 40
    # A Python number may be recorded as a tensor of 8 bytes, and a norm also saves its statistics.
    assert {row["scope"]: row["bytes"] for row in scopes} == pytest.approx(truth, rel=0.01)


def test_the_steps_and_layers_of_generate(tmp_path):
    script = ROOT / "tests" / "support" / "torch_generate.py"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.check_call([PYTHON, script, tmp_path], env=os.environ | offline)
    expected = [("prefill", 2, 96, 96), *[("decode", 2, 2, 2 * n) for n in range(49, 55)]]
    expected += [("prefill", 3, 60, 60), *[("decode", 3, 3, 3 * n) for n in range(21, 25)]]
    steps = ask("steps", tmp_path / "shapes.json").steps
    assert [pick(step, "kind", "requests", "tokens", "kv_tokens") for step in steps] == expected
    for name, basis in [("plain", "attention"), ("modules", "scopes")]:
        path = tmp_path / f"{name}.json"
        assert column(ask("steps", path).steps, "kind") == [kind for kind, *_ in expected]
        answer = ask("layers", path)
        assert [pick(stack, "layers", "basis") for stack in answer.stacks] == [(5, basis)] * 2
        assert all(layer["attention_ms"] > 0 and layer["mlp_ms"] > 0 for layer in answer.layers)


def test_the_sdk_with_pytorch(jobs):
    job = jobs.start(
        """
        import torch

        model = torch.nn.Linear(64, 64)
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=2, steps=2))
        total = torch.zeros(())
        for i in range(10**9):
            with run.step(i):
                loss = model(torch.ones(32, 64)).square().mean()
                loss.backward()
                time.sleep(0.01)
            total += 1
            run.log(loss=loss, total=total)
            if i == 6:
                with run.profile("ours"), torch.profiler.profile() as theirs:
                    with run.profile("third"):
                        model(torch.ones(32, 64))
                say([loss.item(), "aten::addmm" in [event.key for event in theirs.key_averages()]])
        """,
        python=PYTHON,
    )
    loss, theirs_works = job.hear()
    folder = jobs.root / "a"
    asked = ask("capture", folder, "--steps", 3).captures[0]
    timed = ask("capture", folder, "--duration", "500ms").captures[0]
    (folder / "requests" / "long.json").write_text('{"steps": 100000}')
    wait_for((folder / "captures" / "long" / "0.json").exists)
    job.process.terminate()
    job.end(-signal.SIGTERM)
    found = captures(folder)
    assert (phase(folder), found["long"]["state"]) == ("preempted", "failed")
    assert theirs_works and "gave way" in found["ours"]["note"]
    assert "in use" in found["third"]["note"]
    assert [step for _, step in steps_in(found["step_2"]["path"])[0]] == [2, 3]
    first = asked["first_step"]
    assert [step for _, step in steps_in(asked["path"])[0]] == [first, first + 1, first + 2]
    products = [op for op in ask("ops", found["step_2"]["path"]).ops if op["op"] == "aten::addmm"]
    assert total(products, "flops") == 2 * (2 * 32 * 64 * 64)
    assert "aten::addmm" in column(ask("ops", timed["path"]).ops, "op")
    assert values(folder, "loss")[6] == loss
    assert all(value == step + 1 for step, value in values(folder, "total").items())


def test_a_capture_leaves_nothing_behind_to_stall_a_later_step(jobs):
    said = jobs.run(
        """
        import gc, torch

        gc.disable()
        model = torch.nn.Linear(64, 64)
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=2, steps=2))
        for i in range(4):
            with run.step(i):
                model(torch.ones(32, 64)).sum().backward()
        # The events have been exported and freed by the time the next step can begin.
        holders = [o for o in gc.get_objects() if type(o) is torch.autograd.profiler.profile]
        say([getattr(holder, "kineto_results", None) is not None for holder in holders])
        say(len([*Path().glob("stepscope-*.json"), *Path("runs").rglob("*.pt.trace.json")]))
        with run.step(4):
            pass
        """,
        python=PYTHON,
    )
    assert not any(said[0]) and said[1] > 0
    times = series(jobs.root / "a", "step_time")
    assert [row["step"] for row in times if row["disturbed"]] == [2, 3, 4]


def test_a_capture_keeps_every_kind_of_step(jobs):
    (usual,) = jobs.run(
        """
        import torch

        model = torch.nn.Linear(64, 64)
        run = stepscope.init("a")
        steps = [("train", 7), ("train", 8), ("eval", 0), ("eval", 1), ("train", 9)]
        with run.profile("both") as profile:
            for kind, number in steps:
                with run.step(number, kind):
                    model(torch.ones(32, 64))
        events = json.loads(next(Path(profile.wait()).iterdir()).read_text())["traceEvents"]
        say(sorted(e["name"] for e in events if e["name"].startswith("ProfilerStep")))
        """,
        python=PYTHON,
    )
    assert usual == ["ProfilerStep#7", "ProfilerStep#8", "ProfilerStep#9"]
    (steps,) = steps_in(jobs.root / "a")
    assert sorted(steps) == [("eval", 0), ("eval", 1), ("train", 7), ("train", 8), ("train", 9)]


def test_a_report_gives_the_step_without_the_profiler_too(jobs):
    (seconds,) = jobs.run(
        """
        import torch

        torch.set_num_threads(1)
        model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(40)))
        tracing = stepscope.Tracing(python_tracer_level=1)
        run = stepscope.init("a", schedule=stepscope.Schedule(skip=60, steps=9, tracing=tracing))
        clock = [time.perf_counter()]
        for i in range(60):
            with run.step(i):
                model(torch.ones(4, 8)).sum().backward()
            clock.append(time.perf_counter())
        for i in range(60, 69):
            with run.step(i):
                model(torch.ones(4, 8)).sum().backward()
        say([end - start for start, end in zip(clock, clock[1:])])
        """,
        python=PYTHON,
    )
    (shown,) = ask("report", jobs.root / "a").summary
    assert shown["step_kind"] == "train"
    truth = 1000 * statistics.median(seconds[10:])
    assert shown["unprofiled_step_ms"] == pytest.approx(truth, rel=0.25)


DDP = """
import os, sys, torch, stepscope
rate = float(sys.argv[1])
run = stepscope.init(config={"lr": rate})
restarts = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
# The launcher's store would still hold the addresses from before a restart.
store = torch.distributed.FileStore(f"store-{rate}-{restarts}", 2)
torch.distributed.init_process_group("gloo", store=store, rank=run.rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
for i in range(2 * restarts, 4):
    with run.step(i):
        model(torch.ones(4, 8)).sum().backward()
    run.log(lr=rate)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
if rate == 3 and restarts == 0 and run.rank == 1:
    raise SystemExit(1)
"""


def test_unnamed_torchrun_jobs_on_one_port_get_a_run_each_and_a_restart_resumes(jobs):
    (jobs.folder / "train.py").write_text(DDP)
    port = free_port()
    for rate in (1, 3):
        jobs.run(
            f"""
            from torch.distributed.run import main
            main(["--nproc-per-node=2", "--max-restarts=1", "--master-addr=127.0.0.1",
                  "--local-addr=127.0.0.1", "--master-port={port}", "train.py", "{rate}"])
            """,
            python=PYTHON,
            GLOO_SOCKET_IFNAME="lo",
        )
    second, first = (row["path"] for row in ask("runs", "list", jobs.root).runs)
    for run, rate, phases in ((first, 1, ["completed"]), (second, 3, ["failed", "completed"])):
        assert column(ask("runs", "show", run).attempts, "phase") == phases
        current = [row for row in series(run, "lr") if not row["superseded"]]
        assert [pick(row, "process", "step", "value") for row in current] == [
            (process, step, rate) for process in (0, 1) for step in range(4)
        ]


def test_ranks_under_torchrun(jobs):
    script = jobs.folder / "train.py"
    script.write_text(
        "import torch, stepscope\n"
        "run = stepscope.init(schedule=stepscope.Schedule(skip=1, steps=2))\n"
        "for i in range(4):\n"
        "    with run.step(i):\n"
        "        torch.ones(8, 8) @ torch.ones(8, 8)\n"
    )
    jobs.run(
        f"""
        from torch.distributed.run import main
        main(["--nproc-per-node=2", "--rdzv-id=sweep-7", "--master-addr=127.0.0.1",
              "--local-addr=127.0.0.1", "--master-port={free_port()}", "train.py"])
        """,
        python=PYTHON,
    )
    assert [len(steps) for steps in steps_in(jobs.root / "sweep-7")] == [2, 2]
