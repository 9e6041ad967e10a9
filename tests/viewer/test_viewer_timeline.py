"""Uses the timeline in Chromium, on a job of three 1 ms steps."""

import re
from time import monotonic

import pytest
from playwright.sync_api import expect

from serving import await_drawn
from support.kineto import BASE_NS, Trace, torch_job
from support.program import ask
from support.viewer import address, cells, region, serve
from support.xplane import Space

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow

US = 10**6


class Timeline:
    """Times are in microseconds."""

    def __init__(self, tab, link, view):
        self.tab = tab
        self.canvas = tab.locator(".tracks canvas")
        tab.clock.install()
        tab.goto(f"{link}#/timeline?view={view[0] * US},{view[1] * US}")
        await_drawn(tab)

    def view(self):
        return [int(time) / US for time in address(self.tab)["view"].split(",")]

    def after(self, act):
        """Does something that changes the address, and returns the view once it is at rest."""
        before = self.tab.url
        act()
        expect(self.tab).not_to_have_url(before)
        self.tab.clock.run_for(500)
        await_drawn(self.tab)
        return self.view()

    def picture(self):
        return self.canvas.evaluate("(canvas) => canvas.toDataURL()")

    def await_picture(self, picture, same=True):
        """Waits until the canvas shows the picture or, if not `same`, anything else."""
        deadline = monotonic() + 20
        while (self.picture() == picture) != same:
            assert monotonic() < deadline

    def label(self, row):
        return self.tab.locator(".band", has=self.tab.get_by_text(row, exact=True))

    def point(self, row, time):
        (start, end), box = self.view(), self.canvas.bounding_box()
        x = box["x"] + box["width"] * (time - start) / (end - start)
        return x, self.label(row).bounding_box()["y"] + 12

    def drag(self, start, end):
        self.tab.mouse.move(*start)
        self.tab.mouse.down()
        self.tab.mouse.move(*end, steps=3)
        self.tab.mouse.up()

    def solid_pixels(self, row, time):
        """How much of the row's first lane is filled at that time."""
        (x, y), box = self.point(row, time), self.canvas.bounding_box()
        read = "(c, [x, y]) => [...c.getContext('2d').getImageData(x, y - 9, 1, 18).data]"
        return self.canvas.evaluate(read, [x - box["x"], y - box["y"]])[3::4].count(255)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serve(torch_job().write(tmp_path_factory.mktemp("job"))) as running:
        yield running


@pytest.fixture
def timeline(tab, server):
    return Timeline(tab, server.link, (1000, 2000))


def test_zooming_keeps_the_time_under_the_pointer(tab, timeline):
    tab.mouse.move(*timeline.point("stream 7", 1250))

    def pinch():
        tab.keyboard.down("Control")
        tab.mouse.wheel(0, -100)
        tab.keyboard.up("Control")

    lengths = [1000]
    for act in (pinch, lambda: tab.keyboard.press("w"), lambda: tab.keyboard.press("s")):
        start, end = timeline.after(act)
        assert (1250 - start) / (end - start) == pytest.approx(0.25, abs=0.01)
        lengths.append(end - start)
    assert lengths[0] > lengths[1] > lengths[2] < lengths[3]


def test_panning_by_drag_swipe_and_keys(tab, timeline):
    grab, drop = timeline.point("stream 7", 1600), timeline.point("stream 7", 1400)
    assert timeline.after(lambda: timeline.drag(grab, drop)) == pytest.approx([1200, 2200], abs=3)
    swiped = timeline.after(lambda: tab.mouse.wheel(-100, 0))
    left = timeline.after(lambda: tab.keyboard.press("a"))
    right = timeline.after(lambda: tab.keyboard.press("d"))
    assert 1200 > swiped[0] > left[0] < right[0]
    assert right[1] - right[0] == pytest.approx(1000)
    tab.get_by_label("Go to step").select_option(index=1)
    expect(tab.get_by_label("Time in view")).to_have_text("1.18 ms")


def test_a_kernel_shows_its_details_and_its_launch(tab, timeline):
    tab.mouse.move(*timeline.point("stream 7", 1200))
    expect(tab.get_by_role("tooltip")).to_contain_text("gemmDuration300 µs")
    tab.mouse.click(*timeline.point("stream 7", 1200))
    details = region(tab, "Details")
    expect(details).to_contain_text("Start1.100000 ms")
    expect(details).to_contain_text("registers per thread32")
    details.get_by_role("button", name="cudaLaunchKernel").click()
    expect(details).to_contain_text("Led togemm")
    tab.keyboard.press("Escape")
    expect(details).to_have_count(0)


