"""What JSON traces mean, on traces whose answers follow from arithmetic."""

import gzip
import json
import shutil

import pytest

from support.kineto import BASE_NS, PROCESS, START, Trace, torch_job
from support.program import SAMPLES, ask, by, column, exactly, needs_samples, pick, summary
from support.xplane import Space


def write(folder, events):
    path = folder / "trace.json"
    path.write_text(json.dumps(events))
    return path


def test_one_workload_in_two_formats_gives_the_same_tables(tmp_path):
    trace, space = Trace(), Space()
    for step in range(3):
        at = 1000 * step
        # The marker and the device work span the same time, as the formats time steps by these.
        trace.step(step, at, 750)
        space.step(step, at / 1000, 0.75, kind="ProfilerStep")
        trace.add("user_annotation", "get_batch", at + 400, 100)
        space.thread().add("get_batch", (at + 400) / 1000, 0.1)
        work = [
            ("first", "gemm", 0, 250, 7),
            ("sum", "ncclAllReduce", 125, 250, 8),
            ("last", "relu", 625, 125, 7),
        ]
        for i, (op, kernel, start, duration, stream) in enumerate(work):
            trace.add("user_annotation", "layer_1", at + 10 * i, 9)
            trace.add("cpu_op", op, at + 10 * i, 8)
            trace.launch(at + 10 * i)
            trace.events[-1]["dur"] = 1
            trace.kernel(kernel, at + start, duration, stream)
            space.kernel(
                kernel,
                (at + start) / 1000,
                duration / 1000,
                (at + 10 * i) / 1000,
                stream,
                tf_op=f"layer_1/{op}:Op",
            )
    paths = trace.write(tmp_path / "json", "host"), space.write(tmp_path / "xplane")

    def tables(analysis, ignoring=(), *options):
        for path in paths:
            rows = ask(analysis, path, *options).tables[analysis]
            yield [{name: row[name] for name in row if name not in ignoring} for row in rows]

    for analysis, ignoring, *options in [
        ("steps", ("device", "start_unix_ns")),
        ("devices", ()),
        ("kernels", ()),
        ("ops", (), "--by", "scope"),
        ("ops", ("op", "category", "framework_op", "framework_type")),
    ]:
        from_json, from_xplane = tables(analysis, ignoring, *options)
        assert from_json == from_xplane != []


def test_kernels_are_tied_to_operator_annotation_module_and_line(tmp_path):
    trace = Trace()
    trace.step(1, 0, 1000)
    trace.add("python_function", "train.py(30): main", 1, 990)
    trace.add("user_annotation", "forward", 10, 200)
    trace.add("python_function", "nn.Module: Net_0", 20, 150)
    trace.add("python_function", "model.py(8): forward", 25, 140)
    trace.add("python_function", "nn.Module: Linear_0", 30, 100)
    trace.add("python_function", "torch/nn/modules/linear.py(124): forward", 35, 90)
    trace.add("cpu_op", "aten::linear", 40, 80)
    trace.add(
        "cpu_op", "aten::addmm", 50, 60, args={"Input Dims": [[8, 4]], "Input type": ["float"]}
    )
    trace.flow("s", 1, 50)
    for start, kernel in ((60, "pack"), (70, "gemm")):
        trace.launch(start)
        trace.kernel(kernel, 50 + start, 10)

    trace.add("user_annotation", "backward", 300, 200)
    trace.add("cpu_op", "autograd::engine::evaluate_function: AddmmBackward0", 310, 100, tid=2)
    trace.add("cpu_op", "AddmmBackward0", 320, 40, tid=2)
    trace.flow("f", 1, 320, tid=2)
    for start, op, duration in ((330, "aten::mm", 30), (370, "aten::sum", 4)):
        trace.add("cpu_op", op, start, 20, tid=2)
        trace.launch(start + 1, tid=2)
        trace.kernel("gradient", start + 50, duration)

    trace.add("user_annotation", "decode", 600, 100)
    trace.launch(610, "cudaGraphLaunch")
    trace.kernel("graphed_a", 700, 3)
    trace.kernel("graphed_b", 703, 2)
    # This one's launch was lost.
    trace.add("cpu_op", "aten::add", 800, 10, args={"External id": 55})
    trace.kernel("add", 850, 1, args={"correlation": 999, "External id": 55})
    path = trace.write(tmp_path)

    assert [
        pick(op, "op", "scope", "source", "count", "kernels")
        for op in ask("ops", path, "--steps", "1").ops
    ] == [
        ("aten::mm", "backward/Net_0/Linear_0", "model.py:8", 1, 1),
        ("aten::addmm", "forward/Net_0/Linear_0", "model.py:8", 1, 2),
        ("aten::sum", "backward/Net_0/Linear_0", "model.py:8", 1, 1),
        ("graphed_a", "decode", "train.py:30", 1, 1),
        ("graphed_b", "decode", "train.py:30", 1, 1),
        ("aten::add", None, "train.py:30", 1, 1),
    ]
    (shaped,) = ask("ops", path, "--by", "shape", "--filter", "addmm").ops
    assert pick(shaped, "input_shapes", "input_types") == ("[[8, 4]]", '["float"]')


