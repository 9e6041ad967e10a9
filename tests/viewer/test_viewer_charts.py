"""Checks what the charts draw on their canvases, and what the mouse and keyboard do to them."""

import re

import pytest
from playwright.sync_api import expect

from serving import await_drawn
from support.kineto import PROCESS, START, torch_job
from support.program import ask
from support.runs import StoredRun
from support.viewer import DEMO, address, axes, chart, point_at, serve, settle

pytest_plugins = ["support.viewer"]

COMPUTE_COLORS = {"light": (0x4A, 0x7D, 0xE8), "dark": (0x5B, 0x8C, 0xF2)}


def pixels_under(plot, marker):
    """The RGBA of each pixel of the canvas, in the column through the marker's middle."""
    canvas, box = plot.locator("canvas"), marker.bounding_box()
    x = box["x"] + box["width"] / 2 - canvas.bounding_box()["x"]
    read = "(c, x) => [...c.getContext('2d').getImageData(x, 0, 1, c.height).data]"
    values = canvas.evaluate(read, x)
    return [tuple(values[i : i + 4]) for i in range(0, len(values), 4)]


def run_with(folder, values_at, steps=100):
    stored = StoredRun(folder / "job").process(phase="active")
    stored.metrics({"time": 1e9 + i, "step": i, "values": values_at(i)} for i in range(steps))
    return stored


def test_step_bars_follow_the_times_and_the_theme_and_open_by_keyboard(tab, demo_server):
    steps = ask("steps", DEMO).steps
    tab.goto(demo_server.link)
    plot = tab.get_by_label("Time of each step")
    expect(axes(plot)).to_have_accessible_name(re.compile(r"^Step: 3, 4, .*, 10\. Value: 0, 10 ms"))
    for theme, color in COMPUTE_COLORS.items():
        tab.emulate_media(color_scheme=theme)
        settle(tab)
        heights = [pixels_under(plot, bar).count((*color, 255)) for bar in plot.locator("a").all()]
        assert heights[0] > 50
        scale = sum(heights) / sum(step["compute_ms"] for step in steps)
        assert heights == pytest.approx([scale * step["compute_ms"] for step in steps], abs=1.5)

    plot.get_by_label("Step 3").focus()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    await_drawn(tab)
    start = int(address(tab)["range"].split(",")[0])
    assert start / 1e9 == pytest.approx(steps[1]["start_ms"])


@pytest.mark.slow
def test_a_point_of_the_memory_chart_opens_the_timeline_there(tab, tmp_path):
    trace = torch_job()
    in_use = 0
    for at, change in [(500, 1024), (1500, 2048), (2000, -2048)]:
        in_use += change
        args = {"Device Type": 1, "Device Id": 0, "Addr": abs(change), "Bytes": change}
        event = {"ph": "i", "name": "[memory]", "pid": PROCESS, "tid": PROCESS, "ts": START + at}
        trace.events.append(event | {"args": args | {"Total Allocated": in_use}})
    with serve(trace.write(tmp_path)) as server:
        tab.goto(f"{server.link}#/memory")
        point_at(tab, tab.get_by_label("Memory in use"), 0.7)
        expect(tab.get_by_role("tooltip")).to_have_text("1.50 msIn use3.00 KiB")
        tab.mouse.down()
        tab.mouse.up()
        await_drawn(tab)
        start, end = map(int, address(tab)["view"].split(","))
        assert (start + end) / 2e9 == pytest.approx(1.5)


@pytest.mark.slow
def test_metrics_of_any_size_get_ticks(tab, tmp_path):
    stored = run_with(tmp_path, lambda i: {"tiny": (i + 1) * 1e-42, "huge": 10.0**i, "zero": 0})
    linear = {
        "tiny": "0, 2e-41, 4e-41, 6e-41, 8e-41, 1e-40",
        "huge": "0, 2e+98, 4e+98, 6e+98, 8e+98, 1e+99",
        "zero": "-1, -0.5, 0, 0.5, 1",
    }
    logarithmic = {"tiny": "1e-42, 1e-41, 1e-40", "huge": "1, 1e20, 1e40, 1e60, 1e80"}
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}?run={stored.path}")
        for scale in (linear, logarithmic):
            for name, ticks in scale.items():
                pattern = re.compile(re.escape(f"Value: {ticks}."))
                expect(axes(chart(tab, name))).to_have_accessible_name(pattern)
            tab.get_by_role("button", name="Log scale").click()


@pytest.mark.slow
def test_a_drag_zooms_although_the_run_is_refreshed_meanwhile(tab, tmp_path):
    stored = run_with(tmp_path, lambda i: {"loss": i}, steps=11)
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}?run={stored.path}")
        loss = chart(tab, "loss")
        point_at(tab, loss, 0.2)
        tab.mouse.down()
        stored.metrics([{"time": 1e9 + 20, "step": 20, "values": {"loss": 20}}], segment="1-000001")
        expect(loss).to_contain_text("last 20")
        point_at(tab, loss, 0.6)
        tab.mouse.up()
        expect(tab.get_by_role("button", name="Steps 2 to 6: show all")).to_be_visible()


@pytest.mark.slow
def test_a_chart_is_updated_in_place(tab, tmp_path):
    stored = run_with(tmp_path, lambda i: {"loss": 4 * (i + 1)}, steps=2)
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}?run={stored.path}")
        loss = chart(tab, "loss")
        expect(axes(loss)).to_have_accessible_name("Step: 0, 1. Value: 4, 5, 6, 7, 8.")
        canvas = loss.locator("canvas").element_handle()
        # Ten times the values give uPlot the same range, so only the labels differ.
        larger = [
            {"time": 1e9 + 9 + i, "step": i, "values": {"loss": 40 * (i + 1)}} for i in (0, 1)
        ]
        stored.metrics(larger)
        expect(axes(loss)).to_have_accessible_name("Step: 0, 1. Value: 40, 50, 60, 70, 80.")
        width = canvas.bounding_box()["width"]
        tab.set_viewport_size({"width": 1300, "height": 900})
        tab.get_by_role("button", name="Log scale").click()
        expect(axes(loss)).to_have_accessible_name("Step: 0, 1. Value: 10, 100.")
        settle(tab)
        assert canvas.bounding_box()["width"] == pytest.approx(loss.bounding_box()["width"], abs=1)
        assert canvas.bounding_box()["width"] != width
        point_at(tab, loss, 1)
        expect(tab.get_by_role("tooltip")).to_contain_text("80 at step 1")

        # Only an axis of steps can be zoomed.
        for axis, title, selected in (("Time", "Time since", False), ("Step", "Step:", True)):
            tab.get_by_role("button", name=axis, exact=True).click()
            expect(axes(loss)).to_have_accessible_name(re.compile(f"^{title}"))
            point_at(tab, loss, 0)
            tab.mouse.down()
            point_at(tab, loss, 1)
            assert loss.locator(".u-select").is_visible() == selected
            tab.mouse.up()
        expect(tab.get_by_role("button", name="Steps 0 to 1: show all")).to_be_visible()
        assert canvas.is_visible()


def test_the_page_carries_the_licences_of_its_packages(demo_server):
    page = demo_server.fetch("/").body.decode()
    for holder in ("Jason Miller", "Leon Sorokin", "The Inter Project Authors"):
        assert re.search(f"Copyright .*{holder}", page), holder
