"""The arguments of `init`, and what it records about the job."""

import subprocess

import pytest

from support.jobs import jobs_fixture, settings  # noqa: F401


def test_configuration_keeps_types_and_loses_secrets(jobs):
    subprocess.run(["git", "init", "-q", jobs.folder], check=True)
    git = ["git", "-C", jobs.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    issued = "SECRET-" + "x9Q" * 4
    jobs.run(
        """
        import argparse, dataclasses, enum

        @dataclasses.dataclass
        class Model:
            layers: int = 12
            dims: tuple = (1, 2.0)
            dtype: object = enum.Enum("Type", "BF16").BF16

        config = {
            "model": Model(), "flags": argparse.Namespace(fast=True, path=Path("/data")),
            "one": 1.0, "none": None, "huge": 2**70, "limit": float("inf"), 3: "\\ud800",
            "tokenizer_path": "a", "max_tokens": 5, "eos_token": "</s>", "pad_token_id": 0,
            "rng_key": 7, "key_dim": 64, "author": "b",
            "hf_access_token": sys.argv[-1], "wandb": {"apiKey": "SECRET", "project": "p"},
            "DB_PASSWORD": 12345, "credentials": {"user": "SECRET"},
            "stores": [{"secret": "SECRET"}],
            "url": "https://me:SECRET@example.com/x?X-Amz-Signature=SECRET&a=1",
            "extra": "--lr=1 --api-key=SECRET",
        }
        config["itself"] = config
        stepscope.init("a", config=config)
        """,
        arguments=["hf_token=SECRET", "--password", "SECRET", "--steps", "5", issued],
        XLA_FLAGS="--xla_dump_to=/tmp/dump",
        JAX_SECRET="SECRET",
    )
    run = jobs.root / "a"
    stored = "".join(f.read_text() for f in run.rglob("*") if f.is_file())
    assert "SECRET" not in stored.replace("JAX_SECRET", "")
    config = settings(run)
    assert config == {
        **{"model.layers": 12, "model.dims": [1, 2.0], "model.dtype": "BF16"},
        **{"flags.fast": True, "flags.path": "/data", "one": 1.0, "none": None},
        **{"huge": str(2**70), "limit": "Infinity", "3": "?", "itself": "..."},
        **{"tokenizer_path": "a", "max_tokens": 5, "eos_token": "</s>", "pad_token_id": 0},
        **{"rng_key": 7, "key_dim": 64, "author": "b", "wandb.project": "p"},
        **dict.fromkeys(["hf_access_token", "wandb.apiKey", "DB_PASSWORD", "credentials"], "***"),
        "stores": [{"secret": "***"}],
        "url": "https://***@example.com/x?X-Amz-Signature=***&a=1",
        "extra": "--lr=1 --api-key=***",
    }
    assert (type(config["one"]), type(config["model.layers"])) == (float, int)
    source = settings(run, "source")
    assert source["commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:-1]
    assert source["command"][2:] == ["hf_token=***", "--password", "***", "--steps", "5", "***"]
    assert settings(run, "software")["variables.XLA_FLAGS"] == "--xla_dump_to=/tmp/dump"


def test_wrong_arguments_fail_at_init_and_write_nothing(jobs):
    wrong = [
        *(f"init({name!r})" for name in ("../up", "a/b", "/abs", "..", "", ".hidden", 5)),
        *(f"init('a', {argument})" for argument in (
            "config=3", "group=1", "root='ftp://x/y'", "root='gs://'", "root=4", "schedule={}",
            "rank=-1", "rank=2, world_size=2", "tokens_per_step=0", "upload_interval='soon'",
            "sampling=0.01", "colour=1",
        )),
        *("Schedule(steps=0)", "Schedule(skip=1.5)", "Schedule(steps=5, every=3)"),
        *("Schedule(at='5')", "Schedule(processes=[])", "Sampling(budget=1)", "Trigger(factor=1)"),
        *("Tracing(profiler='tf')", "Tracing(host_tracer_level=4)"),
    ]  # fmt: skip
    passed = jobs.run(f"""
        for call in {wrong!r}:
            try:
                eval("stepscope." + call)
                say(call)
            except (TypeError, ValueError):
                pass
    """)
    assert (passed, jobs.root.exists()) == ([], False)


@pytest.mark.parametrize(
    ("argument", "variables"), [("enabled=False", {}), ("", {"STEPSCOPE_DISABLED": 1})]
)
def test_disabled_it_does_nothing(jobs, argument, variables):
    said = jobs.run(
        f"""
        import threading
        run = stepscope.init("a", schedule=stepscope.Schedule(), {argument})
        with run.step(0), run.profile("p"):
            run.log(loss=1.0)
        say([run.profile("f")(lambda: 5)(), threading.active_count(), signal.getsignal(15)])
        run.finish()
        """,
        **variables,
    )
    assert (said, jobs.root.exists()) == ([[5, 1, 0]], False)


def test_a_run_of_a_newer_format_is_not_written_to(jobs):
    (jobs.root / "a").mkdir(parents=True)
    (jobs.root / "a" / "run.json").write_text('{"format": 2}')
    job = jobs.start("stepscope.init('a')")
    job.end(1)
    assert "run format 2" in job.errors
    assert [file.name for file in (jobs.root / "a").iterdir()] == ["run.json"]
