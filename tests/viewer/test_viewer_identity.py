"""Follows an op, a capture or a link from page to page."""

import re

import pytest
import zstandard
from playwright.sync_api import expect

from support import dumps
from support.kineto import Trace, torch_job
from support.program import run
from support.viewer import DEMO, address, cells, open_every_page, open_page, region, serve, settle
from support.xplane import Space, gpu_job

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow


def namesakes():
    """A step has three ops named aten::mm: 100 us without a scope, and 200 and 300 us in layers."""
    trace = Trace()
    for step in range(3):
        at = 1000 * step
        trace.step(step, at, 1000)
        for i, scope in enumerate(("", "Block_0", "Block_1")):
            start = at + 10 + 30 * i
            if scope:
                trace.add("python_function", f"nn.Module: {scope}", start, 25)
            shapes = {
                "Input Dims": [[64, 8 * (i + 1)], [8 * (i + 1), 64]],
                "Input type": ["float"] * 2,
            }
            trace.add("cpu_op", "aten::mm", start + 1, 10 + 5 * i, args=shapes)
            trace.launch(start + 2)
            trace.kernel("gemm", at + (110, 220, 430)[i], 100 * (i + 1))
    return trace


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(namesakes().write(tmp_path_factory.mktemp("job"))) as running:
        yield running


def elsewhere(tab, page):
    region(tab, "Chosen op").get_by_role("link", name=page).click()
    settle(tab)


@pytest.mark.parametrize(("row", "time"), [(0, "900 µs"), (2, "300 µs")], ids=["scope", "none"])
def test_an_op_has_one_time_on_every_page(tab, server, row, time):
    tab.goto(f"{server.link}#/ops")
    expect(cells(tab, "self_ms").nth(row)).to_have_text(time)
    expect(region(tab, "Ops").locator("h2")).to_contain_text("whole capture")
    cells(tab, "op").nth(row).get_by_role("link").click()
    expect(region(tab, "Chosen op")).to_contain_text(f"{time} in 3 executions")
    tab.get_by_role("button", name="Tree").click()
    expect(tab.locator("tr[aria-current]")).to_contain_text(time)
    tab.locator("tr[aria-current]").get_by_role("link").click()
    elsewhere(tab, "Kernels")
    expect(cells(region(tab, "Kernels of aten::mm"), "total_ms")).to_have_text([time])
    elsewhere(tab, "Roofline")
    chosen = tab.locator("tr[aria-current]")
    expect(cells(chosen, "time_ms")).to_have_text([time])
    expect(cells(chosen, "input_shapes")).to_contain_text(f"{24 - 8 * row}]")
    elsewhere(tab, "Timeline")
    expect(tab.get_by_label("Matches")).to_have_text("1 of 3")


def test_a_top_op_of_repeated_layers_stands_for_all_its_copies(tab, server):
    tab.goto(server.link)
    expect(region(tab, "Top ops").locator("h2")).to_contain_text("steady steps")
    cells(region(tab, "Top ops"), "op").first.get_by_role("link").click()
    expect(region(tab, "Chosen op")).to_contain_text("1.50 ms in 6 executions")
    elsewhere(tab, "Timeline")
    expect(tab.get_by_label("Matches")).to_have_text("1 of 6")


@pytest.mark.parametrize(
    ("options", "words"), [("steps=1", "chosen steps"), ("side=host", "host time")]
)
def test_the_ops_bar_follows_the_pages_steps_and_side(tab, server, options, words):
    tab.goto(f"{server.link}#/ops?{options}")
    row = tab.locator("tbody tr", has_text="aten::mm").first
    time, share = (cells(row, name).inner_text() for name in ("self_ms", "share"))
    row.get_by_role("link").click()
    expect(region(tab, "Chosen op")).to_contain_text(re.compile(rf"{time} in .*\({share}.*{words}"))


@pytest.mark.parametrize("page", ["ops", "kernels", "roofline", "ranges"])
def test_an_empty_page_blames_the_choice_of_steps(tab, server, page):
    tab.goto(f"{server.link}#/{page}?steps=99")
    expect(tab.locator("main h3")).to_have_text("No step matches")
    tab.get_by_role("button", name="Show the whole capture").click()
    expect(tab.locator("main td").first).to_be_visible()


def test_a_filter_keeps_its_box_and_matches_numbers(tab, server):
    tab.goto(f"{server.link}#/kernels?kernels.find=nothing")
    region(tab, "Kernels").get_by_label("Filter").fill("")
    expect(cells(region(tab, "Kernels"), "kernel")).to_have_text(["gemm"])
    region(tab, "Launches").get_by_label("Filter").fill("900")
    expect(cells(region(tab, "Launches"), "total_ms")).to_have_text(["900 µs"])


def test_the_sidebar_lists_what_the_capture_has_by_question(tab, tmp_path):
    torch_job().write(tmp_path / "gpu")
    (tmp_path / "dump").mkdir()
    dumps.training().write(tmp_path / "dump")
    pages = tab.get_by_role("navigation", name="Pages")
    with serve(tmp_path / "gpu", tmp_path / "dump") as server:
        listed = {}
        for name in ("gpu", "dump"):
            tab.goto(f"{server.link}#/overview?path={tmp_path / name}")
            settle(tab)
            listed[name] = set(pages.locator("a").all_text_contents())
        expect(pages.locator("h2").first).to_have_text("Why is it slow?")
    assert listed["gpu"] >= {"Timeline", "Kernels", "Collectives", "What if"}
    assert not listed["gpu"] & {"Memory", "Hang", "Inference", "HLO graph", "Megascale", "Counters"}
    assert "Memory" in listed["dump"] and not listed["dump"] & {"Timeline", "Ops", "What if"}


