"""Uses the What if page and the overview's predictions, on jobs whose times are round numbers."""

import re
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from support.kineto import Trace
from support.viewer import MARKUP, cells, marked_up_job, open_page, region, serve, stat
from support.xplane import Space

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow

MS = 1000
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
GEMM = "void gemm<float, 128>(float const*, float*)"


def job(steps=5):
    """A 100 ms step loads for 20 ms, and then runs 80 ms of gemm beside a 50 ms all-reduce."""
    trace = Trace()
    for step in range(steps):
        at = 100 * MS * step
        trace.step(step, at, 100 * MS)
        trace.add("user_annotation", LOADER, at, 20 * MS - 10)
        trace.launch(at + 20 * MS - 10)
        trace.kernel(GEMM, at + 20 * MS, 80 * MS)
        trace.launch(at + 20 * MS - 5)
        trace.kernel("ncclDevKernel_AllReduce_Sum_f32", at + 20 * MS, 50 * MS, stream=20)
        trace.add("cuda_runtime", "cudaDeviceSynchronize", at + 20 * MS, 80 * MS)
    return trace


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    with serve(job().write(tmp_path_factory.mktemp("job"))) as server:
        yield server.link


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def changes_in_address(tab):
    found = parse_qs(tab.url.partition("#")[2].partition("?")[2])
    return found.get("fix", []) + found.get("scale", [])


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def test_changes_are_added_edited_removed_and_restored(tab, link):
    tab.goto(f"{link}#/what-if")
    expect(stat(tab, "Measured")).to_have_text("100 ms")
    expect(stat(tab, "Replayed")).to_have_text("100 ms")
    expect(stat(tab, "Predicted")).to_have_count(0)

    # Half of gemm is 40 ms, but the all-reduce beside it still takes 50.
    new = group(tab, "New change")
    new.get_by_label("Kind of change").select_option("kernel")
    enter(new.get_by_label("Glob"), "gemm*")
    expect(stat(tab, "Predicted")).to_have_text("70.0 ms")
    expect(stat(tab, "Gain")).to_have_text("30.0 ms")
    expect(group(tab, "Change 1")).to_contain_text("Applies to 80.0 ms a step")

    new.get_by_label("Kind of change").select_option("class")
    new.get_by_label("Class").select_option("communication")
    enter(new.get_by_label("Factor"), "0")
    expect(stat(tab, "Predicted")).to_have_text("60.0 ms")
    new.get_by_label("Kind of change").select_option("fix")
    new.get_by_label("Finding").select_option("input-bound")
    new.get_by_role("button", name="Add").click()
    expect(stat(tab, "Predicted")).to_have_text("40.0 ms")

    tab.reload()
    expect(stat(tab, "Predicted")).to_have_text("40.0 ms")
    assert changes_in_address(tab) == ["input-bound", "kernel:gemm*=0.5", "class:communication=0"]
    enter(group(tab, "Change 2").get_by_label("Factor"), "2")
    expect(stat(tab, "Loss")).to_have_text("60.0 ms")
    group(tab, "Change 2").get_by_label("Remove").click()
    expect(stat(tab, "Predicted")).to_have_text("80.0 ms")
    expect(group(tab, "Change 2").get_by_label("Factor")).to_have_value("0")
    tab.go_back()
    expect(stat(tab, "Predicted")).to_have_text("160 ms")


def test_a_click_applies_a_lever(tab, link):
    tab.goto(f"{link}#/what-if")
    lever = region(tab, "Levers").get_by_role("row").filter(has_text="class:compute=0.5")
    expect(cells(lever, "gain_ms")).to_have_text("30.0 ms")
    lever.get_by_role("link").click()
    expect(stat(tab, "Predicted")).to_have_text("70.0 ms")
    expect(lever).to_contain_text("applied")
    region(tab, "Levers").get_by_role("link", name="input-bound").click()
    expect(stat(tab, "Predicted")).to_have_text("50.0 ms")
    expect(stat(tab, "Predicted")).to_be_in_viewport()
    launches = region(tab, "Dependencies").get_by_role("row").filter(has_text="launch")
    expect(cells(launches, "recorded")).to_have_text(str(2 * 5))
    expect(cells(launches, "inferred")).to_have_text("0")


