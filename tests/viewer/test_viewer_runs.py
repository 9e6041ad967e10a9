"""Uses the pages of runs in Chromium, on runs that the SDK made."""

import re
import socket

import pytest
from playwright.sync_api import expect

from support import buckets
from support.jobs import JAX_MODEL, Launcher, captures, free_port, jobs_fixture, steps_in  # noqa: F401
from support.program import ask
from support.runs import StoredRun
from support.viewer import (
    MARKUP,
    address,
    axes,
    cells,
    chart,
    open_page,
    point_at,
    region,
    serve,
    stat,
)
from support.xplane import gpu_job

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow

SWEEP = """
    markup = sys.argv[1]
    for name, group, rate in (("slow", "sweep", 0.1), ("alone", markup, 1), ("fast", "sweep", 0.5)):
        config = {"rate": rate, "layers": 4} | ({markup: markup} if name == "fast" else {})
        with stepscope.init(name, group=group, config=config) as run:
            for i in range(3000):
                loss = 1 / (1 + rate * i)
                if name == "fast":
                    loss = {1500: float("nan"), 2001: 7.0}.get(i, loss)
                run.log({"loss": loss, markup: 1}, step=i)
"""

LIVE = """
    run = stepscope.init("live", schedule=stepscope.Schedule(skip=5, steps=2))
    run.serve_xprof(int(sys.argv[1]))
    for i in range(10**9):
        with run.step(i):
            train_step(state)[1].block_until_ready()
            time.sleep(0.03)
        run.log(loss=float(i))
        if i == 20:
            say("training")
        if told("stop"):
            break
"""


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    launcher = Launcher(tmp_path_factory.mktemp("sweep"))
    launcher.run(SWEEP, arguments=[MARKUP])
    with serve(launcher.root) as server:
        yield server, launcher.root


def test_a_root_without_captures_lands_on_its_runs_by_group(tab, sweep):
    tab.goto(sweep[0].link)
    expect(tab.locator("h1")).to_have_text("Runs")
    expect(cells(tab, "run")).to_have_text(["fast", "slow", "alone"])
    expect(cells(tab, "group")).to_have_text(["sweep", "sweep", MARKUP])
    expect(cells(tab, "phase")).to_have_text(["completed"] * 3)
    tab.get_by_role("combobox", name="Group").select_option(label="sweep (2)")
    tab.reload()
    expect(cells(tab, "run")).to_have_text(["fast", "slow"])
    tab.get_by_role("link", name="slow").click()
    expect(region(tab, "Run").get_by_role("heading")).to_have_text("slow")
    expect(chart(tab, "loss")).to_contain_text(f"last {1 / 300.9:.4g}")
    expect(tab.get_by_role("button", name="Capture", exact=True)).to_have_count(0)


def test_a_thinned_chart_keeps_its_spike_and_nan_and_zooms_to_every_point(tab, sweep):
    server, root = sweep
    tab.goto(ask("runs", "urls", root / "fast", "--viewer", server.link).urls[0]["url"])
    loss = chart(tab, "loss")
    expect(loss).to_contain_text("1 value not finite")
    expect(loss.locator(".metric-nonfinite")).to_have_count(1)
    expect(axes(loss)).to_have_accessible_name("Step: 0, 1,000, 2,000. Value: 0, 2, 4, 6.")
    expect(chart(tab, MARKUP)).to_be_visible()
    expect(region(tab, "Metrics")).to_contain_text("Thinned")
    expect(cells(region(tab, "Configuration"), "key").first).to_have_text(MARKUP)
    (median,) = (
        r["median"] for r in ask("runs", "show", root / "fast").averages if r["name"] == "loss"
    )
    averages = region(tab, "Averages").get_by_role("row").filter(has_text="loss")
    expect(cells(averages, "median")).to_have_text(f"{median:.4g}")

    point_at(tab, loss, 0.64)
    tab.mouse.down()
    point_at(tab, loss, 0.69)
    tab.mouse.up()
    expect(region(tab, "Metrics")).not_to_contain_text("Thinned")
    first, last = int(address(tab)["from"]), int(address(tab)["to"])
    point_at(tab, loss, (2001 - first) / (last - first))
    expect(tab.get_by_role("tooltip")).to_contain_text("7 at step 2001")
    tab.get_by_role("button", name="show all").click()
    expect(loss.locator(".metric-nonfinite")).to_have_count(1)
    tab.get_by_role("button", name="Log scale").click()
    expect(axes(loss)).to_have_accessible_name(re.compile("0.0001, 0.001, 0.01, 0.1, 1, 10"))
    region(tab, "Metrics").get_by_role("button", name="Time", exact=True).click()
    expect(axes(loss)).to_have_accessible_name(re.compile("^Time since the run began"))
    tab.get_by_label("Find a metric").fill("LOSS")
    expect(tab.get_by_role("figure")).to_have_count(1)