def test_spellings_of_2021(tmp_path):
    trace = torch_job()
    today = {name: ask(name, trace.write(tmp_path)).tables[name] for name in ("steps", "kernels")}
    renamed = {
        "cpu_op": "Operator",
        "user_annotation": "Operator",
        "cuda_runtime": "Runtime",
        "kernel": "Kernel",
        "gpu_memcpy": "Memcpy",
    }
    trace.events = [event for event in trace.events if event["cat"] in renamed]
    for event in trace.events:
        event["cat"] = renamed[event["cat"]]
        event["tid"] = f"stream {event['tid']}" if event["pid"] == 0 else str(event["tid"])
        if event["name"] == "aten::mm":
            event["args"] = {
                "Call stack": "torch/nn/functional.py(1753): linear;net.py(9): forward;"
            }
    path = trace.write(tmp_path)
    assert {name: ask(name, path).tables[name] for name in today} == today
    assert pick(ask("ops", path).ops[0], "op", "source") == ("aten::mm", "net.py:9")


def test_collective_and_memory_arguments_are_kept(tmp_path):
    trace = Trace()
    sizes = {"In msg nelems": 800, "Out msg nelems": 100, "Group size": 8, "dtype": "BFloat16"}
    trace.kernel(
        "ncclDevKernel_Generic", 0, 9, args={"Collective name": "_reduce_scatter_base"} | sizes
    )
    memory = {
        "ph": "i",
        "cat": "cpu_instant_event",
        "name": "[memory]",
        "pid": PROCESS,
        "tid": PROCESS,
    }
    trace.events.append(memory | {"ts": START, "args": {"Bytes": -512, "Total Allocated": 2048}})
    path = trace.write(tmp_path)
    (launch,) = ask("kernels", path).launches
    assert pick(launch, "collective", "message_bytes", "group_size") == ("reduce-scatter", 200, 8)
    (event,) = ask("events", path, "--filter", "[memory]").events
    assert json.loads(event["arguments"]) == {"Bytes": -512, "Total Allocated": 2048}


def test_why_the_device_was_idle(tmp_path):
    trace = Trace()
    for launched, start in ((0, 10), (20, 120), (30, 320), (900, 1000)):
        trace.launch(launched)
        trace.kernel("gemm", start, 100)
    (device,) = ask("devices", trace.write(tmp_path)).devices
    names = ("idle_ms", "kernel_wait_ms", "other_wait_ms", "host_wait_ms")
    assert pick(device, *names) == exactly((0.69, 0.01, 0.1, 0.58))
    assert pick(device, "launch_delay_ms", "max_launch_delay_ms") == exactly((0.095, 0.285))
    assert pick(device, "queue_depth", "max_queue_depth") == exactly((0.5, 2))


def test_ranks_share_one_clock_and_skew_is_measured(tmp_path):
    for rank, skew_ms in ((0, 0), (2, 0), (5, 6)):
        trace = torch_job(rank=rank, base_ns=BASE_NS + rank * 10**9 + skew_ms * 10**6)
        for event in trace.events:
            event["ts"] -= rank * 10**6
        trace.write(tmp_path, f"worker{rank}")
    devices = ask("devices", tmp_path).devices
    assert [pick(d, "host", "clock_offset_ms") for d in devices] == [
        ("rank 0", -2),
        ("rank 2", -2),
        ("rank 5", 4),
    ]
    starts = {int(step["start_unix_ns"]) for step in ask("steps", tmp_path, "--steps", "0").steps}
    assert starts == {BASE_NS + START * 1000, BASE_NS + START * 1000 + 6 * 10**6}
    assert ask("devices", tmp_path / "worker0.json").devices[0]["clock_offset_ms"] is None