@pytest.mark.parametrize(("width", "theme"), [(1400, "light"), (380, "dark")])
def test_both_steps_are_drawn_on_one_scale(tab, link, width, theme):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme=theme)
    tab.goto(f"{link}#/what-if?scale=kernel:gemm*=0.5")

    def bar(version, part):
        return group(tab, f"{version} step of trace").locator(f"[data-part={part}]")

    lane = tab.locator(".schedule-lane").first.bounding_box()
    # The drawing starts with the device's work, and ends with the next step's input.
    for version, part, start, length in [
        ("Measured", "compute", 0, 80),
        ("Measured", "input", 80, 20),
        ("Predicted", "compute", 0, 40),
        ("Predicted", "communication", 0, 50),
        ("Predicted", "input", 50, 20),
    ]:
        box = bar(version, part).bounding_box()
        assert box["width"] == pytest.approx(lane["width"] * length / 100, abs=1)
        assert box["x"] - lane["x"] == pytest.approx(lane["width"] * start / 100, abs=1)
    assert tab.evaluate("(main = document.querySelector('main')).scrollWidth <= main.clientWidth")
    blue = {"light": "rgb(74, 125, 232)", "dark": "rgb(91, 140, 242)"}[theme]
    expect(bar("Predicted", "compute")).to_have_css("background-color", blue)
    bar("Predicted", "compute").scroll_into_view_if_needed()
    bar("Predicted", "compute").hover()
    expect(tab.get_by_role("tooltip")).to_contain_text("gemmCompute40.0 msStart0Predicted")


def test_the_arrow_keys_visit_the_bars(tab, link):
    tab.goto(f"{link}#/what-if?scale=kernel:gemm*=0.5")
    tab.get_by_role("application").focus()
    for key, shown in [
        ("ArrowRight", "Input20.0 msStart80.0 msMeasured"),
        ("ArrowDown", "Compute80.0 msStart0Measured"),
        ("ArrowDown", "Communication50.0 msStart0Measured"),
        ("ArrowDown", "Input20.0 msStart50.0 msPredicted"),
        ("ArrowRight", "Start70.0 msPredicted"),
        ("ArrowDown", "Compute40.0 msStart0Predicted"),
    ]:
        tab.keyboard.press(key)
        expect(tab.get_by_role("tooltip")).to_contain_text(shown)
    expect(tab.get_by_role("status")).to_contain_text("gemm. 40.0 ms. Predicted")
    tab.keyboard.press("Tab")
    expect(tab.get_by_role("tooltip")).to_have_count(0)


def test_a_faulty_change_can_be_mended(tab, link, complaints):
    tab.goto(f"{link}#/what-if?scale=kernel:gem=0.5")
    alert, change = region(tab, "Changes").get_by_role("alert"), group(tab, "Change 1")
    expect(alert).to_contain_text("selects nothing")
    enter(change.get_by_label("Glob"), "gemm")
    expect(stat(tab, "Predicted")).to_have_text("70.0 ms")
    enter(change.get_by_label("Factor"), "half")
    expect(alert).to_contain_text("a factor from 0 to 1000")
    expect(stat(tab, "Predicted")).to_have_count(0)
    enter(change.get_by_label("Factor"), "0.75")
    expect(stat(tab, "Predicted")).to_have_text("80.0 ms")
    expect(alert).to_have_count(0)
    complaints[:] = [text for text in complaints if not re.search("status of 4(00|22)", text)]


def test_names_are_text_in_changes_and_in_the_drawing(tab, tmp_path):
    with serve(marked_up_job().write(tmp_path)) as server:
        tab.goto(f"{server.link}#/what-if")
        enter(group(tab, "New change").get_by_label("Glob"), f"op {MARKUP}")
        expect(group(tab, "Change 1")).to_contain_text("Applies to")
        tab.reload()
        expect(group(tab, "Change 1").get_by_label("Glob")).to_have_value(f"op {MARKUP}")
        expect(tab.get_by_role("application")).to_contain_text("<img src=x")
        expect(tab.locator("img")).to_have_count(0)


def test_a_finding_shows_its_gain_and_leads_to_its_fix(tab, link):
    tab.goto(link)
    finding = region(tab, "Verdict").get_by_role("listitem").filter(has_text="Input bound")
    expect(finding).to_contain_text("Predicted gain20.0 ms20.0% of a stepleaves 80.0 ms")
    expect(finding.get_by_text("Longest wait")).to_be_hidden()
    finding.get_by_text("Figures").click()
    expect(finding.locator("dt:text('Longest wait') + dd")).to_have_text(
        "20.0 ms", use_inner_text=True
    )
    op = cells(region(tab, "Top ops"), "op").first.get_by_role("link")
    expect(op).to_have_text("gemm")
    expect(op).to_have_attribute("title", GEMM)
    finding.get_by_role("link", name="What if it is fixed").click()
    expect(stat(tab, "Predicted")).to_have_text("80.0 ms")


