"""The callbacks and `stepscope track`, in the real trainers."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from support.jobs import (
    captures,
    free_port,
    jobs_fixture,  # noqa: F401
    phase,
    series,
    settings,
    steps_in,
    trained,
    values,
)
from support.program import PROGRAM, ROOT, ask, column, pick, refusal

TORCH = ROOT / "build" / "torch" / "bin" / "python"
pytestmark = pytest.mark.slow
needs_torch = pytest.mark.skipif(
    not (TORCH.parents[1] / "has-trainers").exists(), reason="`make build/torch` installs PyTorch"
)
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}

ROWS = """
    import os, signal, sys, time, torch

    class Rows(torch.utils.data.Dataset):
        def __init__(self, count):
            self.count = count
        def __len__(self):
            return self.count
        def __getitem__(self, index):
            time.sleep(0.004)
            ids = torch.arange(16) * index % 50
            return {"input_ids": ids, "labels": ids}

    def die_once():
        if not os.path.exists("killed"):
            open("killed", "w").close()
            time.sleep(1.5)
            os.kill(os.getpid(), signal.SIGKILL)
"""
HUGGINGFACE = """
    import json, transformers as hf

    class Dies(hf.TrainerCallback):
        def on_step_begin(self, args, state, control, **given):
            state.global_step == 14 and die_once()

    config = hf.GPT2Config(vocab_size=50, n_positions=16, n_embd=32, n_layer=1, n_head=2)
    settings = hf.TrainingArguments(
        "out", max_steps=20, per_device_train_batch_size=2, gradient_accumulation_steps=3,
        eval_strategy="steps", eval_steps=7, save_steps=10, logging_steps=2, report_to=[],
        use_cpu=True, disable_tqdm=True, hub_token="hf_" + "a1B2" * 9,
    )
    model = hf.GPT2LMHeadModel(config)
    trainer = hf.Trainer(model, settings, None, Rows(150), Rows(16), callbacks=[Dies(), *ours])
    trainer.remove_callback(hf.PrinterCallback)
    trainer.train(resume_from_checkpoint=os.path.exists("out/checkpoint-10"))
    print(json.dumps(trainer.state.log_history))
"""
LIGHTNING = """
    import json, lightning as L
    history = []

    class Model(L.LightningModule):
        def __init__(self, width=128):
            super().__init__()
            self.save_hyperparameters()
            layers = torch.nn.Embedding(50, width), torch.nn.Linear(width, 2000)
            self.layers = torch.nn.Sequential(*layers)
        def loss(self, batch):
            logits = self.layers(batch["input_ids"]).flatten(0, 1)
            return torch.nn.functional.cross_entropy(logits, batch["labels"].flatten())
        def training_step(self, batch):
            self.global_step == 14 and die_once()
            self.log("train_loss", loss := self.loss(batch))
            history.append([self.global_step, loss.item()])
            return loss
        def validation_step(self, batch):
            self.log("val_loss", self.loss(batch), batch_size=8)
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    saver = L.pytorch.callbacks.ModelCheckpoint("out", "{step}", every_n_train_steps=10)
    trainer = L.Trainer(
        max_steps=20, accumulate_grad_batches=3, callbacks=[saver, *ours], logger=False,
        accelerator="cpu", enable_progress_bar=False, enable_model_summary=False,
    )
    loaders = torch.utils.data.DataLoader(Rows(30), 2), torch.utils.data.DataLoader(Rows(16), 8)
    checkpoint = "out/step=10.ckpt" if os.path.exists("killed") else None
    trainer.fit(Model(), *loaders, ckpt_path=checkpoint)
    print(json.dumps(history))
"""
CALLBACK = """
    from stepscope.{} import StepscopeCallback
    ours = [StepscopeCallback("a", schedule=stepscope.Schedule(at=[16], steps=3))]
