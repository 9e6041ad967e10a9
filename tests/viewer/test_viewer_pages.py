"""Uses each page in Chromium as a person would."""

import csv
import re
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from serving import await_drawn
from support import dumps
from support.hlo import Program
from support.kineto import torch_job
from support.program import SAMPLES, ask, column, needs_samples
from support.servers import LAYERS, Server
from support.viewer import (
    DEMO,
    MARKUP,
    address,
    cells,
    marked_up_job,
    open_every_page,
    open_page,
    region,
    serve,
    settle,
    stat,
)
from support.xplane import Space, gpu_job

pytest_plugins = ["support.viewer"]


def test_the_only_capture_opens_on_its_overview_and_evidence_opens_the_timeline(tab, demo_server):
    report = ask("report", DEMO)
    (summary,), finding = report.summary, report.findings[0]
    tab.goto(demo_server.link)
    expect(stat(tab, "Median step")).to_have_text(f"{summary['step_ms']:.3g} ms")
    expect(stat(tab, "Devices")).to_have_text(re.compile("1 . CPU"))
    expect(region(tab, "Verdict")).to_contain_text(finding["evidence"])
    expect(region(tab, "Verdict")).to_contain_text("Not checked")
    expect(cells(region(tab, "Top ops"), "op")).to_have_text(column(report.top_ops, "op"))
    expect(region(tab, "Caveats")).to_contain_text("ops-overlap")
    tab.get_by_label("Step 5").hover()
    expect(tab.get_by_role("tooltip")).to_contain_text("Step 5 on")

    tab.get_by_role("link", name="Show in timeline").first.click()
    expect(region(tab, "By name")).to_contain_text("load_batch")
    start, end = (int(time) / 1e9 for time in address(tab)["range"].split(","))
    assert (start, end) == pytest.approx((finding["start_ms"], finding["end_ms"]))
    tab.go_back()
    expect(region(tab, "Verdict")).to_be_visible()


@pytest.mark.slow
def test_captures_appear_as_they_arrive_and_can_be_compared(tab, tmp_path):
    with serve(tmp_path) as server:
        tab.goto(server.link)
        expect(tab.get_by_text("No capture yet")).to_be_visible()
        gpu_job().write(tmp_path / "2026_01_01_00_00_00")
        slower = Space()
        for step in range(4):
            slower.step(step, 20 * step, 20)
            slower.kernel("gemm", 20 * step + 2, 12, 20 * step + 1, tf_op="dense/MatMul:MatMul")
        slower.write(tmp_path / "2026_01_02_00_00_00")
        tab.get_by_role("link", name="Compare").click()
        expect(stat(tab, "Median step")).to_have_text("6.00 ms → 12.0 ms")
        expect(cells(region(tab, "Scopes"), "change_ms").first).to_have_text("+6.00 ms")
        tab.get_by_label("Swap before and after").click()
        expect(stat(tab, "Median step")).to_have_text("12.0 ms → 6.00 ms")


@pytest.mark.slow
def test_the_generic_table_sorts_filters_explains_downloads_and_is_restored(tab, demo_server):
    steps = ask("steps", DEMO).steps
    longest_first = [str(row["step"]) for row in sorted(steps, key=lambda row: -row["duration_ms"])]
    tab.goto(demo_server.link)
    open_page(tab, "Steps")
    table = region(tab, "Steps")
    table.get_by_role("button", name="Duration").click()
    expect(tab.get_by_role("tooltip")).to_contain_text("The step's length.")
    expect(cells(table, "step")).to_have_text(longest_first)
    table.get_by_role("button", name="Columns").click()
    table.get_by_role("checkbox", name="phase warmup").uncheck()
    tab.keyboard.press("Escape")
    with tab.expect_download() as download:
        table.get_by_role("button", name="CSV").click()
    saved = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert column(saved, "step") == longest_first
    assert float(saved[0]["duration_ms"]) == max(column(steps, "duration_ms"))

    tab.get_by_label("Steps", exact=True).and_(tab.locator("input")).fill("4:6")
    tab.keyboard.press("Enter")
    expect(cells(table, "step")).to_have_count(3)
    table.get_by_label("Filter").fill("train 5")
    tab.reload()
    expect(cells(table, "step")).to_have_text(["5"])
    expect(cells(table, "phase")).to_have_count(0)