def test_older_windows_can_be_found_by_their_names_and_compared(tab, tmp_path):
    for steps in (3, 5):
        torch_job(steps).write(tmp_path / "log", f"node_1.{1_800_000_000 + steps}000.pt.trace")
    with serve(tmp_path) as server:
        tab.goto(server.link)
        names = tab.locator("tbody tr td:first-child")
        expect(names).to_have_text([f"log/2027-01-15 08:00:0{n}.000 UTC" for n in (5, 3)])
        tab.get_by_label("Filter").fill("08:00:03")
        expect(names).to_have_count(1)
        tab.get_by_label("Filter").fill("")
        tab.get_by_role("link", name="Compare").click()
        expect(tab.locator("main")).to_contain_text("1.00 ms")
        assert address(tab)["before"].endswith("/@1800000003000")


def test_a_link_holds_however_the_folder_is_spelt(tab, tmp_path):
    gpu_job().write(tmp_path / "logs" / "a")
    (tmp_path / "alias").symlink_to(tmp_path / "logs")
    with serve("./alias/", cwd=tmp_path) as server:
        tab.goto(server.link)
        expect(region(tab, "Verdict")).to_be_visible()
        fragment = tab.url.partition("#")[2]
    with serve(".", cwd=tmp_path / "logs") as server:
        tab.goto(f"{server.link}#{fragment}")
        expect(region(tab, "Verdict")).to_be_visible()


def test_a_copied_link_asks_for_the_token_and_then_opens_its_view(tab, complaints, tmp_path):
    with serve(gpu_job().write(tmp_path), "--token", "s3cret") as server:
        tab.goto(server.link.partition("?")[0] + "#/kernels?steps=2")
        tab.get_by_label("Token").fill("wrong")
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_have_text("That was not its token.")
        tab.get_by_label("Token").fill(f" {server.link} ")
        tab.keyboard.press("Enter")
        expect(cells(region(tab, "Kernels"), "count")).to_have_text(["1", "1"])
        assert "s3cret" not in tab.url
    complaints[:] = [each for each in complaints if "401" not in each]


def test_an_exported_page_has_every_view_that_it_offers(tab, tmp_path):
    page = tmp_path / "page.html"
    assert (
        run("export", torch_job().write(tmp_path / "logs"), "--to", "html", "-o", page).returncode
        == 0
    )
    tab.goto(page.as_uri())
    assert "Kernels" in list(open_every_page(tab))
    open_page(tab, "Ops")
    tab.get_by_label("Side").select_option("host")
    for by in tab.get_by_label("By", exact=True).locator("option").all_text_contents():
        tab.get_by_label("By", exact=True).select_option(label=by)
        settle(tab)
        assert tab.locator("[role=alert]").count() == 0
    open_page(tab, "Ops")
    cells(tab, "op").first.get_by_role("link").click()
    for name in region(tab, "Chosen op").get_by_role("link").all_text_contents():
        elsewhere(tab, name)
        assert not re.search("exported file|no such page", tab.inner_text("main"))


def test_memory_opens_on_the_plan_when_the_allocator_cannot_say_what_fills_it(tab, tmp_path):
    space = Space()
    space.thread().add(
        "MemoryAllocation",
        1,
        0,
        allocator_name="GPU_0_bfc",
        bytes_allocated=2**29,
        allocation_bytes=256,
        addr=1,
        bytes_reserved=0,
        tf_op="tiny",
        peak_bytes_in_use=2**29,
        bytes_available=2**30,
    )
    (tmp_path / "host.xplane.pb").write_bytes(
        zstandard.decompress(DEMO.read_bytes()) + space.bytes()
    )
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}#/memory")
        pools = tab.get_by_label("Show", exact=True)
        expect(pools.locator("option").first).to_contain_text("GPU_0_bfc")
        expect(pools.locator("option:checked")).to_contain_text("Program")
        expect(region(tab, "Alive at the peak")).not_to_contain_text("(earlier)")


def test_an_op_leads_to_its_source(tab, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "träin.py").write_text("\n" * 11 + "loss = model(x) < y\n")
    with serve(torch_job().write(tmp_path / "logs"), "--source", tmp_path / "code") as server:
        tab.goto(f"{server.link}#/ops")
        cells(tab, "op").first.get_by_role("link").click()
        elsewhere(tab, "Source")
        expect(region(tab, "Listing")).to_contain_text("| loss = model(x) < y")


@pytest.mark.parametrize("width", [390, 720, 920])
def test_findings_are_readable_on_a_narrow_screen(tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    with serve("--demo") as server:
        tab.goto(server.link)
        expect(tab.locator(".finding")).to_have_count(2)
        for part in tab.locator(".finding :is(h3 > *, p, .button)").all():
            box = part.bounding_box()
            assert box["x"] + box["width"] <= width
        assert tab.locator(".finding p").first.bounding_box()["width"] > 0.6 * width
