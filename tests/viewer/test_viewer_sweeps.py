"""Resumed runs, sweeps and comparisons, on runs with planted records."""

import re
import time

import pytest
from playwright.sync_api import expect

from support.jobs import JAX_MODEL, jobs_fixture  # noqa: F401
from support.runs import StoredRun
from support.viewer import address, axes, cells, chart, region, serve, settle
from support.xplane import gpu_job

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow

START = 1.7e9
PREFIX = "llama-8b-fineweb-edu-cosine-schedule-sweep-"


def steps(numbers, start, loss=lambda step: 1 / (1 + step)):
    """Each step takes a second."""
    return [
        {
            "time": start + i + 1,
            "step": step,
            "kind": "train",
            "values": {"step_time": 1.0, "loss": loss(step), "accuracy": 0.5},
        }
        for i, step in enumerate(numbers)
    ]


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """The first attempt is lost at step 59, and the second goes on from step 40 until it fails."""
    run = StoredRun(tmp_path_factory.mktemp("runs") / "job", created=START, attempt=2)
    run.earlier_attempt(1, started=START, heartbeat=START + 60, step=59)
    run.process(
        attempt=2,
        started=START + 100,
        heartbeat=START + 160,
        phase="failed",
        reason="ValueError: it diverged",
    )
    run.metrics(steps(range(60), START))
    run.metrics(steps(range(40, 100), START + 100), segment="2-000000")
    for name, attempt, step, started in (
        ("kept", 1, 10, 10),
        ("abandoned", 1, 50, 50),
        ("again", 2, 50, 110),
    ):
        receipt = {"attempt": attempt, "first_step": step, "last_step": step + 1, "kind": "train"}
        run.capture(name, 0, gpu_job().bytes(), world_size=1, started=START + started, **receipt)
    with serve(run.path.parent) as server:
        yield f"{server.link}#/run?run={run.path}"


def test_a_resumed_run_shows_its_attempts_its_end_and_its_goodput_first(tab, resumed):
    tab.goto(resumed)
    expect(region(tab, "Run")).to_contain_text("attempt 2")
    expect(tab.get_by_label("Why it ended")).to_have_text("ValueError: it diverged")
    expect(tab.get_by_label("Why it ended")).to_be_in_viewport()
    goodput = region(tab, "Goodput")
    expect(goodput).to_be_in_viewport()
    expect(goodput.locator(".bar-row", has_text="Downtime")).to_contain_text("40.0 s25.0%")
    expect(goodput.locator(".bar-row", has_text="Lost steps")).to_contain_text("20.0 s")
    expect(chart(tab, "loss").get_by_label("Attempt 2 of job")).to_be_attached()
    tab.get_by_label("Runs", exact=True).click()
    expect(cells(tab, "run")).to_have_text(["jobattempt 2"])


def test_a_marker_opens_the_capture_of_the_line_which_leads_back_to_its_run(tab, resumed):
    tab.goto(resumed)
    marks = chart(tab, "loss").get_by_role("link")
    expect(marks).to_have_count(2)
    expect(chart(tab, "loss").get_by_label("Capture abandoned")).to_have_count(0)
    chart(tab, "loss").get_by_label("Capture again").click()
    tab.locator("main").get_by_role("link", name="job", exact=True).click()
    tab.get_by_role("button", name="Time", exact=True).click()
    expect(marks).to_have_count(3)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    losses = {
        0.001: lambda step: 4 - step / 100,
        0.01: lambda step: 4 - step / 50,
        0.1: lambda step: 4 * 1.5**step,
        1.0: lambda step: 4 if step < 10 else "NaN",
    }
    for rate, loss in losses.items():
        run = StoredRun(root / f"{PREFIX}lr{rate}", created=START, config={"lr": rate}).process()
        machine = {"time": START, "kind": "system", "values": {"cpu_utilization": 50}}
        run.metrics([machine, *steps(range(100), START, loss)])
    with serve(root) as server:
        chosen = "&".join(f"run{i + 1}={root}/{PREFIX}lr{rate}" for i, rate in enumerate(losses))
        yield server.link, f"{server.link}#/compare?{chosen}"


def test_no_run_of_a_comparison_hides_the_others(tab, sweep):
    tab.goto(sweep[1])
    loss = chart(tab, "loss")
    expect(tab.get_by_role("figure").first).to_have_accessible_name("loss")
    expect(cells(region(tab, "Averages"), "name").first).to_have_text("loss")
    ticks = re.findall(
        r"[\d.e+]+(?=[,.] ?)", axes(loss).get_attribute("aria-label").split("Value:")[1]
    )
    assert min(map(float, ticks)) >= 2 and max(map(float, ticks)) <= 8
    expect(loss.locator(".metric-beyond")).to_have_count(1)
    assert loss.locator(".metric-nonfinite").bounding_box()["height"] < 20
    legend = tab.get_by_role("group", name="Runs shown").get_by_role("button")
    expect(legend).to_have_text(["…lr0.001", "…lr0.01", "…lr0.1", "…lr1.0"])
    legend.last.click()
    expect(loss.locator(".metric-nonfinite")).to_have_count(0)
    legend.last.click()
    expect(loss.locator(".metric-nonfinite")).to_have_count(1)


def test_the_list_ranks_a_sweep(tab, sweep):
    tab.goto(f"{sweep[0]}#/runs")
    for field, text in (("Add columns", "lr, min:loss"), ("Only where", "lr<1")):
        tab.get_by_label(field).fill(text)
        tab.keyboard.press("Enter")
        settle(tab)
    for _ in range(2):
        tab.get_by_role("button", name="Min:loss").click()
    expect(cells(tab, "lr")).to_have_text(["0.01", "0.001", "0.1"])
    expect(cells(tab, "min:loss")).to_have_text(["2.02", "3.01", "4"])
    assert address(tab)["runs.sort"] == "min:loss"


def test_a_folder_may_come_later_and_a_refresh_leaves_a_row_open(tab, tmp_path):
    with serve("runs", cwd=tmp_path) as server:
        tab.goto(f"{server.link}#/runs")
        expect(tab.get_by_text("No run yet")).to_be_visible()
        StoredRun(tmp_path / "runs" / "first").process()
        tab.get_by_label("Show every field").click()
        StoredRun(tmp_path / "runs" / "second", created=time.time()).process()
        expect(cells(tab, "run")).to_have_text(["second", "first"])
        expect(tab.locator(".row-details")).to_contain_text("runs/first")


def test_a_capture_that_is_under_way_outlives_a_reload(tab, jobs):
    job = jobs.start(
        JAX_MODEL,
        """
        run = stepscope.init("live")
        say("started")
        for i in range(10**9):
            if told("stop"):
                break
            with run.step(i):
                train_step(state)[1].block_until_ready()
                time.sleep(0.02)
        """,
    )
    job.hear()
    with serve(jobs.root) as server:
        tab.goto(f"{server.link}#/run?run={jobs.root / 'live'}")
        tab.get_by_label("Unit").select_option("seconds")
        tab.get_by_role("button", name="Capture", exact=True).click()
        expect(tab.get_by_role("button", name="Capturing…")).to_be_visible()
        tab.reload()
        expect(tab.get_by_role("button", name="Capturing…")).to_be_visible()
        expect(tab.get_by_role("link", name="Open the capture")).to_be_visible()
    assert len(list((jobs.root / "live" / "captures").iterdir())) == 1