@pytest.mark.slow
def test_an_op_leads_to_itself_on_every_page(tab, demo_server):
    op = ask("ops", DEMO).ops[0]
    tab.goto(demo_server.link)
    open_page(tab, "Ops")
    expect(cells(region(tab, "Ops"), "source").first).to_have_text(op["source"].split("/")[-1])
    tab.get_by_role("link", name=op["op"], exact=True).click()
    elsewhere = tab.get_by_role("navigation", name="This op elsewhere")
    tab.get_by_role("button", name="Tree").click()
    expect(tab.locator("tr[aria-current]")).to_contain_text(op["op"])
    tab.get_by_role("button", name="Flame graph").click()
    expect(tab.locator(".frame[aria-current]")).to_have_text(op["op"])
    elsewhere.get_by_text("Roofline").click()
    expect(tab.locator("a:has(> .dot.chosen)")).to_have_attribute("aria-label", op["op"])
    elsewhere.get_by_text("HLO graph").click()
    expect(tab.locator(".node.centre .name")).to_have_text(op["op"])
    elsewhere.get_by_text("Timeline").click()
    expect(tab.get_by_label("Matches")).to_have_text(f"1 of {op['count']}")
    expect(region(tab, "Details").get_by_role("heading").first).to_have_text(op["op"])
    region(tab, "Details").get_by_role("link", name="Ops").click()
    expect(cells(tab.locator("tr[aria-current]"), "op")).to_have_text(op["op"])


@pytest.mark.slow
def test_the_flame_graph_zooms(tab, demo_server):
    tab.goto(f"{demo_server.link}#/ops?view=flame")
    frame = tab.get_by_role("button", name="layer_1")
    whole = tab.get_by_role("button", name="All", exact=True).bounding_box()["width"]
    stacks = ask("stacks", DEMO).stacks
    inside = sum(row["self_ms"] for row in stacks if ";layer_1;" in row["stack"])
    share = inside / sum(column(stacks, "self_ms"))
    assert frame.bounding_box()["width"] == pytest.approx(whole * share, abs=2)
    frame.click()
    expect(tab.get_by_role("button", name="layer_0")).to_have_count(0)
    assert frame.bounding_box()["width"] == whole


@pytest.mark.slow
def test_the_hlo_graph_searches_and_opens_fusions(tab, demo_server):
    tab.goto(f"{demo_server.link}#/hlo")
    tab.get_by_label("Search instructions").fill("multiply_tanh")
    name = tab.get_by_role("navigation", name="Instructions").locator(".clip").first.inner_text()
    tab.keyboard.press("Enter")
    expect(tab.locator(".node.centre .name")).to_have_text(name)
    inner = tab.locator(".node .name", has_text=re.compile(r"^tanh"))
    expect(inner).to_have_count(0)
    tab.get_by_label(f"Expand {name}", exact=True).click()
    expect(tab.locator(".fusion")).to_have_text([f"Inside {name}"])
    tab.reload()
    expect(inner).to_have_count(1)


@pytest.mark.slow
def test_memory_and_roofline(tab, demo_server):
    memory = ask("memory", DEMO)
    tab.goto(f"{demo_server.link}#/memory")
    peak = f"{memory.programs[0]['peak_bytes'] / 2**20:#.3g} MiB"
    expect(stat(tab, "Peak")).to_have_text(peak)
    expect(tab.get_by_label("Memory in use")).to_contain_text(f"Peak {peak}")
    largest = cells(region(tab, "Alive at the peak"), "instruction").first
    expect(largest).to_have_text(memory.buffers[0]["instruction"])
    open_page(tab, "Roofline")
    expect(region(tab, "Roofline")).to_contain_text("peaks are unknown")
    tab.get_by_label("Peak FLOPs").fill("2T")
    tab.keyboard.press("Enter")
    expect(tab.get_by_label("Roofline plot")).to_contain_text("2.00 TFLOP/s")
    expect(region(tab, "Roofline")).not_to_contain_text("peaks are unknown")
    open_page(tab, "Input")
    expect(stat(tab, "Most waited for")).to_have_text("load_batch")


@pytest.mark.slow
def test_kernels_and_the_heat_map(tab, tmp_path):
    for rank in (0, 1):
        torch_job(rank=rank).write(tmp_path, f"trace{rank}")
    with serve(tmp_path) as server:
        tab.goto(f"{server.link}#/kernels")
        expect(stat(tab, "Kernel time")).to_have_text("3.60 ms")
        region(tab, "Launches").get_by_role("link", name="aten::mm").click()
        launches = region(tab, "Kernels of aten::mm")
        expect(cells(launches, "kernel")).to_have_text(["gemm"])
        open_page(tab, "Collectives")
        expect(tab.locator(".heat")).to_have_text(["100 µs"] * 6)
        tab.get_by_label("Colour").select_option("Compute")
        expect(tab.locator(".heat")).to_have_text(["400 µs"] * 6)
        tab.get_by_label("rank 1, step 2").click()
        await_drawn(tab)
        assert address(tab)["range"] == f"{2 * 10**9},{3 * 10**9}"


