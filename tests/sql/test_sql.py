import random
import re
import sqlite3

import pytest

from support.gpu_jobs import job
from support.kineto import torch_job
from support.program import ROOT, ask, column, plain_analyses, refusal, run


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for rank in range(2):
        torch_job(steps=6, rank=rank).write(folder, f"rank{rank}")
    return folder


def rows(path, query):
    return ask("sql", path, query).result


def test_events_are_those_of_the_analysis(ranks):
    shared = "host, device, track, name, start_ps, duration_ps, activity, arguments"
    expected = [
        {key: row[key] for key in shared.split(", ")} for row in ask("events", ranks).events
    ]
    assert rows(ranks, f"SELECT {shared} FROM events") == expected


def test_filters_give_what_a_plain_table_does(ranks):
    """The truth is SQLite itself, on a copy of the rows."""
    events = rows(
        ranks, "SELECT id, host, device, track, name, start_ps, end_ps, start_ms FROM events"
    )
    plain = sqlite3.connect(":memory:")
    plain.execute(
        "CREATE TABLE events (id INTEGER, host TEXT, device TEXT, track TEXT, name TEXT, "
        "start_ps INTEGER, end_ps INTEGER, start_ms REAL)"
    )
    plain.executemany(
        "INSERT INTO events VALUES (?,?,?,?,?,?,?,?)", [[*e.values()] for e in events]
    )
    draw = random.Random(9)

    def condition():
        event, key = draw.choice(events), draw.choice(list(events[0]))
        value = event[key]
        if value is None:
            return f"{key} {draw.choice(['IS', '='])} NULL"
        if isinstance(value, str):
            forms = ["= '{}'", "LIKE '{:.3}%'", "GLOB '{:.2}*'", "IN ('{}', 'gemm')", "> '{}'"]
            exotic = [f"= '{value.upper()}' COLLATE NOCASE", f"LIKE '{value.upper()}'", "= 7"]
            return f"{key} {draw.choice([form.format(value) for form in forms] + exotic)}"
        value = draw.choice([value, value + 1, value - 0.5, f"'{value}'", 1e300])
        return f"{key} {draw.choice(['=', '<', '<=', '>', '>=', '!='])} {value}"

    def clause():
        return draw.choice([" AND ", " AND ", " OR "]).join(
            condition() for _ in range(draw.randint(1, 3))
        )

    for _ in range(4):
        clauses = [clause() for _ in range(100)]
        query = " UNION ALL ".join(
            f"SELECT count(*) AS n, sum(id) AS ids FROM events WHERE {c}" for c in clauses
        )
        answers = [tuple(row.values()) for row in rows(ranks, query)]
        assert dict(zip(clauses, answers, strict=True)) == dict(
            zip(clauses, plain.execute(query), strict=True)
        )


def test_links_arguments_and_steps(ranks):
    assert rows(
        ranks,
        """SELECT DISTINCT kernel.op, operator.arguments ->> '$."Input Dims"[0][0]' AS size
           FROM events kernel JOIN events launch ON launch.id = kernel.cause_id
           JOIN events operator ON operator.id = launch.parent_id WHERE kernel.name = 'gemm'""",
    ) == [{"op": "aten::mm", "size": 8}]
    query = "SELECT step FROM events WHERE name = 'gemm' AND host = 'rank 1'"
    assert column(rows(ranks, query), "step") == list(range(6))


def test_every_analysis_is_a_table(ranks):
    filled = set()
    for analysis in sorted(set(plain_analyses()) - {"events"}):  # SQL's events have more columns.
        for table, expected in ask(analysis, ranks).tables.items():
            name = (table if table == analysis else f"{analysis}_{table}").replace("-", "_")
            assert rows(ranks, f"SELECT * FROM {name}") == expected, name
            filled |= {name} if expected else set()
    assert {"report_summary", "steps", "kernels_launches", "critical_path_chain"} <= filled
    listed = column(rows(ranks, "SELECT DISTINCT name FROM tables"), "name")
    counts = rows(
        ranks,
        " UNION ALL ".join(f"SELECT '{t}' AS name, count(*) AS n FROM \"{t}\"" for t in listed),
    )
    assert filled <= {row["name"] for row in counts if row["n"]}
    assert rows(ranks, "SELECT * FROM ops('by=category&top=1')") == (
        ask("ops", ranks, "--by=category", "--top=1").ops
    )
    assert rows(ranks, "SELECT code FROM findings") == [
        {"code": finding["code"]} for finding in ask("report", ranks).findings
    ]


def test_columns_take_the_type_of_their_values(ranks):
    answer = ask(
        "sql", ranks, """SELECT 1 AS a, 1 AS a, 1 AS "q""\n", NULL AS depth, 9007199254740993 AS big
        UNION ALL SELECT 2, 2.5, 'x', NULL, 0"""
    )  # fmt: skip
    assert answer.result[0] == {"a": 1, "a_2": 1, 'q"\n': "1", "depth": None, "big": 2**53 + 1}
    assert column(answer.columns, "unit") == ["integer", "number", "text", "text", "integer"]
    assert run("sql", ranks, "SELECT 'x' AS depth, 0.1234567 AS b_ms").stdout.split() == [
        *("depth", "b_ms", "x", "0.1234567")
    ]
    assert rows(ranks, "SELECT median(column1) AS m FROM (VALUES (1), (NULL), (9), (2))") == [
        {"m": 2}
    ]


@pytest.mark.parametrize(
    "query",
    [
        "ATTACH '{out}' AS other",
        "VACUUM INTO '{out}'",
        "CREATE TABLE t (a)",
        "DELETE FROM events",
        "PRAGMA temp_store_directory = '{out}'",
        "SELECT load_extension('{out}')",
        "SELECT writefile('{out}', 'x')",
        "SELECT 1; ATTACH '{out}' AS other",
        "/* nothing */",
    ],
)
def test_a_query_can_only_read(ranks, tmp_path, query):
    refusal("sql", ranks, query.format(out=tmp_path / "out"))
    assert list(tmp_path.iterdir()) == []


def test_faults_are_named(ranks):
    assert "no such column: nope" in refusal("sql", ranks, "SELECT nope FROM events")
    assert "--by takes" in refusal("sql", ranks, "SELECT * FROM ops('by=colour')", status=2)
    assert "QUERY" in refusal("sql", ranks, status=2)


def test_caveats_come_once(tmp_path):
    job(tmp_path)
    (tmp_path / "lost.xplane.pb").touch()
    answer = ask("sql", tmp_path, "SELECT count(*) FROM events, steps, ops")
    assert answer.caveats["host-unreadable"]["count"] == 1


def test_the_manuals_queries_have_answers(ranks):
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "sql.md").read_text(), re.DOTALL)
    assert len(queries) >= 8
    for query in queries:
        assert rows(ranks, query), query