def test_runs_are_compared(tab, sweep):
    tab.goto(f"{sweep[0].link}#/runs")
    for name in ("slow", "fast"):
        tab.get_by_label(f"Compare {name}").check()
    tab.get_by_role("link", name="Compare 2 runs").click()
    config = region(tab, "Configuration")
    expect(cells(config, "key")).to_have_text([MARKUP, "rate"])
    expect(cells(config, "1: slow")).to_have_text(["not set", "0.1"])
    expect(cells(config, "2: fast").last).to_have_text("0.5")
    point_at(tab, chart(tab, "loss"), 1)
    expect(tab.get_by_role("tooltip").locator(".tooltip-line")).to_have_text(
        [f"slow{1 / 300.9:.6g} at step 2999", f"fast{1 / 1500.5:.6g} at step 2999"]
    )
    tab.get_by_role("button", name="Show equal keys too").click()
    expect(config).to_contain_text("layers")


def test_a_live_job_is_watched_and_captured_both_ways(tab, jobs):
    port = free_port()
    job = jobs.start(JAX_MODEL, LIVE, arguments=[port])
    job.hear()
    run, host = jobs.root / "live", f"127.0.0.1:{port}"
    with serve(jobs.root, "--capture-hosts", host, "--token", "sesame") as server:
        tab.goto(f"{server.link}&run={run}")
        expect(region(tab, "Run")).to_contain_text("active")
        loss = chart(tab, "loss")
        expect(loss.get_by_role("link")).to_have_count(1)
        expect(chart(tab, "step_time").locator(".metric-profiled")).to_have_count(1)
        earlier = loss.locator("figcaption").text_content()

        tab.get_by_label("Length of the capture").fill("4")
        region(tab, "Run").get_by_role("button", name="Capture").click()
        expect(tab.get_by_role("link", name="Open the capture")).to_be_visible()
        (asked,) = (row for row in captures(run).values() if row["source"] == "request")
        assert len(steps_in(asked["path"])[0]) == 4
        expect(loss.locator("figcaption")).not_to_have_text(earlier)
        loss.get_by_role("link", name=asked["capture"]).click()
        expect(stat(tab, "Steps")).to_have_text("4")
        assert address(tab)["path"] == asked["path"]

        open_page(tab, "Captures")
        tab.get_by_label("Length of the capture").fill("0.5")
        tab.get_by_role("button", name="Capture", exact=True).click()
        tab.get_by_role("link", name="Open the capture").click()
        expect(stat(tab, "Devices")).to_have_text(re.compile("1 . CPU"))
        assert address(tab)["path"].startswith(f"{jobs.root}/plugins/profile/")
        assert len(server.json("captures", token="sesame")["captures"]) == 3

        job.tell("stop")
        viewer = f"127.0.0.1:{server.port}"
        page, newest, *_ = ask("runs", "urls", run, "--viewer", viewer).urls
        tab.goto(newest["url"])
        expect(stat(tab, "Steps")).to_have_text("4")
        tab.goto(page["url"])
        expect(region(tab, "Run")).to_contain_text("completed")


def test_problems_processes_and_a_server_that_does_not_capture(tab, tmp_path):
    problem = {"code": "upload-failed", "count": 3, "message": MARKUP, "last": 1e9}
    stored = StoredRun(tmp_path / "job")
    for index in range(2):
        stored.process(index, phase="active", host=f"h{index}", problems=[problem] * index)
        stored.metrics([{"time": 1e9, "step": 0, "values": {"loss": 5 + index}}], index)
    with serve(tmp_path, "--no-capture") as server:
        tab.goto(f"{server.link}?run={stored.path}")
        expect(cells(region(tab, "Problems"), "message")).to_have_text([MARKUP])
        expect(region(tab, "Run")).to_contain_text("Capturing is switched off")
        expect(chart(tab, "loss")).to_contain_text("last 5")
        tab.get_by_role("combobox", name="Process").select_option(label="1 on h1")
        expect(chart(tab, "loss")).to_contain_text("last 6")
        stored.process(1, phase="failed", reason="out of memory")
        expect(region(tab, "Run")).to_contain_text("failed")
        expect(region(tab, "Processes")).to_contain_text("out of memory")