@pytest.mark.slow
def test_compilations_lead_to_the_timeline(tab, tmp_path):
    space = gpu_job()
    space.thread().add("backend_compile", 50, 30)
    with serve(space.write(tmp_path)) as server:
        tab.goto(f"{server.link}#/compile")
        expect(stat(tab, "Compile time")).to_have_text("30.0 ms")
        cells(region(tab, "Compilations"), "start_ms").get_by_role("link").click()
        expect(region(tab, "By name")).to_contain_text("backend_compile")


@pytest.mark.slow
def test_names_are_text_on_every_page(tab, tmp_path):
    marked_up_job().write(tmp_path / "<img src=x>", "<b>host")
    with serve(tmp_path) as server:
        tab.goto(server.link)
        tab.get_by_role("link", name=f"op {MARKUP}").click()
        images = {name: tab.locator("img").count() for name in open_every_page(tab)}
        assert {"Overview", "Kernels", "Events"} <= set(images)
        assert not any(images.values()), images
        open_page(tab, "Timeline")
        expect(region(tab, "Details").get_by_role("heading").first).to_have_text(f"op {MARKUP}")


def test_names_are_text_in_the_graph(tab, tmp_path):
    name = '<b>"]; x [URL="\\N &lt;'
    program = Program()
    program.add(name, "negate", "f32 8", program.parameter("f32 8"))
    space = Space()
    space.hlo("jit_step(7)", program.proto())
    space.cpu_op("other", 0, 1, run=1)
    with serve(space.write(tmp_path)) as server:
        tab.goto(f"{server.link}#/hlo")
        expect(tab.locator(".node .name")).to_have_text(["p0", name])


@pytest.mark.slow
def test_keys_and_themes(tab, demo_server):
    tab.emulate_media(color_scheme="dark")
    tab.goto(demo_server.link)
    expect(tab.locator("h1")).to_have_text("Overview")
    expect(tab.locator("html")).to_have_css("color-scheme", "dark")
    for key in "t]]]]]]":
        tab.keyboard.press(key)
        settle(tab)
    expect(tab.locator("h1")).to_have_text("Ops")
    tab.keyboard.press("End")
    expect(tab.get_by_label("Next page")).to_be_in_viewport()
    tab.keyboard.press("/")
    expect(region(tab, "Ops").get_by_label("Filter")).to_be_focused()
    tab.reload()
    settle(tab)
    expect(tab.locator("html")).to_have_css("color-scheme", "light")
    tab.keyboard.press("?")
    expect(tab.get_by_role("dialog")).to_contain_text("Zoom")


@pytest.mark.slow
def test_failures_say_what_to_do(tab, complaints, tmp_path):
    file = tmp_path / "host.xplane.pb"
    file.touch()
    with serve(tmp_path) as server:
        tab.goto(server.link)
        expect(tab.get_by_role("alert")).to_contain_text("host.xplane.pb: is empty")
        gpu_job().write(tmp_path)
        tab.get_by_role("button", name="Try again").click()
        expect(stat(tab, "Steps")).to_have_text("4")
    tab.get_by_label("Kernels").click()
    expect(tab.get_by_role("alert")).to_contain_text("stepscope serve")
    complaints[:] = [text for text in complaints if "Failed to load resource" not in text]


@pytest.mark.slow
def test_xprofs_page_parameters(tab, tmp_path):
    sessions = tmp_path / "job" / "plugins" / "profile"
    gpu_job(3).write(sessions / "a")
    gpu_job(5).write(sessions / "b")
    shutil.copytree(sessions / "a", tmp_path / "other")
    with serve("--logdir", tmp_path) as server:
        for query in (f"session_path={sessions}/b", f"run_path={sessions}&run=b", "run=job/b"):
            tab.goto(f"{server.link}?{query}")
            expect(stat(tab, "Steps")).to_have_text("5")
        tab.goto(f"{server.link}?run_path={sessions}")
        expect(region(tab, "2 captures")).to_be_visible()
        tab.goto(f"{server.link}?session_path={sessions}/a&tag=trace_viewer@")
        await_drawn(tab)