def test_an_empty_rank_and_a_repeated_rank_are_called_out(tmp_path):
    torch_job(2, rank=0).write(tmp_path, "first")
    torch_job(3, rank=0).write(tmp_path, "second")
    (tmp_path / "third.json").touch()
    (tmp_path / "config.json").write_text('{"name": "run", "args": {"lr": 1}}')
    answer = ask("devices", tmp_path)
    assert column(answer.devices, "host") == ["rank 0", "rank 0 (second)"]
    assert set(answer.caveats) == {"ranks-repeated", "host-unreadable"}


def test_of_a_workers_windows_the_newest_whole_one_is_read(tmp_path):
    for rank in range(2):
        for window in range(3):
            name = f"node_{rank}.{1_800_000_000_000 + window}.pt.trace"
            path = torch_job(first=10 * window, rank=rank).write(tmp_path, name)
        path.write_text(path.read_text()[:-300])
    answer = ask("steps", tmp_path)
    assert column(answer.steps, "step") == [10, 11, 12] * 2
    assert "capture-chosen" in answer.caveats


def test_what_kineto_said_is_shown(tmp_path):
    trace = torch_job()
    trace.header["WARNING"] = ["WARNING:2026-01-01 1:1 Cupti.cpp:9] Exceeded max GPU buffer count"]
    assert (
        ask("ops", trace.write(tmp_path)).caveats["recorder-warning"]["message"]
        == "Exceeded max GPU buffer count"
    )


@pytest.mark.parametrize("optimizer", [True, False])
def test_steps_are_inferred_from_the_optimizer_or_exact_repeats(tmp_path, optimizer):
    trace = torch_job(4)
    trace.events = [event for event in trace.events if event["cat"] != "user_annotation"]
    for step in range(4 if optimizer else 0):
        trace.add("user_annotation", "Optimizer.step#SGD.step", 1000 * step + 200, 50)
        trace.launch(1000 * step + 210)
        trace.kernel(f"varies_{step}", 1000 * step + 500, 1)
    answer = ask("steps", trace.write(tmp_path))
    assert [pick(s, "duration_ms", "gap_ms") for s in answer.steps] == [(0.55, 0.45)] * 3 + [
        (0.55, None)
    ]
    assert "steps-inferred" in answer.caveats


def test_the_layers_of_one_forward_pass_are_not_steps(tmp_path):
    trace = Trace()
    for i, name in enumerate(["embed", *["attention", "mlp"] * 12, "head"]):
        trace.launch(10 * i)
        trace.kernel(name, 10 * i + 5, 5)
    assert summary(trace.write(tmp_path))["steps"] == 0


def test_the_general_chrome_format(tmp_path):
    def event(phase, name, ts, tid=1, **more):
        return {"ph": phase, "name": name, "ts": ts, "pid": 1, "tid": tid, **more}

    path = write(
        tmp_path,
        [
            event("M", "thread_name", 0, args={"name": "main"}),
            event("B", "outer", 0),
            event("B", "inner", 10),
            event("s", "job", 15, id="0x1", cat="queue"),
            event("E", "", 30),
            event("i", "tick", 35),
            event("E", "outer", 100),
            event("E", "never begun", 110),
            event("X", "relay", 40, tid=2, dur=5),
            event("t", "job", 41, tid=2, id="0x1", cat="queue"),
            event("f", "job", 50, tid=3, id="0x1", cat="queue"),
            event("X", "handler", 60, tid=3, dur=5),
            event("b", "request", 5, id2={"local": 7}, cat="net"),
            event("e", "request", 200, tid=2, id2={"local": 7}, cat="net"),
            event("C", "queue", 20, args={"depth": 3}),
            event("B", "never ended", 150, tid=2),
            event("O", "snapshot", 1, id=1),
        ],
    )
    answer = ask("events", path)
    found = {
        e["name"]: (e["track"], e["duration_ps"] // 10**6, e["parent"], e["cause"])
        for e in answer.events
    }
    assert found == {
        "outer": ("main", 100, None, None),
        "inner": ("main", 20, "outer", None),
        "tick": ("main", 0, "outer", None),
        "request": ("main (async)", 195, None, None),
        "queue": ("main (counters)", 0, None, None),
        "relay": ("2", 5, None, "inner"),
        "never ended": ("2", 50, None, None),
        "handler": ("3", 5, None, "relay"),
    }
    assert {code: c["count"] for code, c in answer.caveats.items()} == {
        "events-unpaired": 2,
        "events-skipped": 1,
    }
    assert by(ask("ops", path).ops, "op")["outer"]["self_ms"] == 0.08


def jax_export(planes):
    events = []
    for pid, (plane, lines) in enumerate(planes.items()):
        events.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": plane}})
        for tid, (line, slices) in enumerate(lines.items()):
            events.append(
                {"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": line}}
            )
            for name, ts, dur, args in slices:
                events.append(
                    {
                        "ph": "X",
                        "pid": pid,
                        "tid": tid,
                        "ts": ts,
                        "dur": dur,
                        "name": name,
                        "args": args,
                    }
                )
    return {"displayTimeUnit": "ns", "traceEvents": [*events, {}]}


