"""Runs jobs that use the SDK, each in a process of its own."""

import contextlib
import functools
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import textwrap
import time

import pytest

from support.fork_server import ForkedProcess, ForkServer
from support.program import ROOT, ask

# Jobs without a framework run on any Python that the SDK supports.
PYTHON = os.environ.get("SDK_PYTHON", sys.executable)

PRELUDE = """
import json, os, signal, sys, time
from pathlib import Path
import stepscope

def say(value):
    print(json.dumps(value), flush=True)

def told(word):
    return Path(word).exists()

def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
"""

# The SDK then sees time pass only when the job adds to `clock.now`. Each thread has its own clock.
FAKE_CLOCK = """
import threading, stepscope.sdk.api.start

class Clock(threading.local):
    now = float(int(time.perf_counter()))

clock = Clock()
for name, module in list(sys.modules.items()):
    if name.startswith("stepscope.sdk") and hasattr(module, "perf_counter"):
        module.perf_counter = lambda: clock.now
"""

ENDLESS = """
    for i in range(10**9):
        with run.step(i):
            time.sleep(0.01)
        run.log(loss=i)
        say(i)
"""

# A step is one matrix product with a name to find it by.
JAX_MODEL = """
import jax, jax.numpy as jnp

@jax.jit
def train_step(x):
    with jax.named_scope("layer"):
        y = jnp.tanh(x @ x.T) @ x
    return y / jnp.linalg.norm(y), y.sum()

state = jnp.ones((64, 64))
jax.block_until_ready(train_step(state))
"""

_LAUNCHERS = ("STEPSCOPE_", "SLURM_", "JOB_", "OMPI_", "RANK", "WORLD_SIZE", "TPU_", "AXLEARN_")
# Variables that are read as the interpreter starts or as JAX is imported, so before any fork.
_READ_AT_IMPORT = ("PYTHON", "JAX_", "LD_")
# Each test process counts from its own place, below the ports that the kernel hands out by itself.
_PORTS = (20_000 + n % 12_000 for n in itertools.count(os.getpid() * 199))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def _environment():
    # Without cached bytecode, every job and its exit helper would compile the SDK again.
    dropped = (*_LAUNCHERS, "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return inherited | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT / "python")}


@functools.cache
def _fork_server(with_jax):
    return ForkServer(PYTHON, ["stepscope.sdk.api.start", *["jax"] * with_jax], _environment())


class Job:
    def __init__(self, folder, code, arguments, variables, python):
        script = folder / f"job{len(list(folder.glob('job*.py')))}.py"
        text = "\n".join(textwrap.dedent(part) for part in code)
        script.write_text(PRELUDE + text)
        self._folder = folder
        self._errors = script.with_suffix(".err")
        command = [python or PYTHON, script, *map(str, arguments)]
        env = _environment() | {"TMPDIR": str(folder)} | {k: str(v) for k, v in variables.items()}
        with self._errors.open("w") as errors:
            options = {"cwd": folder, "env": env, "stderr": errors}
            if python or any(name.startswith(_READ_AT_IMPORT) for name in variables):
                self.process = subprocess.Popen(
                    command, stdout=subprocess.PIPE, text=True, **options
                )
            else:
                server = _fork_server(bool(re.search(r"^import jax\b", text, re.M)))
                self.process = ForkedProcess(server, command, **options)

    @property
    def errors(self):
        return self._errors.read_text()

    @property
    def warnings(self):
        return [line for line in self.errors.splitlines() if line.startswith("stepscope:")]

    def hear(self):
        """Returns the next value that the job passes to `say`."""
        line = self.process.stdout.readline()
        assert line, self.errors
        return json.loads(line)

    def tell(self, word):
        (self._folder / word).touch()

    def end(self, status=0):
        """Waits for the exit status, and returns the values that `hear` has not returned."""
        assert self.process.wait(180) == status, self.errors
        assert "goes on after" not in self.errors, self.errors
        return [json.loads(line) for line in self.process.stdout]


class Launcher:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "runs"
        self._jobs = []

    def start(self, *code, arguments=(), python=None, **variables):
        """With `python`, the job gets a fresh interpreter instead of a forked one."""
        self._jobs.append(Job(self.folder, code, arguments, variables, python))
        return self._jobs[-1]

    def run(self, *code, status=0, **options):
        return self.start(*code, **options).end(status)

    def stop_all(self):
        for job in self._jobs:
            job.process.kill()
            job.process.wait()
            job.process.stdout.close()


@pytest.fixture(name="jobs")
def jobs_fixture(tmp_path):
    launcher = Launcher(tmp_path)
    yield launcher
    launcher.stop_all()


def series(run, name, *options):
    return ask("runs", "metrics", run, "--name", name, *options).metrics


def values(run, name, *options):
    return {row["step"]: row["value"] for row in series(run, name, *options)}


def phase(run):
    return ask("runs", "list", run).runs[0]["phase"]


def settings(run, section="config"):
    rows = ask("runs", "show", run).config
    return {row["key"]: json.loads(row["value"]) for row in rows if row["section"] == section}


def captures(run):
    return {row["capture"]: row for row in ask("runs", "show", run).captures}


def steps_in(capture):
    """What the profile itself holds: for each host, the kind and number of each step."""
    hosts = {}
    for row in ask("steps", capture).steps:
        hosts.setdefault(row["host"], []).append((row["kind"], row["step"]))
    return list(hosts.values())


def trained(first, last):
    return [("train", step) for step in range(first, last + 1)]
