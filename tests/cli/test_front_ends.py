"""A command is declared once, so the terminal, HTTP, SQL and Python give the same answers."""

import pytest

import stepscope
from support.jobs import free_port
from support.program import ROOT, ask, refusal
from support.runs import StoredRun
from support.viewer import serve

RUN = ROOT / "tests" / "fixtures" / "run-format-1"


@pytest.fixture
def sweep(tmp_path):
    """Two runs without captures, whose losses are 1/rate times 3, 2 and 1."""
    for name, rate in [("slow", 1), ("fast", 2)]:
        run = StoredRun(tmp_path / name, config={"rate": rate}).process()
        run.metrics(
            [{"step": i, "time": 1e9, "values": {"loss": (3 - i) / rate}} for i in range(3)]
        )
    return tmp_path


def test_each_command_on_one_run_is_on_every_front_end():
    names = [c["name"] for c in ask("describe").commands if c["query"] and c["input"] == "run"]
    assert {"runs show", "runs metrics", "runs latest"} <= set(names)
    with serve(RUN) as server:
        for name in names:
            tables = ask(*name.split(), RUN).tables
            assert server.json(name.replace(" ", "/"), path=RUN)["tables"] == tables
            result = getattr(stepscope.open(RUN).runs, name.split()[1])()
            assert {key: list(table) for key, table in result.tables.items()} == tables
            rows = ask("sql", RUN, f"SELECT * FROM {name.replace(' ', '_')}").result
            assert rows == [row | {"run": RUN.name} for row in next(iter(tables.values()))]


def test_options_are_typed_on_every_front_end(sweep):
    expected = ask("runs", "metrics", sweep / "fast", "--name", "loss,x", "--steps", "1:").metrics
    assert [row["value"] for row in expected] == [1, 0.5]
    assert (
        list(stepscope.open(sweep / "fast").runs.metrics(name=["loss", "x"], steps="1:"))
        == expected
    )
    with serve(sweep) as server:
        for steps in ({"steps": "1:"}, {"first_step": 1}):
            found = server.json("runs/metrics", path="fast", name=["loss", "x"], **steps)
            assert found["tables"]["metrics"] == expected
        reply = server.get("runs/metrics", path="fast", points=2)
    words = "--points takes a whole number from 5, not '2'"
    assert reply.status == 400 and words.encode() in reply.body
    assert words in refusal("runs", "metrics", sweep / "fast", "--points", 2, status=2)
    assert words in refusal("sql", sweep, "SELECT * FROM metrics('points=2')", status=2)
    with pytest.raises(stepscope.UsageError, match=words):
        stepscope.open(sweep / "fast").runs.metrics(points=2)


def test_sql_joins_the_runs_of_a_folder(sweep):
    query = """SELECT run, config.value AS rate, min(metrics.value) AS loss
        FROM runs JOIN config USING (run) JOIN metrics USING (run)
        WHERE key = 'rate' GROUP BY run ORDER BY loss"""
    expected = [{"run": "fast", "rate": "2", "loss": 0.5}, {"run": "slow", "rate": "1", "loss": 1}]
    assert ask("sql", sweep, query).result == expected
    assert ask("sql", sweep, "SELECT DISTINCT run FROM metrics('run=slow')").result == [
        {"run": "slow"}
    ]
    with serve(sweep) as server:
        assert server.json("sql", query=query)["tables"]["result"] == expected
        assert b"holds no profile" in server.get("sql", query="SELECT * FROM events").body


def test_python_lists_and_compares_runs(sweep):
    assert {row["run"] for row in stepscope.open(sweep).runs.list()} == {"slow", "fast"}
    changes = stepscope.open(sweep / "slow", sweep / "fast").runs.diff()
    assert [(row["key"], row["value"]) for row in changes] == [("rate", "1"), ("rate", "2")]


def test_a_servers_sql_follows_no_link_out_of_its_paths(sweep, tmp_path_factory):
    secret = StoredRun(tmp_path_factory.mktemp("outside") / "secret").process()
    file = secret.metrics([{"step": 0, "time": 1e9, "values": {"hidden": 1}}])
    (sweep / "fast" / "metrics" / "0" / "2-000000.jsonl").symlink_to(file)
    (sweep / "linked").symlink_to(secret.path)
    query = "SELECT DISTINCT run, name FROM metrics"
    assert {"run": "fast", "name": "hidden"} in ask("sql", sweep, query).result
    with serve(sweep) as server:
        answer = server.json("sql", query=query)
    assert answer["tables"]["result"] == [{"run": "slow", "name": "loss"}]
    assert {caveat["code"] for caveat in answer["caveats"]} == {"run-outside", "run-unreadable"}


def test_what_writes_or_calls_out_is_no_query(sweep):
    writers = [c["name"] for c in ask("describe").commands if c["writes"]]
    assert {"capture", "upload", "export"} <= set(writers)
    with serve(sweep) as server:
        # GET /api/capture only says whether the capture button is on.
        assert {server.get(name).status for name in writers if name != "capture"} == {404}
        assert b"is not a run" in server.get("runs/latest", path=sweep).body
        assert server.get("ops", ray="127.0.0.1:1").status == 400
    assert not any(hasattr(stepscope.open(sweep), name) for name in writers)


def test_options_may_come_before_the_second_word():
    assert (
        ask("runs", "--table", "captures", "show", RUN).tables
        == ask("runs", "captures", RUN).tables
    )
    assert ask("runs", "--group", "show", "list", RUN).runs == []


def test_a_list_option_may_be_repeated(sweep):
    repeated = ask("runs", "metrics", sweep / "fast", "--name", "loss", "--name", "x,y").metrics
    assert len(repeated) == 3


def test_a_query_on_runs_needs_no_cluster(sweep):
    with_cluster = stepscope.open(sweep, ray=f"127.0.0.1:{free_port()}")
    assert list(with_cluster.sql("SELECT count(*) AS n FROM runs")) == [{"n": 2}]