def test_jax_export_from_a_tpu(tmp_path):
    args = {
        "long_name": "%fusion.1 = f32[] fusion()",
        "hlo_category": "loop fusion",
        "tf_op": "jit(f)/mlp/add:",
        "model_flops": "10",
    }
    lines = {
        "XLA Modules": [("jit_f(7)", 100 * run, 90, {}) for run in range(3)],
        "XLA Ops": [("fusion.1", 100 * run, 80, args) for run in range(3)],
        "Framework Ops": [("add", 0, 300, {})],
    }
    path = write(tmp_path, jax_export({"/device:TPU:0": lines}))
    assert pick(summary(path), "device_kind", "steps", "step_ms") == ("tpu", 3, 0.09)
    (op,) = ask("ops", path).ops
    assert pick(op, "program", "op", "scope", "self_ms", "flops") == (
        "jit_f",
        "fusion.1",
        "mlp",
        0.24,
        30,
    )


@pytest.mark.slow
def test_jax_export_that_stopped_at_a_million_events(tmp_path):
    head = json.dumps(jax_export({"/host:CPU": {"python": []}})).removesuffix("{}]}")
    event = '{"ph":"X","pid":0,"tid":0,"ts":1,"dur":0,"name":"x"},'
    path = tmp_path / "host.trace.json.gz"
    path.write_bytes(gzip.compress((head + event * 1_000_000 + "{}]}").encode(), compresslevel=1))
    assert "events-capped" in ask("report", path).caveats


@needs_samples
@pytest.mark.parametrize(
    "case", ["baseline", "scan-microbatches", "2proc-straggler", "recompile", "sharded-4dev"]
)
def test_jax_export_alone_agrees_with_its_xplane(tmp_path, case):
    folder = SAMPLES / "jax-cpu" / case
    for twin in folder.rglob("*.trace.json.gz"):
        shutil.copy(twin, tmp_path)
    from_json, from_xplane = ask("steps", tmp_path), ask("steps", folder)
    assert "json-export" in from_json.caveats
    slack = 0.06 if case == "sharded-4dev" else 0.02  # The export's end markers name no device.
    for ours, theirs in zip(from_json.steps, from_xplane.steps, strict=True):
        names = ("host", "kind", "step", "phase", "duration_ms")
        assert pick(ours, *names) == pick(theirs, *names)
        for part in ("compute_ms", "communication_ms", "input_ms", "compile_ms"):
            assert ours[part] == pytest.approx(theirs[part], abs=slack * theirs["duration_ms"])
    ops = [
        {op["op"]: op["total_ms"] for op in ask("ops", path, "--by", "name").ops}
        for path in (tmp_path, folder)
    ]
    assert ops[0] == pytest.approx(ops[1], abs=0.01)


def test_steps_are_timed_by_their_work_when_the_host_runs_ahead(tmp_path):
    trace = Trace()
    for step in range(6):
        trace.step(step, 100 * step, 100)
        trace.launch(100 * step + 10)
        trace.kernel("gemm", 50 + 4000 * step, 4000)
    answer = ask("steps", trace.write(tmp_path))
    assert column(answer.steps, "duration_ms") == [4] * 6
    assert "steps-timed-by-work" in answer.caveats