"""


def killed_and_resumed(jobs, library, script):
    code = ROWS, CALLBACK.format(library), script
    jobs.run(*code, python=TORCH, status=-signal.SIGKILL, **OFFLINE)
    (history,) = jobs.run(*code, python=TORCH, **OFFLINE)
    assert column(ask("runs", "list", jobs.root).runs, "problems") == [0]
    assert column(ask("runs", "show", jobs.root / "a").attempts, "phase") == ["lost", "completed"]
    return jobs.root / "a", history


def check_steps_and_phases(run):
    """A step is three batches of two rows, each of 16 tokens and 4 ms."""
    assert steps_in(run) == [trained(16, 18)]
    assert all(step["input_ms"] >= 3 * 2 * 4 for step in ask("steps", run).steps)
    ops = ask("ops", run).ops
    for scope in "forward", "backward":
        assert any((op["scope"] or "").startswith(scope) for op in ops)
    updates = [op for op in ops if "Optimizer.step" in (op["scope"] or "")]
    assert updates and not {"aten::addmm", "aten::mm"} & set(column(updates, "op"))
    assert values(run, "throughput")[12] * values(run, "step_time")[12] == pytest.approx(
        96, rel=1e-3
    )
    seconds = {row["class"]: row["seconds"] for row in ask("runs", "goodput", run).goodput}
    assert seconds["data-wait"] >= 22 * 0.016
    assert min(seconds[name] for name in ("checkpoint", "evaluation", "lost-steps", "downtime")) > 0
    assert series(run, "eval/step_time")


@needs_torch
def test_hugging_faces_trainer(jobs):
    run, history = killed_and_resumed(jobs, "huggingface", HUGGINGFACE)
    check_steps_and_phases(run)
    for name in "loss", "eval_loss", "learning_rate":
        current = {row["step"]: row["value"] for row in series(run, name) if not row["superseded"]}
        assert current == {entry["step"]: entry[name] for entry in history if name in entry}
    assert sorted(values(run, "step_time")) == list(range(1, 21))
    assert pick(settings(run), "gradient_accumulation_steps", "model.n_embd") == (3, 32)
    assert "a1B2" not in (run / "run.json").read_text()


@needs_torch
def test_lightnings_trainer(jobs):
    run, history = killed_and_resumed(jobs, "lightning", LIGHTNING)
    check_steps_and_phases(run)
    assert values(run, "loss")[17] == pytest.approx(
        sum(loss for step, loss in history if step == 17) / 3
    )
    assert values(run, "train_loss")[17] == pytest.approx(dict(history)[17])
    assert {row["kind"] for row in series(run, "val_loss")} == {"eval"}
    assert sorted(values(run, "val_loss")) == [4, 9, 14, 19]
    assert pick(settings(run), "width", "trainer.accumulate_grad_batches") == (128, 3)


def track(folder, python, *code, options=(), launcher=(), status=0):
    (folder / "train.py").write_text("\n".join(map(textwrap.dedent, code)))
    command = [PROGRAM, "track", "--name", "a", *options, "--", python, *launcher, "train.py"]
    variables = {
        k: v for k, v in os.environ.items() if not k.startswith(("STEPSCOPE_", "PYTHONDONT"))
    }
    variables |= OFFLINE | {"JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == status, done.stderr
    return folder / "runs" / "a", done


@needs_torch
@pytest.mark.parametrize("script", [HUGGINGFACE, LIGHTNING], ids=["huggingface", "lightning"])
def test_track_gives_a_trainer_its_callback(tmp_path, script):
    (tmp_path / "killed").touch()
    script = script.replace('os.path.exists("killed")', "False")
    run, done = track(tmp_path, TORCH, ROWS, "ours = []", script, options=["--capture-at", "16"])
    assert steps_in(run) == [trained(16, 18)] and len(values(run, "step_time")) == 20
    assert json.loads(done.stdout) and len(ask("runs", "list", run.parent).runs) == 1


@needs_torch
def test_track_follows_the_optimizer_of_each_rank_and_names_the_slow_one(tmp_path):
    script = """
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Embedding(50, 8))
        optimizers = [torch.optim.AdamW(model.parameters()), torch.optim.SGD(model.parameters())]
        rates = torch.optim.lr_scheduler.StepLR(optimizers[0], 5)
        for batch in torch.utils.data.DataLoader(Rows(91)):
            time.sleep(0.08 * torch.distributed.get_rank())
            model(batch["input_ids"]).sum().backward()
            for optimizer in optimizers:
                optimizer.step()
            rates.step()
        torch.distributed.destroy_process_group()
    """
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    run, done = track(
        tmp_path, TORCH, ROWS, script, options=["--capture-at", "5"], launcher=launcher
    )
    assert pick(*ask("runs", "list", run.parent).runs, "phase", "processes", "problems") == (
        "completed",
        2,
        0,
    )
    assert steps_in(run) == [trained(5, 7)] * 2 and sorted(values(run, "step_time")) == list(
        range(90)
    )
    (slow,) = ask("runs", "show", run).slow_processes
    assert pick(slow, "process", "extra_ms") == (1, pytest.approx(80, rel=0.4))
    assert "no run" not in done.stderr


def test_track_finds_the_step_of_a_jax_script(tmp_path):
    script = """
        import jax, jax.numpy as jnp
        augment = jax.jit(jax.vmap(lambda x: x * 2))
        update = jax.jit(lambda w, x: ([w[0] + x @ x / 1e6, w[1] + 1], x.sum()))
        weights = [jnp.ones((200, 200)), jnp.zeros(())]
        for step in range(30):
            weights, loss = update(weights, augment(augment(jnp.ones((200, 200)))))
            print(float(loss) and int(weights[1]))
        raise SystemExit(7)
    """
    run, done = track(
        tmp_path,
        sys.executable,
        script,
        options=["--capture-at", "10", "--capture-steps", "4"],
        status=7,
    )
    assert done.stdout.split() == [str(n) for n in range(1, 31)] and phase(run) == "failed"
    assert captures(run)["step_10"]["state"] == "complete" and steps_in(run) == [trained(10, 13)]
    updates = [row for row in ask("programs", run).programs if row["runs"] == 4]
    assert any("lambda" in row["program"] for row in updates)
    assert len(values(run, "step_time")) == pytest.approx(30, abs=2)


def test_track_keeps_the_jobs_own_sitecustomize_and_says_if_it_found_nothing(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.theirs = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    _, done = track(tmp_path, sys.executable, "import sys; print(sys.theirs)")
    assert done.stdout == "True\n" and "there is no run" in done.stderr
    assert "needs a command" in refusal("track", status=2)
