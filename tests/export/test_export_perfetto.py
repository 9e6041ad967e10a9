"""`export --to perfetto`, read back with Perfetto's own schema."""

import random
from collections import Counter, defaultdict

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from support import kineto
from support.program import ask, run
from support.viewer import DEMO


def export(path, folder):
    done = run("export", path, "--to", "perfetto", "-o", folder / "out.perfetto")
    assert done.returncode == 0, done.stderr
    return folder / "out.perfetto"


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
    slices = Perfetto(export(DEMO, tmp_path)).slices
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
    trace = Perfetto(export(job.write(tmp_path), tmp_path))
    stream = ("rank 3", "GPU:0", "7")
    assert {(stream, "gemm", 100_000, 400_000), (stream, "overlapping", 350_000, 450_000)} <= set(
        trace.slices
    )
    flows = {(trace.flow_starts[flow], end) for flow, end in trace.flow_ends.items()}
    assert (("cudaLaunchKernel", 1_032_000), ("gemm", 1_100_000)) in flows
    assert trace.arguments["gemm"]["registers per thread"].int_value == 32
    assert trace.samples == [("queue: n", 0, 2)]


def test_perfetto_gets_any_number_of_overlaps(tmp_path):
    job, rng = kineto.Trace(), random.Random(3)
    times = [(10 * i, 10 * i + rng.randrange(600, 900)) for i in range(400)]
    for start, end in times:
        job.kernel("k", start, end - start)
    trace = Perfetto(export(job.write(tmp_path), tmp_path))
    found = [(start // 1000, end // 1000) for track, _, start, end in trace.slices if "7" in track]
    assert sorted(found) == times
    assert len(trace.tracks) < 200
