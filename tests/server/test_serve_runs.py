"""The routes of runs and of the capture button."""

import json

import pytest

from support.jobs import free_port
from support.program import ask, column, refusal, run
from support.runs import StoredRun
from support.viewer import DEMO, serve
from support.xplane import gpu_job


def logged(steps):
    return [{"time": 1e9 + i, "step": i, "kind": "train", "values": {"loss": i}} for i in steps]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Beside it lies a private run, with links to that from inside."""
    top = tmp_path_factory.mktemp("serve_runs")
    for name, rate in (("a", 0.1), ("b", 0.2)):
        stored = StoredRun(top / "runs" / name, group=name, config={"rate": rate}).process(step=99)
        stored.metrics(logged(range(100)))
        stored.capture("one", 0, gpu_job().bytes(), world_size=1)
    private = StoredRun(top / "private" / "run", created=2e9).process(phase="active")
    (top / "runs" / "linked").symlink_to(private.path)
    leaky = StoredRun(top / "runs" / "leaky").process()
    leaky.metrics([]).with_name("2-000000.jsonl").symlink_to(private.metrics(logged([1])))
    redirected = StoredRun(top / "runs" / "redirected").process(phase="active")
    (redirected.path / "requests").symlink_to(private.path)
    return top / "runs"


@pytest.fixture(scope="module")
def server(root):
    with serve(root) as running:
        yield running


def test_routes_answer_as_the_command_line_does(server, root):
    a, b = root / "a", root / "b"
    narrowed = {"name": "loss", "first_step": 10, "last_step": 60, "points": 8, "process": 0}
    for route, parameters, words in [
        ("runs", {"group": "b"}, ["list", root, "--group", "b"]),
        ("runs/show", {"path": "a"}, ["show", a]),
        ("runs/metrics", {"path": a}, ["metrics", a]),
        ("runs/metrics", {"path": a} | narrowed, ["metrics", a, "--steps=10:60", "--points=8"]),
        ("runs/diff", {"path": [a, b]}, ["diff", a, b]),
        ("runs/diff", {"path": [a, a], "all": 1}, ["diff", a, a, "--all"]),
    ]:
        expected = json.loads(run("runs", *words, "--json").stdout)
        assert all(expected["tables"].values()) or route == "runs/show"
        found = server.json(route, **parameters)
        if route == "runs":
            assert found["caveats"].pop()["code"] == "run-outside"
        assert found == expected
    captures = server.json("runs/captures", path=a, describe=1)
    assert captures["tables"]["captures"] == ask("runs", "show", a).captures
    assert column(captures["specs"][0]["columns"], "name") == list(
        captures["tables"]["captures"][0]
    )


def test_the_runs_of_several_roots_are_listed_once_and_newest_first(root):
    with serve(root / "a", root / "b", root / "b", root.parent / "private", DEMO) as server:
        assert column(server.json("runs")["tables"]["runs"], "run") == ["run", "a", "b"]
    with serve("--demo", cwd=root) as server:
        assert server.json("runs")["tables"]["runs"] == []


def test_nothing_outside_the_roots_is_read_or_written(server, root):
    listed = server.json("runs")
    assert "linked" not in column(listed["tables"]["runs"], "run")
    assert column(listed["caveats"], "code") == ["run-outside"]
    private = root.parent / "private" / "run"
    before = set(private.rglob("*"))
    for path in (private, "../private/run", "linked", "leaky"):
        for route in ("runs/show", "runs/metrics", "runs/captures"):
            assert server.get(route, path=path).status == 403
        assert server.get("runs/diff", path=["a", path]).status == 403
    for path in (private, "linked", "redirected"):
        assert server.fetch(f"/api/capture/run?path={path}&seconds=1", "POST").status == 403
    assert set(private.rglob("*")) == before


@pytest.mark.parametrize(
    ("method", "target", "status", "words"),
    [
        ("GET", "runs/metrics?path=a&nmae=loss", 400, "has no option --nmae"),
        ("GET", "runs/metrics?path=a&points=1", 400, "points takes"),
        ("GET", "runs/show?path=a/plugins", 422, "is not a run"),
        ("GET", "runs/diff?path=a", 400, "two runs"),
        ("GET", "capture/run?path=a", 405, "does not take GET"),
        ("POST", "capture/run?path=a", 422, "is completed, not active"),
        ("POST", "capture/run?path=a&steps=1&seconds=1", 400, "not both"),
        ("POST", "capture/run?path=a&seconds=nan", 400, "seconds takes"),
        ("POST", "capture/hosts", 403, "--capture-hosts"),
    ],
)
def test_a_wrong_request_is_refused_by_name(server, method, target, status, words):
    reply = server.fetch(f"/api/{target}", method)
    assert (reply.status, words in reply.json()["error"]) == (status, True), reply.body


def test_capturing_passes_the_guards_and_calls_only_listed_hosts(server, tmp_path):
    assert server.fetch("/api/capture/run?path=a", "POST", Host="other.example").status == 403
    listed, other = (f"127.0.0.1:{free_port()}" for _ in range(2))
    logs = tmp_path / "logs"
    logs.mkdir()
    with serve(DEMO, logs, "--capture-hosts", listed, "--token", "sesame") as guarded:
        offered = guarded.json("capture", token="sesame")
        assert offered == {"enabled": True, "hosts": [listed], "output": str(logs)}
        assert guarded.fetch("/api/capture/hosts", "POST").status == 401
        target = "/api/capture/hosts?token=sesame"
        assert guarded.fetch(target, "POST", Origin="http://other.example").status == 403
        assert b"is not among" in guarded.fetch(f"{target}&host={other}", "POST").body
        (logs / "plugins").symlink_to(tmp_path)
        assert b"is outside the paths" in guarded.fetch(target, "POST").body


def test_capturing_can_be_switched_off(root):
    with serve(root, "--no-capture") as server:
        assert server.json("capture")["enabled"] is False
        for route in ("capture/run?path=a", "capture/hosts"):
            reply = server.fetch(f"/api/{route}", "POST")
            assert (reply.status, b"--no-capture" in reply.body) == (403, True)
    hosts = ["--capture-hosts", f"127.0.0.1:{free_port()}"]
    assert "excludes" in refusal("serve", root, "--no-capture", *hosts, status=2)
    assert "needs a folder" in refusal("serve", DEMO, *hosts, status=2)


def test_a_query_is_remembered_unless_it_reads_runs(tmp_path):
    stored = StoredRun(tmp_path / "a").process()
    stored.capture("one", 0, gpu_job().bytes(), world_size=1)
    stored.metrics(logged(range(2)))
    with serve(stored.path) as server:

        def value(query):
            return server.json("sql", query=query)["tables"]["result"][0]["n"]

        on_events = "SELECT random() AS n FROM events LIMIT 1"
        on_both = "SELECT count(*) AS n FROM metrics WHERE EXISTS (SELECT * FROM events)"
        assert value(on_events) == value(on_events)
        assert value(on_both) == 2
        stored.metrics(logged([2]), segment="1-000001")
        assert value(on_both) == 3


def test_too_many_metrics_are_refused(tmp_path):
    values = dict.fromkeys(map(str, range(1000)), 1)
    stored = StoredRun(tmp_path / "a").process()
    stored.metrics({"time": 1e9, "step": i, "values": values} for i in range(501))
    with serve(stored.path) as server:
        reply = server.get("runs/metrics")
        assert reply.status == 422 and b"more than 500000 rows; narrow it" in reply.body
        assert len(server.json("runs/metrics", name="7")["tables"]["metrics"]) == 501
