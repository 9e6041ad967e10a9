"""export --to html and --to perfetto."""

import random
from collections import Counter, defaultdict

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from playwright.sync_api import expect

from support import kineto
from support.program import ask, refusal, run
from support.viewer import DEMO, MARKUP, cells, marked_up_job, open_every_page, open_page, region

pytest_plugins = ["support.viewer"]


def export(path, form, folder):
    done = run("export", path, "--to", form, "-o", folder / f"out.{form}")
    assert done.returncode == 0, done.stderr
    return folder / f"out.{form}"


class Perfetto:
    """Reads a trace with Perfetto's own schema, pairing begins and ends as its processor does."""

    def __init__(self, file):
        packets = Trace.FromString(file.read_bytes()).packet
        self.tracks, self.slices, self.samples, self.arguments = {}, [], [], {}
        self.flow_starts, self.flow_ends = {}, {}
        names, keys, stacks = {}, {}, defaultdict(list)
        for packet in packets:
            names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
            keys |= {e.iid: e.name for e in packet.interned_data.debug_annotation_names}
            if packet.HasField("track_descriptor"):
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        timed = [packet for packet in packets if packet.HasField("track_event")]
        for packet in sorted(timed, key=lambda packet: packet.timestamp):
            event, time = packet.track_event, packet.timestamp
            track, stack = self.path(event.track_uuid), stacks[event.track_uuid]
            if event.type == TrackEvent.TYPE_COUNTER:
                assert self.tracks[event.track_uuid].HasField("counter")
                self.samples.append((track[-1], time, event.double_counter_value))
                continue
            if event.type != TrackEvent.TYPE_SLICE_END:
                name = names[event.name_iid]
                stack.append((name, time))
                self.flow_starts |= dict.fromkeys(event.flow_ids, (name, time))
                self.flow_ends |= dict.fromkeys(event.terminating_flow_ids, (name, time))
                self.arguments[name] = {keys[a.name_iid]: a for a in event.debug_annotations}
            if event.type != TrackEvent.TYPE_SLICE_BEGIN:
                self.slices.append((track, *stack.pop(), time))
        assert not any(stacks.values())

    def path(self, uuid):
        return (*self.path(self.tracks[uuid].parent_uuid), self.tracks[uuid].name) if uuid else ()


def test_perfetto_gets_every_event(tmp_path):
    events = ask("events", DEMO).events
    tracks = {event["track"] for event in events}
    slices = Perfetto(export(DEMO, "perfetto", tmp_path)).slices
    found = Counter(
        (track[-1], start, end) for track, _, start, end in slices if track[-1] in tracks
    )
    assert found == Counter(
        (
            e["track"],
            (e["start_ps"] + 500) // 1000,
            (e["start_ps"] + e["duration_ps"] + 500) // 1000,
        )
        for e in events
    )


def test_perfetto_gets_overlaps_flows_arguments_and_counters(tmp_path):
    job = kineto.torch_job(rank=3)
    job.kernel("overlapping", 350, 100)
    job.events.append({"ph": "C", "name": "queue", "pid": 1, "ts": kineto.START, "args": {"n": 2}})
    trace = Perfetto(export(job.write(tmp_path), "perfetto", tmp_path))
    stream = ("rank 3", "GPU:0", "7")
    assert {(stream, "gemm", 100_000, 400_000), (stream, "overlapping", 350_000, 450_000)} <= set(
        trace.slices
    )
    flows = {(trace.flow_starts[flow], end) for flow, end in trace.flow_ends.items()}
    assert (("cudaLaunchKernel", 1_032_000), ("gemm", 1_100_000)) in flows
    assert trace.arguments["gemm"]["registers per thread"].int_value == 32
    assert trace.samples == [("queue: n", 0, 2)]


def test_the_exported_page_needs_no_server(tab, tmp_path):
    tab.goto(export(DEMO, "html", tmp_path).as_uri())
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


def test_names_stay_text_in_the_exported_page(tab, tmp_path):
    tab.goto(export(marked_up_job().write(tmp_path), "html", tmp_path).as_uri())
    expect(cells(region(tab, "Top ops"), "op")).to_have_text([f"op {MARKUP}"])
    for _ in open_every_page(tab):
        expect(tab.locator("img")).to_have_count(0)


@pytest.mark.parametrize("form", ["html", "perfetto"])
def test_refusals(form, tmp_path):
    assert "whole capture" in refusal("export", DEMO, "--to", form, "--steps", "3", status=2)
    assert "cannot be written" in refusal("export", DEMO, "--to", form, "-o", tmp_path / "a" / "b")


def test_perfetto_gets_any_number_of_overlaps(tmp_path):
    job, rng = kineto.Trace(), random.Random(3)
    times = [(10 * i, 10 * i + rng.randrange(600, 900)) for i in range(400)]
    for start, end in times:
        job.kernel("k", start, end - start)
    trace = Perfetto(export(job.write(tmp_path), "perfetto", tmp_path))
    found = [(start // 1000, end // 1000) for track, _, start, end in trace.slices if "7" in track]
    assert sorted(found) == times
    assert len(trace.tracks) < 200
