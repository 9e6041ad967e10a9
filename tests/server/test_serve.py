"""The server's routes, options and guards."""

import gzip
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from serving import serving
from support.kineto import torch_job
from support.program import PROGRAM, ask, column, refusal, run
from support.viewer import DEMO, serve
from support.xplane import gpu_job


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Beside it lie a folder with a longer name and a secret, with links to that from inside."""
    top = tmp_path_factory.mktemp("serve")
    gpu_job().write(top / "logs" / "job" / "plugins" / "profile" / "one")
    torch_job().write(top / "logs" / "torch a=b&c")
    gpu_job().write(top / "logs-private")
    secret = gpu_job().write(top / "secret")
    (top / "logs" / "folder-link").symlink_to(secret.parent)
    (top / "logs" / "file-link").mkdir()
    (top / "logs" / "file-link" / secret.name).symlink_to(secret)
    (top / "logs" / "broken").mkdir()
    (top / "logs" / "broken" / "host.xplane.pb").write_bytes(b"\x0a\xff\xff not a profile")
    return top / "logs"


@pytest.fixture(scope="module")
def server(logs):
    with serve(logs, DEMO) as running:
        yield running


def test_every_analysis_answers_as_the_command_line_does(server, logs):
    analyses = server.json("analyses")["analyses"]
    assert {"report", "ops", "diff"} <= set(column(analyses, "name"))
    for analysis in analyses:
        paths = [DEMO, logs / "job"] if analysis["compares"] else [DEMO]
        query = {"query": "SELECT count(*) FROM events"} if analysis["name"] == "sql" else {}
        done = run(analysis["name"], *paths, *query.values(), "--json")
        reply = server.get(analysis["name"], path=paths, **query)
        assert (done.returncode, reply.status) == (0, 200), analysis["name"]
        assert reply.body.decode() == done.stdout


def test_options_and_relative_paths(server, logs):
    expected = ask("ops", logs / "torch a=b&c", "--by", "category", "--top", "2").document
    assert server.json("ops", path="torch a=b&c", by="category", top=2) == expected
    assert server.json("hlo", path=DEMO, op="dot.42", dot="")["tables"]["lines"][0] == {
        "line": "digraph hlo {"
    }


@pytest.mark.parametrize(
    ("route", "parameters", "status", "words"),
    [
        ("nonsense", {}, 404, "/api/analyses"),
        ("ops", {"path": "job", "by": "colour"}, 400, "colour"),
        ("ops", {"path": "job", "speed": "1"}, 400, "speed"),
        ("ops", {"path": "absent"}, 404, "absent"),
        ("ops", {"path": "broken"}, 422, "host.xplane.pb"),
        ("diff", {"path": "job"}, 400, "two paths"),
        ("timeline/event", {"path": "job", "row": 0, "event": 999}, 400, "999"),
        ("timeline/tile", {"path": "job", "pixels": 10**6, "lanes": "0:0"}, 400, "pixels"),
        ("timeline/tile", {"path": "job", "pixels": 9, "lanes": "0:0-9999"}, 400, "0-9999"),
        ("timeline/tile", {"path": "job", "pixels": 9, "version": 1}, 409, "changed"),
        ("timeline/totals", {"path": "job", "start_ps": 5, "end_ps": 5}, 400, "end_ps"),
    ],
)
def test_errors_say_what_is_wrong(server, route, parameters, status, words):
    reply = server.get(route, **parameters)
    assert reply.status == status
    assert words in reply.json()["error"]


def test_nothing_outside_the_roots_is_served(server, logs):
    outside = [
        logs.parent / "secret",
        logs.parent / "absent",
        logs.parent / "logs-private",
        DEMO.parent,
        f"{logs}/../secret",
        f"{logs}/absent/../folder-link",
        "../secret",
        "folder-link",
        "folder-link/host.xplane.pb",
        "file-link",
        "job\0",
        "gs://bucket/logs",
    ]
    for path in outside:
        for route in ("report", "timeline"):
            assert server.get(route, path=path).status == 403, path
        assert server.get("diff", path=["job", path]).status == 403, path
    assert server.get("captures", path=logs.parent).status == 403
    assert server.fetch("/../secret/host.xplane.pb").status == 404
    listed = {
        capture["name"]: capture for capture in server.json("captures", path=logs)["captures"]
    }
    assert set(listed) == {"job/one", "torch a=b&c", "broken", "file-link"}
    assert (listed["file-link"]["bytes"], listed["job/one"]["hosts"]) == (None, 1)


def test_host_and_origin_are_checked(server):
    own = f"localhost:{server.port}"
    assert server.link.startswith("http://127.0.0.1:")
    assert server.fetch("/api/status", Host=own, Origin=f"http://{own}").status == 200
    for headers in [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Mode": "no-cors"},
    ]:
        assert server.fetch("/api/status", **headers).status == 403, headers
    assert server.fetch("/api/report", "POST").status == 405


def test_a_proxy_is_named_and_may_keep_its_prefix():
    with serve(DEMO, "--allow-host", "hub.example,*.lab.example", "--path-prefix", "a/b/") as at:
        assert at.link.endswith("/a/b/")
        for host, status in [("hub.example:8000", 200), ("x.lab.example", 200), ("example", 403)]:
            assert at.fetch("/a/b/api/report", Host=host).status == status
        assert at.fetch("/api/report", Origin="https://hub.example").status == 200


def test_another_address_requires_a_token():
    with serve(DEMO, "--host", "0.0.0.0") as server:
        token = server.link.partition("?token=")[2]
        assert len(token) >= 32
        for target in ("/", "/api/report", "/api/report?token=", f"/api/report?token={token}0"):
            assert server.fetch(target).status == 401
        assert server.fetch("/api/report", Authorization=f"Bearer {token}").status == 200
        cookie = server.fetch(f"/?token={token}").headers["Set-Cookie"].split(";")[0]
        assert server.fetch("/api/report", Cookie=f"a=b; {cookie}", Host="gpu7").status == 200


def test_requests_are_bounded_in_size(server):
    assert server.fetch("/api/status?x=" + "a" * 10_000).status == 414
    padding = {f"X_{number}": "a" * 4000 for number in range(50)}
    assert server.fetch("/api/status", **padding).status == 400
    connection = server.connect()
    connection.request("POST", "/api/status", body=b"a" * 100_000)
    assert connection.getresponse().status in (400, 413)
    connection.close()
    assert server.get("status").status == 200


def test_silent_clients_and_twenty_users_hold_up_nobody(server):
    silent = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(40)]
    for connection in silent:
        connection.sendall(b"GET /api/sta")
    routes = ["report", "ops", "timeline", "memory"] * 15
    with ThreadPoolExecutor(20) as pool:
        bodies = list(pool.map(lambda route: server.json(route, path="torch a=b&c"), routes))
    assert bodies == bodies[:4] * 15
    for connection in silent:
        connection.close()


def test_a_stuck_capture_times_out_alone(tmp_path):
    """Choosing among a folder's captures opens their files, and opening a pipe blocks."""
    gpu_job().write(tmp_path / "good")
    gpu_job().write(tmp_path / "stuck" / "2026_01_01_00_00_00")
    (tmp_path / "stuck" / "2026_01_02_00_00_00").mkdir()
    os.mkfifo(tmp_path / "stuck" / "2026_01_02_00_00_00" / "host.xplane.pb")
    with serve(tmp_path, "--timeout", "1.5") as server:
        assert server.fetch("/api/report?path=stuck", Prefer="respond-async").status == 202
        assert server.json("report", path="good")["tables"]["summary"][0]["steps"] == 4
        late = server.get("report", path="stuck")
        assert (late.status, late.headers["Retry-After"]) == (503, "1")