def test_a_resumed_run_shows_its_attempts_and_only_what_is_current(tab, jobs):
    code = """
        first = int(sys.argv[1])
        run = stepscope.init("job", config={"first": first}, resume=True, tokens_per_step=1)
        run.log(loss=9.0)
        for i in range(first, 10 - first):
            with run.step(i):
                pass
            run.log(loss=float("nan") if i == 9 else i)
        assert first, "it diverged"
    """
    jobs.run(code, arguments=[0], status=1)
    jobs.run(code, arguments=[2])
    with serve(jobs.root) as server:
        tab.goto(f"{server.link}?run={jobs.root / 'job'}")
        expect(chart(tab, "loss")).to_contain_text("last 7")
        expect(chart(tab, "loss")).not_to_contain_text("not finite")
        expect(axes(chart(tab, "loss"))).to_have_accessible_name(re.compile("^Step"))
        expect(chart(tab, "throughput").locator("figcaption")).to_contain_text("mean")
        expect(cells(region(tab, "Attempts"), "phase")).to_have_text(["failed", "completed"])
        expect(region(tab, "Attempts")).to_contain_text("it diverged")
        expect(cells(region(tab, "Earlier configuration"), "value").first).to_have_text("0")


def test_a_runs_capture_shows_the_step_without_the_profiler(tab, tmp_path):
    stored = StoredRun(tmp_path / "job").process()
    stored.metrics(
        {"time": i, "step": i, "kind": "train", "disturbed": i > 9, "values": {"step_time": 0.007}}
        for i in range(14)
    )
    receipt = {"world_size": 1, "started": 9.5, "first_step": 10, "kind": "train"}
    capture = stored.capture("a", 0, gpu_job(5).bytes(), **receipt)
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}?path={capture}")
        expect(stat(tab, "Step without the profiler")).to_have_text("7.00 ms")
        expect(tab.get_by_role("group", name="Step without")).to_contain_text("adds 3.00 ms")


def test_a_capture_that_fails_says_why(tab, tmp_path, complaints, request):
    # A socket that is bound and does not listen refuses calls, and no other test can get its port.
    holder = socket.socket()
    request.addfinalizer(holder.close)
    holder.bind(("127.0.0.1", 0))
    dead = f"127.0.0.1:{holder.getsockname()[1]}"
    with serve(tmp_path, "--capture-hosts", dead) as server:
        tab.goto(server.link)
        button = region(tab, "Profiler servers").get_by_role("button", name="Capture")
        button.click()
        expect(tab.get_by_role("alert")).to_contain_text(f"{dead}: does not answer")
        assert "422" in complaints.pop()
        tab.get_by_role("button", name=dead).click()
        expect(button).to_be_disabled()


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_root_in_a_bucket(tab, scheme, jobs, tmp_path, monkeypatch, request):
    storage = buckets.Server(scheme, tmp_path)
    request.addfinalizer(storage.stop)
    for name, value in buckets.client_variables(storage.port).items():
        monkeypatch.setenv(name, value)
    root = f"{scheme}://{buckets.BUCKET}/runs"
    jobs.run("stepscope.init('far').log(loss=2.5, step=1)", STEPSCOPE_ROOT=root)
    with serve(root) as server:
        tab.goto(server.link)
        expect(cells(tab, "run")).to_have_text(["far"])
        ask("upload", gpu_job(5).write(tmp_path / "one").parent, f"{root}/far")
        tab.goto(f"{server.link}?run={root}/far")
        expect(chart(tab, "loss")).to_contain_text("last 2.5")
        region(tab, "Captures").get_by_role("link").click()
        expect(stat(tab, "Steps")).to_have_text("5")
        assert server.get("runs/show", path=f"{root}-private/far").status == 403
