"""The SQL page, and what the server lets a query do."""

import csv
import re
from contextlib import closing
from select import select
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from support.program import ROOT, ask, column
from support.viewer import DEMO, MARKUP, address, cells, open_page, region, serve, settle

pytest_plugins = ["support.viewer"]

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def run_query(tab, query):
    tab.get_by_role("textbox", name="SQL").fill(query)
    tab.keyboard.press("Control+Enter")
    settle(tab)


@pytest.mark.slow
def test_an_endless_query_blocks_no_other_and_is_stopped_at_the_time_limit(demo_server):
    with closing(demo_server.connect()) as endless:
        endless.request("GET", f"/api/sql?{urlencode({'query': ENDLESS})}")
        for number in range(3):
            answer = demo_server.json("sql", query=f"SELECT {number} AS n FROM events LIMIT 1")
            assert answer["tables"]["result"] == [{"n": number}]
        assert demo_server.json("report")["tables"]["summary"]
        answered, _, _ = select([endless.sock], [], [], 0)
        assert not answered
        reply = endless.getresponse()
        assert (reply.status, b"time limit of 10 s" in reply.read()) == (422, True)


def test_a_query_cannot_write_files(tmp_path):
    out = tmp_path / "out"
    refusals = {
        f"ATTACH '{out}' AS other": "only one SELECT",
        f"VACUUM INTO '{out}'": "only one SELECT",
        f"SELECT 1; VACUUM INTO '{out}'": "only one SELECT",
        f"PRAGMA temp_store_directory = '{out}'": "only one SELECT",
        "CREATE TABLE kept AS SELECT 1": "only one SELECT",
        f"SELECT writefile('{out}', 'text')": "no such function",
    }
    with serve(DEMO, cwd=tmp_path) as running:
        for query, words in refusals.items():
            reply = running.get("sql", query=query)
            assert (reply.status, words in reply.json()["error"]) == (422, True), query
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_query_is_run_linked_and_saved(tab, demo_server):
    query = "SELECT op, self_ms, NULL AS none, max(count, 0), 7 FROM ops ORDER BY 2 DESC LIMIT 3"
    rows = ask("sql", DEMO, query).result
    tab.goto(demo_server.link)
    settle(tab)
    open_page(tab, "SQL")
    run_query(tab, query)
    assert address(tab)["query"] == query
    tab.reload()
    result = region(tab, "Result")
    expect(result.locator("th")).to_have_text(list(rows[0]))
    expect(cells(result, "op")).to_have_text(column(rows, "op"))
    shown = map(float, cells(result, "self_ms").all_inner_texts())
    assert list(shown) == pytest.approx(column(rows, "self_ms"), rel=1e-8)
    with tab.expect_download() as download:
        result.get_by_role("button", name="CSV").click()
    saved = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert list(saved[0]) == list(rows[0])
    assert [float(row["self_ms"]) for row in saved] == column(rows, "self_ms")

    text = MARKUP.replace("'", "''")
    run_query(tab, f"SELECT 9007199254740993 AS big, '{text}' AS name")
    expect(result.locator("td[data-column]")).to_have_text(["9007199254740993", MARKUP])
    run_query(tab, "SELECT name, id FROM events WHERE 0")
    expect(result.locator("th")).to_have_text(["name", "id"])
    expect(result).to_contain_text("0 rows")
    tab.go_back()
    expect(tab.get_by_role("textbox", name="SQL")).to_have_value(re.compile("AS big"))


@pytest.mark.slow
def test_tables_examples_and_errors(tab, demo_server, complaints):
    tab.goto(f"{demo_server.link}#/sql")
    editor, tables = tab.get_by_role("textbox", name="SQL"), region(tab, "Tables")
    names = column(ask("sql", DEMO, "SELECT DISTINCT name FROM tables").result, "name")
    expect(tables.locator("summary")).to_have_text(sorted(names, key=lambda name: name != "events"))
    editor.fill("SELECT ")
    tables.get_by_role("searchbox").fill("events.start_ps")
    tables.get_by_role("button").click()
    expect(editor).to_have_value("SELECT start_ps")
    tab.get_by_role("button", name="Run", exact=True).click()
    expect(tab.get_by_role("alert")).to_contain_text("no such column: start_ps")
    assert "422" in complaints.pop()

    manual = (ROOT / "docs" / "sql.md").read_text()
    worked = re.findall(r"([^\n]+):\n\n```sql\n(.*?)\n```", manual, re.DOTALL)
    examples = tab.get_by_label("Examples")
    offered = examples.locator("option:enabled").evaluate_all("o => o.map(e => [e.text, e.value])")
    assert list(map(tuple, offered)) == worked, "copy them to ui/src/sql/examples.ts"
    title, query = worked[-2]
    examples.select_option(label=title)
    expect(editor).to_have_value(query)
    steps = column(ask("sql", DEMO, query).result, "step")
    expect(cells(region(tab, "Result"), "step")).to_have_text(list(map(str, steps)))


@pytest.mark.slow
def test_the_editor_keeps_its_text_and_points_at_a_misspelt_column(tab, demo_server, complaints):
    tab.goto(f"{demo_server.link}#/sql")
    editor = tab.get_by_role("textbox", name="SQL")
    query = "SELECT count(*), 'é'\nFROM events WHERE 'é' AND \"nmae\" = 'x'"
    editor.fill(query)
    open_page(tab, "Ops")
    open_page(tab, "SQL")
    expect(editor).to_have_value(query)
    run_query(tab, query)
    expect(tab.get_by_role("alert")).to_contain_text("no such column: nmae (line 2, column 27)")
    assert editor.evaluate("(it) => it.value.slice(it.selectionStart, it.selectionEnd)") == '"nmae"'
    assert "422" in complaints.pop()


@pytest.mark.slow
def test_a_long_query_runs_and_its_numbers_can_be_filtered(tab, demo_server):
    tab.goto(f"{demo_server.link}#/sql")
    run_query(tab, "VALUES " + ", ".join(f"({number}.5)" for number in range(2000)))
    tab.get_by_label("Filter").fill("1234.5")
    expect(cells(tab, "column1")).to_have_text(["1234.5"])