def test_arrows_are_drawn(tab, timeline):
    plain = timeline.picture()
    with tab.expect_response(lambda response: "/timeline/flows" in response.url) as response:
        tab.get_by_role("button", name="Arrows").click()
    assert len(response.value.json()["flows"]) == 4
    timeline.await_picture(plain, same=False)
    tab.get_by_role("button", name="Arrows").click()
    timeline.await_picture(plain)


def test_search_goes_to_the_next_and_the_previous(tab, timeline):
    tab.keyboard.press("/")
    tab.keyboard.type("gemm")
    matches = tab.get_by_label("Matches")
    expect(matches).to_have_text("3 found")
    for key, rank in [("Enter", 2), ("Enter", 3), ("Enter", 1), ("Shift+Enter", 3)]:
        tab.keyboard.press(key)
        expect(matches).to_have_text(f"{rank} of 3")
    expect(region(tab, "Details")).to_contain_text("Start2.100000 ms")


def test_a_range_has_totals_of_its_rows(tab, timeline):
    tab.keyboard.down("Shift")
    timeline.drag(timeline.point("stream 7", 1080), timeline.point("stream 7", 1700))
    tab.keyboard.up("Shift")
    expect(cells(region(tab, "By name"), "total_ms")).to_have_text(["300 µs", "100 µs"])
    expect(cells(region(tab, "By row"), "busy_ms")).to_have_text(["400 µs"])


def test_the_critical_path(tab, timeline):
    tab.get_by_role("button", name="Critical path").click()
    expect(region(tab, "The path, in order")).to_contain_text("run_step")
    expect(tab).not_to_have_url(re.compile(f"view={1000 * US},"))
    step = round(timeline.view()[0], -3)
    tab.mouse.move(*timeline.point("Critical path", step + 250))
    expect(tab.get_by_role("tooltip")).to_contain_text("run_stepOn the path")


def test_the_critical_path_crosses_hosts(tab, tmp_path):
    """Rank 1 is the last to reach the first all-reduce of a step, and rank 0 the second."""
    for rank, lengths in enumerate([(100, 400), (400, 100)]):
        trace = Trace(rank=rank)
        for step in range(4):
            trace.step(step, 1000 * step, 1000)
            for half, length in enumerate(lengths):
                at = 1000 * step + 500 * half
                trace.launch(1000 * step + 10 * half)
                trace.kernel(f"gemm{half}", at + 10, length)
                trace.launch(1000 * step + 10 * half + 5)
                trace.kernel("ncclDevKernel_AllReduce_Sum_f32", at + 10 + length, 490 - length)
            trace.add("cuda_runtime", "cudaDeviceSynchronize", 1000 * step + 20, 980)
        trace.write(tmp_path, f"rank{rank}")
    with serve(tmp_path) as server:
        timeline = Timeline(tab, server.link, (0, 4000))
        tab.get_by_role("button", name="Critical path").click()
        expect(region(tab, "The path, in order")).to_contain_text("gemm0")
        expect(tab).not_to_have_url(re.compile("view=0,"))
        step = round(timeline.view()[0], -3)
        for time, name, host in [(200, "gemm0", "rank 1"), (700, "gemm1", "rank 0")]:
            tab.mouse.move(*timeline.point("Critical path", step + time))
            tip = f"{name}On the path400 µsSidedeviceHost{host}"
            expect(tab.get_by_role("tooltip")).to_have_text(tip)


def test_the_link_restores_the_exact_view(tab, timeline):
    timeline.label("stream 20").hover()
    tab.get_by_label("Pin stream 20").click()
    tab.get_by_role("button", name="Host", exact=True).click()
    expect(tab.locator(".band.row", has_text="thread")).to_have_count(0)
    assert timeline.point("GPU:0 · stream 20", 0)[1] < timeline.point("Steps", 0)[1]
    tab.mouse.click(*timeline.point("stream 7", 1200))
    expect(region(tab, "Details")).to_contain_text("gemm")
    timeline.after(lambda: tab.keyboard.press("w"))
    picture = timeline.picture()
    tab.reload()
    expect(region(tab, "Details")).to_contain_text("gemm")
    timeline.await_picture(picture)


def test_idle_time_shows_when_events_are_narrower_than_a_pixel(tab, tmp_path):
    """Full, then a third full, then empty but for one 1 ns kernel."""
    space = Space()
    for i in range(20_000):
        space.kernel("tiny", i * 0.003, 0.003 if i < 10_000 else 0.001)
    space.kernel("last", 90, 1e-6)
    with serve(space.write(tmp_path)) as server:
        timeline = Timeline(tab, server.link, (0, 90_500))
        row = "Stream #1"
        assert timeline.solid_pixels(row, 15_000) == 18
        assert timeline.solid_pixels(row, 45_000) == pytest.approx(6, abs=1)
        assert timeline.solid_pixels(row, 75_000) == 0
        assert max(timeline.solid_pixels(row, 90_000 + by) for by in (-60, 0, 60)) > 0


