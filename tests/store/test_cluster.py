import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

import synthetic
from support import buckets
from support.gpu_jobs import job
from support.kineto import torch_job
from support.program import PROGRAM, SAMPLES, ask, needs_samples, plain_analyses, refusal, run
from support.ray_cluster import SETTINGS, is_running, kill_with_children, ray_cluster

# Stands in for Ray, so that every analysis's summary can cross the wire without its start-up time.
DIRECT = f"""
import os, subprocess, sys
from stepscope import companion
from stepscope.jobs import cluster
cluster.connect = lambda *_: b""
cluster._submit = lambda task: task
cluster.take = lambda arguments, _: subprocess.check_output(
    [{str(PROGRAM)!r}, "cluster-task"], input=cluster._pending.pop(arguments[0]),
    env=os.environ | {{"XDG_CACHE_HOME": os.environ.get("WORKER_CACHE", "")}})
companion.main()
"""


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    folder = tmp_path_factory.mktemp("direct")
    (folder / "stepscope-companion").write_text(f"#!{sys.executable}{DIRECT}")
    (folder / "stepscope-companion").chmod(0o755)
    (folder / "stepscope").write_bytes(PROGRAM.read_bytes())
    (folder / "stepscope").chmod(0o755)
    return folder / "stepscope"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A rank that is there twice, and a file that cannot be read."""
    folder = tmp_path_factory.mktemp("mixed")
    for name, rank in enumerate([0, 1, 1]):
        torch_job(steps=4 + name, rank=rank).write(folder, f"file{name}")
    (folder / "lost.xplane.pb").touch()
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "sample",
    [None, pytest.param("jax-cpu/2proc-straggler", marks=needs_samples)],
)
def test_every_summary_survives_the_wire(direct, mixed, sample):
    path = SAMPLES / sample if sample else mixed
    for command in [*([name] for name in plain_analyses()), ["diff", path]]:
        arguments = [*command, path, "--no-cache"]
        remote = subprocess.check_output([direct, *arguments, "--json", "--ray=anywhere"])
        assert json.loads(remote) == ask(*arguments).document, command


def test_another_build_refuses_a_task():
    done = run("cluster-task", input="0123456789abcdef and so on")
    assert done.returncode == 1 and "same wheel" in done.stderr


@pytest.fixture
def on_loopback(monkeypatch):
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)


def test_a_head_that_is_not_there(mixed, on_loopback):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"--ray {address}: no Ray head" in refusal(
            "report", mixed, "--ray", address, "--no-cache"
        )


@pytest.mark.slow
def test_a_real_cluster_that_loses_a_worker(tmp_path, on_loopback):
    synthetic.gpu_with_many_stats(300, tmp_path / "large")
    folder = job(tmp_path / "job")
    for host in range(24):
        os.link(tmp_path / "large", folder / f"host-{host}.xplane.pb")
    local = ask("report", folder, "--no-cache").document
    with ray_cluster(workers=2) as (address, workers, environment):
        command = [PROGRAM, folder, "--json", "--no-cache", "--ray", address]
        reading = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
        while not is_running(workers[1], "cluster-task"):
            assert reading.poll() is None, "that worker never had a task"
            time.sleep(0.005)
        kill_with_children(workers[1])
        assert json.loads(reading.communicate(timeout=240)[0]) == local


def test_workers_read_the_members_of_a_tar(direct, mixed, tmp_path):
    tar = shutil.make_archive(tmp_path / "job", "gztar", mixed)
    printed = subprocess.check_output([direct, "steps", tar, "--json", "--ray", "auto"])
    assert json.loads(printed) == ask("steps", tar).document
    assert json.loads(printed)["tables"] == ask("steps", mixed).tables


def test_sql_has_its_analyses_made_by_the_cluster(direct, mixed):
    query = "SELECT (SELECT count(*) FROM events) AS events, count(*) AS steps FROM steps"
    printed = subprocess.check_output([direct, "sql", mixed, query, "--json", "--ray", "auto"])
    assert json.loads(printed) == ask("sql", mixed, query).document
    assert "no Ray head" in refusal("sql", mixed, query, "--no-cache", "--ray", "127.0.0.1:0")


@pytest.mark.slow
def test_workers_download_their_own_hosts(direct, tmp_path, monkeypatch):
    for rank in range(3):
        torch_job(rank=rank).write(tmp_path / "job", f"rank{rank}.pt.trace")
    (tmp_path / "server").mkdir()
    server = buckets.Server("s3", tmp_path / "server")
    try:
        caches = {"XDG_CACHE_HOME": tmp_path / "here", "WORKER_CACHE": tmp_path / "there"}
        for name, value in (buckets.client_variables(server.port) | caches).items():
            monkeypatch.setenv(name, str(value))
        path = f"s3://{buckets.BUCKET}/logs"
        assert run("upload", tmp_path / "job", path).returncode == 0

        def tables(*command):
            printed = subprocess.check_output([direct, *command, "--json", "--ray", "auto"])
            return json.loads(printed)["tables"]

        assert tables("what-if", path) == ask("what-if", tmp_path / "job").tables
        assert [len(list(each.rglob("*.trace.json"))) for each in caches.values()] == [0, 3]
        query = "SELECT count(DISTINCT host) AS hosts FROM events"
        assert tables("sql", path, query)["result"] == [{"hosts": 3}]
    finally:
        server.stop()
