"""`export --to html`, opened in a browser."""

import pytest
from playwright.sync_api import expect

from support.program import ask, column, run
from support.viewer import DEMO, MARKUP, cells, marked_up_job, open_every_page, open_page, region

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow


def export(path, folder):
    done = run("export", path, "--to", "html", "-o", folder / "out.html")
    assert done.returncode == 0, done.stderr
    return folder / "out.html"


def test_the_exported_page_needs_no_server(tab, tmp_path):
    tab.goto(export(DEMO, tmp_path).as_uri())
    expect(region(tab, "Verdict")).to_contain_text("load_batch")
    expect(tab.get_by_label("Time of each step").locator("a")).to_have_count(8)
    pages = set(open_every_page(tab))
    assert {"Ops", "Roofline", "Memory", "Steps"} <= pages
    assert not {"Timeline", "Diff", "Captures"} & pages
    open_page(tab, "Ops")
    tab.get_by_label("By", exact=True).select_option("scope")
    slowest = ask("ops", DEMO, "--by", "scope").ops[0]["scope"]
    expect(cells(region(tab, "Ops"), "scope").first).to_have_text(slowest)
    expect(cells(region(tab, "Ops"), "op")).to_have_count(0)
    tab.get_by_role("button", name="Flame graph").click()
    expect(tab.get_by_role("button", name="layer_1")).to_be_visible()


def test_the_exported_page_lists_levers_and_offers_no_changes(tab, tmp_path):
    link = export(DEMO, tmp_path).as_uri()
    tab.goto(link)
    expect(region(tab, "Verdict")).to_contain_text("Predicted gain")
    expect(tab.get_by_role("link", name="What if it is fixed")).to_have_count(0)
    tab.goto(f"{link}#/what-if?fix=input-bound&steps=4:6")
    levers = cells(region(tab, "Levers"), "value")
    expect(levers).to_have_text(column(ask("what-if", DEMO).levers, "value"))
    expect(levers.get_by_role("link")).to_have_count(0)
    expect(region(tab, "Prediction")).not_to_contain_text("Predicted")
    expect(region(tab, "Changes")).to_have_count(0)


def test_names_stay_text_in_the_exported_page(tab, tmp_path):
    tab.goto(export(marked_up_job().write(tmp_path), tmp_path).as_uri())
    expect(cells(region(tab, "Top ops"), "op")).to_have_text([f"op {MARKUP}"])
    images = {page: tab.locator("img").count() for page in open_every_page(tab)}
    assert "Ops" in images and set(images.values()) == {0}, images