@pytest.mark.slow
def test_in_another_sites_frame_behind_a_proxy_with_a_token(tab, request):
    dropped = ("Accept-Encoding", "Cookie")

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/user/7/"):
                headers = {name: self.headers[name] for name in self.headers if name not in dropped}
                reply = server.fetch(self.path.removeprefix("/user/7"), **headers)
                status, kind, body = reply.status, reply.headers["Content-Type"], reply.body
            else:
                link = f"http://127.0.0.1:{proxy.server_port}/user/7/?token=sesame"
                frame = f"<link rel=icon href=data:,><iframe src={link} width=800 height=600>"
                status, kind, body = 200, "text/html", frame.encode()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with serve(DEMO, "--token", "sesame") as server:
        proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
        request.addfinalizer(proxy.server_close)
        request.addfinalizer(proxy.shutdown)
        Thread(target=proxy.serve_forever, daemon=True).start()
        tab.goto(f"http://localhost:{proxy.server_port}/notebook")
        frame = tab.frame_locator("iframe")
        expect(region(frame, "Verdict")).to_contain_text("load_batch")
        frame.get_by_label("HLO graph").click()
        expect(frame.locator(".node.centre")).to_be_visible()


def sample(name):
    return pytest.param(SAMPLES / name, marks=needs_samples, id=name)


@pytest.mark.parametrize(
    "path",
    [
        DEMO,
        *map(sample, ["xplane/tpu-v6e-4chip", "xplane/amd-mi300x-gemm", "jax-cpu/empty"]),
        *map(sample, ["pytorch/two-ranks", "nsight/jax-1gpu-2026"]),
    ],
)
@pytest.mark.slow
def test_every_page_shows_something(tab, path):
    with serve(path) as server:
        tab.goto(server.link)
        expect(tab.locator("h1")).to_have_text("Overview")
        for name in open_every_page(tab):
            assert not re.search(r"\bNaN\b|undefined|\[object", tab.inner_text("main")), name


def test_a_server_has_its_kinds_of_step_and_its_layers(tab, tmp_path):
    Server().decode(5).step(prompts=1, tokens=900, scale=2).decode(5, 33).write(tmp_path)
    with serve(tmp_path) as server:
        tab.goto(server.link)
        expect(cells(region(tab, "Kinds of step"), "kind")).to_have_text(["decode", "prefill"])
        tab.get_by_role("link", name="See throughput and latency").click()
        expect(stat(tab, "First token")).to_have_text("6.40 ms")
        expect(region(tab, "Prefill by batch size")).to_contain_text("900 tokens")
        tab.get_by_role("link", name="Layers").click()
        expect(stat(tab, "Layers")).to_have_text(str(LAYERS))
        tab.get_by_label("Layer 2").hover()
        expect(tab.get_by_role("tooltip")).to_contain_text("Layer 2: 500")


def test_a_snapshot_is_drawn_over_time_with_its_stacks_at_any_instant(tab, tmp_path):
    dumps.training(leak=4 * dumps.MIB).write(tmp_path)
    with serve(tmp_path) as server:
        tab.goto(server.link)
        expect(region(tab, "Verdict")).to_contain_text("train.py:22")
        tab.get_by_role("link", name="Memory over time").click()
        expect(region(tab, "Stacks")).to_contain_text("192 MiB is alive at the peak")
        expect(
            region(tab, "Stacks").get_by_role("button", name="main (train.py:5)")
        ).to_be_visible()
        region(tab, "Use over time, by source line").locator(".u-over").click(
            position={"x": 2, "y": 150}
        )
        expect(region(tab, "Stacks")).to_contain_text(
            re.compile(r"[123]0.0 MiB is alive at|0 B is alive at")
        )
        tab.get_by_role("button", name="Back to the peak").click()
        expect(region(tab, "Stacks")).to_contain_text("at the peak")


def test_a_hang_is_drawn_as_a_chain(tab, tmp_path):
    job = dumps.Job(4, pair=[2, 3]).call([0, 1], done=False).call([2], "pair", done=False)
    with serve(job.write(tmp_path)) as server:
        tab.goto(server.link)
        tab.get_by_role("link", name="Who waits for whom").click()
        boxes = region(tab, "Who waits for whom").locator(".wait b")
        expect(boxes).to_have_text(["ranks 0-1", "rank 2", "rank 3"])