def test_search_counts_an_op_once_and_a_derived_span_leads_to_its_launch(tab, timeline):
    tab.get_by_label("Search events").fill("aten::mm")
    expect(tab.get_by_label("Matches")).to_have_text("3 found")
    tab.mouse.click(*timeline.point("Ops", 1200))
    details = region(tab, "Details")
    details.get_by_role("button", name="cudaLaunchKernel").click()
    expect(details.locator("h3").first).to_have_text("cudaLaunchKernel")
    tab.go_back()
    expect(details.locator("h3").first).to_have_text("aten::mm")


def test_a_ranges_totals_are_whole_at_1280_pixels(tab, server):
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.goto(f"{server.link}#/timeline?range=0,{3000 * US}")
    for table in ("By name", "By row"):
        scroller = region(tab, table).locator(".table-scroll")
        assert scroller.evaluate("(it) => it.scrollWidth <= it.clientWidth")


def test_the_median_steps_path_is_that_steps_own(tab, tmp_path):
    trace = Trace()
    for step, (start, length) in enumerate(((0, 500), (600, 2000), (2700, 600), (3400, 600))):
        trace.step(step, start, length + 100)
        trace.launch(start + 5)
        trace.kernel("gemm", start + 20, length)
    with serve(trace.write(tmp_path)) as server:
        tab.goto(f"{server.link}#/timeline?critical=median")
        path = region(tab, "Details").locator("tr", has_text="gemm")
        expect(cells(path, "duration_ms")).to_have_text(["600 µs"])


def many_threads(rank, late_ms=0):
    trace = torch_job(rank=rank, base_ns=BASE_NS + late_ms * 10**6)
    for thread in range(30):
        trace.add("cpu_op", f"task {thread} of {rank}", 0, 3000, tid=9000 + thread)
    return trace


def test_the_details_do_not_cover_the_event_and_pins_leave_room(tab, tmp_path):
    with serve(many_threads(0).write(tmp_path)) as server:
        timeline = Timeline(tab, server.link, (1000, 2000))
        x, y = timeline.point("thread 9012", 1500)
        tab.mouse.click(x, y)
        expect(region(tab, "Details")).to_contain_text("task 12")
        top = region(tab, "Details").bounding_box()["y"]
        assert y > top
        expect(timeline.label("thread 9012")).to_be_in_viewport(ratio=1)
        assert timeline.label("thread 9012").bounding_box()["y"] < top - 20
        unpinned = tab.locator('.scrolling-labels .band [aria-pressed="false"]')
        for _ in range(16):
            unpinned.last.dispatch_event("click")
        assert len(address(tab)["pin"].split(",")) > 15
        assert tab.locator(".scrolling-labels").bounding_box()["height"] > 150


def test_a_pin_stays_with_its_host_whose_name_stays_in_sight(tab, tmp_path):
    for rank in (1, 2):
        many_threads(rank).write(tmp_path, f"rank{rank}")
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}#/timeline")
        tab.get_by_label("Pin stream 7").last.dispatch_event("click")
        pinned = tab.get_by_label(re.compile("^Unpin"))
        name = pinned.get_attribute("aria-label")
        assert "rank 2" in name
        many_threads(0).write(tmp_path, "rank0")
        while len(server.json("timeline", path=address(tab)["path"])["hosts"]) < 3:
            pass
        tab.reload()
        expect(tab.get_by_label("Host in view")).to_have_text("rank 0")
        expect(pinned).to_have_attribute("aria-label", name)
        tab.set_viewport_size({"width": 1400, "height": 300})
        tab.locator(".tracks-scroller").evaluate("(it) => it.scrollTo(0, it.scrollHeight)")
        expect(tab.get_by_label("Host in view")).to_have_text("rank 2")


def test_sql_has_the_clock_that_the_timeline_shows(tmp_path):
    for rank in (0, 1):
        trace = Trace(rank=rank, base_ns=BASE_NS + rank * 5 * 10**6)
        trace.add("cpu_op", f"task of {rank}", 100, 50)
        trace.write(tmp_path, f"rank{rank}")
    with serve(tmp_path) as server:
        shown = server.json("timeline/search", text="task of 1")["place"]["start_ps"]
    columns = "name, start_ps, shared_start_ms, shared_end_ps"
    query = f"SELECT {columns} FROM events WHERE shared_start_ps = {shown}"
    assert [tuple(row.values()) for row in ask("sql", tmp_path, query).result] == [
        ("task of 1", 0, 5, 5050 * US)
    ]