def test_captures_are_evicted_least_recently_used_first(tmp_path):
    for name in "abc":
        gpu_job(2000).write(tmp_path / name)

    def loaded_after(server, *names):
        for name in names:
            server.json("programs", path=name)
        return server.json("status")["loaded"]

    with serve(".", cwd=tmp_path) as server:
        (one, _, _) = loaded_after(server, *"abc")
    with serve(".", "--memory", int(2.9 * one["bytes"]), cwd=tmp_path) as server:
        assert column(loaded_after(server, *"abac"), "path") == ["c", "a"]
    with serve(".", "--memory", "1K", cwd=tmp_path) as server:
        assert column(loaded_after(server, *"aba"), "path") == ["a"]


def test_a_changed_file_is_read_again(tmp_path):
    gpu_job(3).write(tmp_path)
    with serve(tmp_path) as server:
        assert len(server.json("steps")["tables"]["steps"]) == 3
        gpu_job(5).write(tmp_path)
        assert len(server.json("steps")["tables"]["steps"]) == 5


def test_large_answers_are_compressed(server):
    packed = server.fetch(f"/api/events?path={DEMO}", Accept_Encoding="br, gzip")
    assert packed.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(packed.body) == server.get("events", path=DEMO).body


def test_the_demo_and_xprofs_flags(logs, server):
    with serving([PROGRAM, "demo", "--serve", "-p", "0"]) as demo:
        assert demo.json("report") == ask("demo").document
        assert demo.get("report", path=DEMO).status == 403
    for flag in ("--logdir", "-l"):
        with serve(flag, logs / "job") as other:
            assert column(other.json("captures")["captures"], "name") == ["one"]
    assert "in use" in refusal("serve", logs, "--port", server.port)
    for absent in ("absent/too", "absent.xplane.pb"):
        assert "no such file" in refusal("serve", logs / absent)
    for option in ("--port", "--memory", "--timeout"):
        assert option in refusal("serve", logs, option, "much", status=2)
