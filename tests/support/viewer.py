"""Servers and browser tabs. A test module gets the fixtures through pytest_plugins.

PYTEST_DONT_REWRITE: modules import this one before pytest loads it as a plugin.
"""

from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from serving import chromium, serving
from support.kineto import Trace
from support.program import PROGRAM, ROOT

DEMO = ROOT / "examples" / "demo.xplane.pb.zst"
MARKUP = "</script><img src=x onerror=alert(1)><!--\"&amp;'"

expect.set_options(timeout=20_000)


_stopped_ports = set()


@contextmanager
def serve(*arguments, cwd=None):
    with serving([PROGRAM, "serve", *map(str, arguments), "--port", "0"], cwd) as server:
        _stopped_ports.discard(server.port)
        yield server
        _stopped_ports.add(server.port)


def marked_up_job():
    """A trace in which every name is HTML that would run a script."""
    trace = Trace()
    for step in range(3):
        trace.step(step, 1000 * step, 1000)
        trace.add("user_annotation", f"scope {MARKUP}", 1000 * step + 5, 50)
        trace.add("cpu_op", f"op {MARKUP}", 1000 * step + 10, 30, args={MARKUP: MARKUP})
        trace.launch(1000 * step + 12)
        trace.kernel(f"kernel {MARKUP}", 1000 * step + 100, 800, args={MARKUP: MARKUP})
    return trace


@pytest.fixture(scope="session")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def demo_server():
    with serve(DEMO) as server:
        yield server


@pytest.fixture
def complaints():
    """What went wrong in the browser. A test that expects a complaint removes it."""
    found = []
    yield found
    assert found == [], found


@pytest.fixture
def tab(browser, complaints):
    """Fails its test on a console error, a dialog, or a request to another origin."""
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    page = context.new_page()
    page.set_default_timeout(20_000)
    origins = set()

    def check_request(request):
        origin = urlsplit(request.url)[:2]
        if request.is_navigation_request():
            origins.add(origin)
        if origin not in origins and origin[0] not in ("data", "blob"):
            complaints.append(f"request to {request.url}")

    def check_message(message):
        # A tab that refreshes itself can outlive its server.
        orphaned = urlsplit(message.location["url"]).port in _stopped_ports
        if message.type == "error" and not (orphaned and "net::ERR_" in message.text):
            complaints.append(message.text)

    context.on("request", check_request)
    page.on("console", check_message)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("dialog", lambda dialog: complaints.append(f"dialog {dialog.message}"))
    yield page
    context.close()


def settle(page):
    """Waits until nothing has loaded for three frames, since one answer can lead to a request."""
    page.evaluate(
        """async () => {
            const deadline = Date.now() + 20_000;
            for (let quietFrames = 0; quietFrames < 3; ) {
                await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
                const busy = document.querySelector(".loading, [aria-busy=true]");
                quietFrames = busy ? 0 : quietFrames + 1;
                if (Date.now() > deadline) throw new Error("The page is still loading.");
            }
        }"""
    )


def open_page(page, name):
    page.locator(f'.sidebar nav a[aria-label="{name}"]').click()
    settle(page)
    assert page.inner_text("h1") == name


def open_every_page(page):
    """Yields each one's name once it has shown something other than a failure."""
    settle(page)
    for name in page.get_by_role("navigation", name="Pages").locator("a").all_text_contents():
        open_page(page, name)
        assert page.locator("[role=alert]").count() == 0, page.inner_text("main")
        content = page.locator("main").locator("td, canvas, .node, .state:not(.loading)")
        expect(content.first).to_be_visible()
        yield name


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def stat(page, name):
    return page.get_by_role("group", name=name, exact=True).locator("strong")


def cells(table, column):
    return table.locator(f'td[data-column="{column}"]')


def address(page):
    return dict(parse_qsl(page.url.partition("#")[2].partition("?")[2]))


def chart(page, name):
    return page.get_by_role("figure", name=name, exact=True)


def axes(plot):
    """The plot's canvas, whose accessible name lists the axes' titles and ticks."""
    return plot.get_by_role("img", name=": ")


def point_at(page, plot, fraction):
    """Moves the mouse to a fraction of the way along the plot's x axis."""
    expect(axes(plot)).to_be_attached()
    plot.scroll_into_view_if_needed()
    box = plot.locator(".u-over").bounding_box()
    x = round(box["x"] + min(fraction * box["width"], box["width"] - 1))
    page.mouse.move(x, box["y"] + 50, steps=2)
