"""The timeline's routes, against the events that were written."""

import pytest

from serving import read_tile
from support.kineto import BASE_NS, START, Trace, torch_job
from support.program import SAMPLES, ask, by, column, needs_samples, pick
from support.viewer import DEMO, serve
from support.xplane import Space

US = 10**6


def row_named(layout, name, host=0):
    rows = enumerate(layout["rows"])
    return next(i for i, row in rows if row["name"] == name and row["host"] == host)


def pieces(server, row, lanes=1, **window):
    reply = server.get("timeline/tile", lanes=f"{row}:0-{lanes - 1}", **window)
    return [piece for lane in read_tile(reply.body).values() for piece in lane]


def sample(name):
    return pytest.param(SAMPLES / name, marks=needs_samples, id=name)


@pytest.mark.parametrize(
    "path",
    [DEMO, *map(sample, ["xplane/tpu-v6e-4chip", "pytorch/two-ranks", "nsight/jax-1gpu-2026"])],
)
def test_no_event_and_no_time_is_dropped_at_any_zoom(path):
    events = ask("events", path).events
    with serve(path) as server:
        rows = [(i, r) for i, r in enumerate(server.json("timeline")["rows"]) if r["recorded"]]
        for pixels in (1, 40, 8000):
            drawn = [p for i, row in rows for p in pieces(server, i, row["lanes"], pixels=pixels)]
            assert sum(piece[3] for piece in drawn) == len(events)
            busy = sum(column(events, "duration_ps"))
            assert sum(piece[2] for piece in drawn) == pytest.approx(busy, rel=1e-6)


def test_pauses_far_narrower_than_a_pixel_still_count(tmp_path):
    space = Space()
    for i in range(4000):
        space.kernel("tiny", i * 0.004, 0.004 if i < 2000 else 0.001)
    with serve(space.write(tmp_path)) as server:
        drawn = pieces(server, row_named(server.json("timeline"), "Stream #1"), pixels=20)
    ps_per_pixel = 15_997 * US / 20
    shares = [busy / ((right - left) * ps_per_pixel) for left, right, busy, *_ in drawn]
    assert len(drawn) <= 20
    assert (shares[0], shares[-1]) == pytest.approx((1, 0.25), abs=0.01)


def test_hosts_share_a_clock_that_collectives_correct(tmp_path):
    """Rank 1's wall clock is 7 ms ahead, and its capture began 2 steps later."""
    torch_job(6, rank=0).write(tmp_path, "a")
    torch_job(4, first=2, rank=1, base_ns=BASE_NS + 9_000_000).write(tmp_path, "b")
    with serve(tmp_path) as server:
        layout = server.json("timeline")
    assert column(layout["hosts"], "start_ps") == [0, 2000 * US]
    assert column(layout["hosts"], "clock_correction_ms") == [-3.5, 3.5]
    assert "clocks-corrected" in column(layout["caveats"], "code")


def test_hosts_days_apart_start_together_with_a_caveat(tmp_path):
    for rank in (0, 1):
        trace = Trace(rank, BASE_NS + rank * 10**15)
        trace.add("cpu_op", "aten::mm", 0, 10)
        trace.write(tmp_path, str(rank))
    with serve(tmp_path) as server:
        layout = server.json("timeline")
    assert (column(layout["hosts"], "start_ps"), layout["end_ps"]) == ([0, 0], 10 * US)
    assert "clocks-unaligned" in column(layout["caveats"], "code")


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    with serve(torch_job().write(tmp_path_factory.mktemp("torch"))) as server:
        yield server


def test_search_goes_both_ways_and_wraps(torch):
    def step(found, direction):
        place = {key: found["place"][key] for key in ("row", "event")}
        return torch.json("timeline/search", text="GEMM", direction=direction, **place)

    visits = [torch.json("timeline/search", text="GEMM", from_ps=500 * US)]
    for direction in ("next", "next", "previous", "previous"):
        visits.append(step(visits[-1], direction))
    assert [visit["place"]["start_ps"] // US for visit in visits] == [1100, 2100, 100, 2100, 1100]
    assert column(visits, "rank") == [2, 3, 1, 3, 2]
    assert (visits[0]["total"], sum(visits[0]["density"])) == (3, 3)
    assert torch.json("timeline/search", text="absent")["place"] is None


def test_an_operator_leads_to_its_kernel_and_back(torch):
    def details(place):
        return torch.json("timeline/event", row=place["row"], event=place["event"])

    operator = details(torch.json("timeline/search", text="aten::mm")["place"])
    (flow,) = operator["flows"]
    assert pick(flow["from"], "name", "start_ps") == ("cudaLaunchKernel", 32 * US)
    kernel = details(flow["to"])
    assert (kernel["place"]["name"], kernel["op"]["op"]) == ("gemm", "aten::mm")
    assert kernel["flows"] == [flow]
    assert by(kernel["arguments"], "name")["grid"]["json"].replace(" ", "") == "[8,1,1]"
    assert len(torch.json("timeline/flows", start_ps=0, end_ps=1000 * US)["flows"]) == 4


def test_totals_are_cut_at_the_edges(torch):
    row = row_named(torch.json("timeline"), "7")
    tables = torch.json("timeline/totals", start_ps=250 * US, end_ps=1250 * US, rows=row)["tables"]
    assert pick(by(tables["names"], "name")["gemm"], "count", "total_ms") == (2, 0.3)
    assert pick(tables["rows"][0], "count", "busy_ms", "idle_ms") == pytest.approx((4, 0.42, 0.58))
    names = torch.json("timeline/totals", start_ps=0, end_ps=1000 * US)["tables"]["names"]
    on_host = by([name for name in names if name["row_kind"] == "thread"], "name")
    assert pick(on_host["aten::mm"], "self_ms", "total_ms") == (0.01, 0.015)


def test_scopes_and_sources_follow_the_ops_and_stop_at_a_pause(tmp_path):
    space = Space()
    for name, start, scope in [
        ("a", 0, "mlp"),
        ("b", 1, "mlp"),
        ("c", 2, "norm"),
        ("c", 9, "norm"),
    ]:
        space.tpu_op(name, start, 1, tf_op=f"jit(f)/layer/{scope}/add:", source=f"{scope}.py:3")
    with serve(space.write(tmp_path)) as server:
        layout = server.json("timeline")

        def spans(name, lanes):
            drawn = pieces(server, row_named(layout, name), lanes, end_ps=10**10, pixels=100)
            return [(piece[5], round(piece[0]), round(piece[1])) for piece in drawn]

        inner = [("mlp", 0, 20), ("norm", 20, 30), ("norm", 90, 100)]
        assert spans("Scopes", 2) == [("layer", 0, 30), ("layer", 90, 100), *inner]
        assert spans("Source", 1) == [(f"{name}.py:3", *time) for name, *time in inner]


def test_a_counter_keeps_its_spike(tmp_path):
    trace = Trace()
    for i in range(3000):
        value = {"depth": 99 if i == 1234 else i % 3}
        trace.events.append({"ph": "C", "name": "queue", "pid": 1, "ts": START + i, "args": value})
    with serve(trace.write(tmp_path)) as server:
        row = row_named(server.json("timeline"), "queue: depth")
        body = server.get("timeline/tile", lanes=f"{row}:0", pixels=4).body
    swings = memoryview(body[4 + int.from_bytes(body[:4], "little") :]).cast("f")
    assert list(swings[2::6]) == [2, 99, 2]
