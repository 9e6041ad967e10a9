"""A server stops work that nobody waits for, and only that."""

import gzip
import json
import os
import socket
import time

import psutil
import pytest

from support.jobs import wait_for
from support.kineto import torch_job
from support.viewer import serve

pytestmark = pytest.mark.slow


def slow_capture(folder, hosts):
    """Each host is mostly 100 MB of spaces, which take time to read and no memory to hold."""
    folder.mkdir()
    text = json.dumps(torch_job(steps=3).document()).encode()
    spaces = gzip.compress(b" " * 10_000_000) * 10
    (folder / "0.json.gz").write_bytes(gzip.compress(text[:-2]) + spaces + gzip.compress(text[-2:]))
    for host in range(1, hosts):
        os.link(folder / "0.json.gz", folder / f"{host}.json.gz")


@pytest.fixture
def logs(tmp_path):
    slow_capture(tmp_path / "endless", hosts=5000)
    torch_job(steps=3).write(tmp_path / "small")  # With two captures, none is read unasked.
    return tmp_path


def is_working(server):
    before = sum(psutil.Process(server.pid).cpu_times()[:2])
    time.sleep(0.5)
    return sum(psutil.Process(server.pid).cpu_times()[:2]) > before + 0.02


def send(server, target):
    client = socket.create_connection(("127.0.0.1", server.port))
    client.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return client


def fraction_read(server, route):
    reply = server.fetch(f"/api/{route}?path=endless", Prefer="respond-async")
    assert reply.status == 202
    return json.loads(reply.body)["fraction_read"] or 0


def test_an_abandoned_request_stops(logs):
    with serve(logs) as server:
        with send(server, "/api/ops?path=endless"):
            wait_for(lambda: fraction_read(server, "ops") > 0)
        wait_for(lambda: not is_working(server))
        assert server.json("status")["loaded"] == []
        assert server.json("steps", path="small")["tables"]["steps"]


def test_a_request_that_timed_out_stops_unless_it_is_repeated(logs):
    with serve(logs, "--timeout", "0.2") as server:
        assert server.get("ops", path="endless").status == 503
        wait_for(lambda: fraction_read(server, "ops") > 0)
        wait_for(lambda: not is_working(server))
        assert server.get("status").body.count(b"endless") == 0


def test_reading_goes_on_for_another_request_that_needs_it(logs):
    with serve(logs) as server:
        with send(server, "/api/ops?path=endless"):
            wait_for(lambda: fraction_read(server, "ops") > 0)
            wait_for(lambda: fraction_read(server, "steps") > 0)
        # Well past the time for which the first request would be waited for.
        seen, until = [], time.monotonic() + 7
        while time.monotonic() < until:
            seen.append(fraction_read(server, "steps"))
        assert seen == sorted(seen) and seen[-1] > seen[0] > 0