def test_a_loss_that_cannot_be_replayed_is_not_called_a_gain(tab, tmp_path):
    """Of 100 ms without steps, 30 are a wait for input, and nothing explains another 40."""
    trace = Trace()
    trace.add("user_annotation", LOADER, 10 * MS, 30 * MS)
    for name, launched, start in [("a", -10, 0), ("b", 40 * MS, 40), ("c", 40 * MS + 5, 90)]:
        trace.launch(launched)
        trace.kernel(name, start * MS + 10, 10 * MS)
    with serve(trace.write(tmp_path)) as server:
        tab.goto(server.link)
        finding = region(tab, "Verdict").get_by_role("listitem").filter(has_text="Input bound")
        expect(finding).to_contain_text("Measured loss30.0 ms30.0% of the span")
        expect(finding).not_to_contain_text("gain")
        expect(finding.get_by_role("link")).to_have_text(["Show in timeline"])
        expect(region(tab, "Breakdown")).to_contain_text("Unexplained40.0 ms40.0%")
        tab.goto(f"{server.link}#/what-if?scale=class:compute=0.5")
        expect(stat(tab, "Replayed")).to_have_text("60.0 ms")
        expect(region(tab, "Prediction")).to_contain_text(re.compile("No prediction.* 40% off"))
        expect(stat(tab, "Predicted").or_(stat(tab, "Gain"))).to_have_count(0)
        expect(tab.get_by_role("application")).to_have_count(0)


def test_each_kind_of_step_has_its_findings_and_its_prediction(tab, tmp_path):
    space = Space()
    for kind, first, length, loading in [("train", 0, 100, 20), ("eval", 500, 40, 30)]:
        for step in range(5):
            at = first + length * step
            space.step(step, at, length, kind)
            space.thread().add("load_batch", at, loading)
            space.cpu_op("dot", at + loading, length - loading, run=at + 1)
    with serve(space.write(tmp_path)) as server:
        tab.goto(server.link)
        findings = region(tab, "Verdict").get_by_role("listitem")
        expect(findings).to_contain_text(["train steps", "eval steps"])
        expect(findings).to_contain_text(["leaves 80.0 ms", "leaves 10.0 ms"])
        findings.last.get_by_role("link", name="What if it is fixed").click()
        expect(stat(tab, "Predicted")).to_have_text("10.0 ms")
        expect(region(tab, "Measured and predicted")).to_contain_text("median eval step")
        enter(tab.get_by_role("textbox", name="Kind"), "")
        expect(stat(region(tab, "Prediction for train"), "Predicted")).to_have_text("80.0 ms")
        expect(stat(region(tab, "Prediction for eval"), "Predicted")).to_have_text("10.0 ms")


def test_the_breakdown_names_kinds_of_work_and_causes_of_idle_time(tab, tmp_path):
    trace = Trace()
    for step in range(4):
        at = 100 * MS * step
        trace.step(step, at, 100 * MS)
        for i, (operator, start, length) in enumerate([("aten::mm", 0, 50), ("aten::add", 50, 20)]):
            trace.add("cpu_op", operator, at + 10 * i, 8)
            trace.launch(at + 10 * i + 1)
            trace.kernel(f"kernel{i}", at + start * MS + 10, length * MS)
        trace.add("cuda_runtime", "cudaDeviceSynchronize", at + 20, 70 * MS - 10)
        trace.add("user_annotation", "write_logs", at + 70 * MS + 10, 30 * MS - 10)
    with serve(trace.write(tmp_path)) as server:
        tab.goto(server.link)
        expect(region(tab, "Breakdown").locator(".bar-row")).to_have_text(
            [
                "Compute70.0 ms70.0%",
                "Products50.0 ms50.0%",
                "Elementwise20.0 ms20.0%",
                "Idle: host work30.0 ms30.0%",
            ]
        )


def test_an_unsure_check_is_shown(tab, tmp_path):
    """In the only step, rank 0 waits 30 ms for rank 1, which may only have started late."""
    for rank, start in enumerate([0, 30 * MS]):
        trace = Trace(rank=rank)
        trace.step(0, start, 100 * MS - start)
        trace.launch(start)
        trace.kernel("gemm", start + 10, 65 * MS)
        trace.launch(start + 5)
        trace.kernel("ncclDevKernel_AllReduce_Sum_f32", start + 65 * MS + 10, 35 * MS - start - 10)
        trace.write(tmp_path, f"rank{rank}")
    with serve(tmp_path) as server:
        tab.goto(server.link)
        verdict = region(tab, "Verdict")
        expect(verdict).to_contain_text("Not sure: straggler (members wait 30.0 ms")
        expect(verdict).not_to_contain_text("Healthy")
        open_page(tab, "Diagnose")
        expect(cells(region(tab, "Checks"), "outcome").locator(".doubt")).to_have_text(["unsure"])
