"""No file and no request takes the server, or another request, down."""

import os
import random
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import pytest

import synthetic
from support.jobs import wait_for
from support.program import ask
from support.viewer import DEMO, serve
from support.xplane import gpu_job

LONG = "WITH t(a, b) AS (SELECT printf('%.4000000c', 'a'), printf('%.2000000c', 'a') || 'b') "
# Each is one call that would take minutes.
ENDLESS = [
    LONG + f"SELECT {call} FROM t"
    for call in (
        "instr(a, b)",
        "length(replace(a, b, ''))",
        "length(trim(a, printf('%.100000c', 'c') || 'a'))",
    )
]


def children(server):
    tasks = Path(f"/proc/{server.pid}/task").glob("*/children")
    found = []
    for task in tasks:
        try:
            found += task.read_text().split()
        except OSError:
            continue  # The thread has ended.
    return found


def peak_bytes(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


@pytest.mark.slow
def test_a_file_that_is_written_over_while_it_is_read(tmp_path):
    contents = [gpu_job(steps).bytes() for steps in (3000, 2000)]
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(contents[0])
    stop = threading.Event()

    def overwrite():
        chance = random.Random(1)
        while not stop.wait(chance.random() / 10):
            path.write_bytes(chance.choice([*contents, b""]))

    with serve(tmp_path) as server, ThreadPoolExecutor(5) as pool:
        writer = pool.submit(overwrite)
        routes = ["ops", "events", "timeline", "captures", "steps"] * 25
        try:
            statuses = set(pool.map(lambda route: server.get(route).status, routes))
        finally:
            stop.set()
        writer.result()
        assert statuses <= {200, 422}
        path.write_bytes(contents[1])
        assert server.json("ops")["tables"] == ask("ops", path).tables


@pytest.mark.slow
def test_a_request_keeps_the_file_that_it_began_with(tmp_path):
    path = gpu_job(300).write(tmp_path)
    # A sanitized build is so much slower that it would pass the server's time limit for a query.
    scans = 20 if "STEPSCOPE_BUILD" in os.environ else 400
    query = f"""WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {scans})
        SELECT sum(length(name || coalesce(arguments, ''))) AS letters FROM n CROSS JOIN events"""
    expected = ask("sql", path, query).result
    with serve(path) as server, ThreadPoolExecutor(1) as pool:
        # Otherwise the first child only finds out that the query needs the capture.
        server.json("devices")
        reply = pool.submit(server.json, "sql", query=query)
        wait_for(lambda: children(server) or reply.done())
        path.write_bytes(b"")
        assert reply.result()["tables"]["result"] == expected


@pytest.mark.slow
@pytest.mark.skipif("STEPSCOPE_BUILD" in os.environ, reason="a sanitizer's malloc can't be forked")
def test_a_query_that_forks_beside_the_first_analysis_does_not_wait_for_it(tmp_path):
    path = tmp_path / "host.xplane.pb"
    synthetic.one_tpu_line(2000, path)
    for _ in range(5):
        with serve(path) as server, ThreadPoolExecutor(4) as pool:
            server.json("programs")
            first = pool.submit(server.json, "devices")
            query = "SELECT count(*) AS n FROM devices"
            for reply in pool.map(
                lambda i, q=query: server.json("sql", query=q + " " * i), range(3)
            ):
                assert reply["tables"]["result"] == [{"n": 1}]
            assert len(first.result()["tables"]["devices"]) == 1


def test_a_file_with_the_same_size_and_time_is_read_again(tmp_path):
    path = gpu_job().write(tmp_path)
    before = path.stat()
    content = path.read_bytes()
    with serve(tmp_path) as server:
        for name in (b"gemm", b"aaaa", b"bbbb", b"cccc"):
            path.write_bytes(content.replace(b"gemm", name))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            assert name in server.get("kernels").body
            time.sleep(0.05)  # The disk cache takes only files that have settled.
            assert name.decode() in str(ask("kernels", path).kernels)


@pytest.mark.slow
@pytest.mark.skipif("STEPSCOPE_BUILD" in os.environ, reason="sanitizers have their own memory")
def test_parallel_opens_take_turns_within_the_budget(tmp_path):
    first = gpu_job(20_000).write(tmp_path / "0")
    for copy in range(1, 16):
        shutil.copytree(first.parent, tmp_path / str(copy))

    def peak_of(threads, memory):
        with serve(tmp_path, "--memory", memory) as server, ThreadPoolExecutor(threads) as pool:
            answers = list(pool.map(lambda i: server.json("devices", path=i), range(16)))
            assert answers == answers[:1] * 16
            pairs = [(i, 15 - i) for i in range(4)]
            assert all(pool.map(lambda pair: server.json("diff", path=pair), pairs))
            return peak_bytes(server)

    assert peak_of(16, "10M") < 1.6 * peak_of(1, "10M")


@pytest.mark.slow
def test_one_call_of_a_function_ends_with_the_time_limit():
    with serve(DEMO) as server, ThreadPoolExecutor(3) as pool:
        for reply in pool.map(lambda query: server.get("sql", query=query), ENDLESS):
            assert (reply.status, b"time limit of 10 s" in reply.body) == (422, True)
        assert children(server) == []


def test_a_query_ends_with_its_client():
    with serve(DEMO) as server, socket.create_connection(("127.0.0.1", server.port)) as client:
        target = "/api/sql?" + urlencode({"query": ENDLESS[0]})
        client.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        wait_for(lambda: children(server))
        # To the server this is a client that has gone, but it can still read why the query ended.
        client.shutdown(socket.SHUT_WR)
        assert b"its client had gone" in client.makefile("rb").read()
        assert children(server) == []
        assert server.fetch(target, Prefer="respond-async").status == 202


@pytest.mark.slow
def test_each_query_has_its_own_memory():
    def holding(megabytes):
        return f"""WITH RECURSIVE
            n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {megabytes}),
            kept AS MATERIALIZED (SELECT zeroblob(1000000) || i AS b FROM n)
            SELECT count(*) AS n FROM kept"""

    # On a busy machine, the time limit may come before any other ending.
    with serve(DEMO) as server, ThreadPoolExecutor(2) as pool:
        for reply in pool.map(lambda size: server.get("sql", query=holding(size)), (600, 601)):
            assert reply.status == 200 or b"time limit" in reply.body
        greedy = server.get("sql", query=holding(1200)).body
        assert b"more memory" in greedy or b"time limit" in greedy
