"""Reads one step of a real Kineto trace, and thins it so that many copies of it stay small."""

import gzip
import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from edited.step import JOIN, Args, Call, Event, Work
from measure import SAMPLES

MOST_LAUNCHES = 120
RUN_OF_LAUNCHES = 8  # Thinning keeps neighbours together, so that chains of ops survive.
SHORT = 100  # A call that launches nothing is kept only if it is longer, in microseconds.
HOST_CATEGORIES = ("user_annotation", "cpu_op", "cuda_runtime", "cuda_driver")
WAITS = {"StreamSynchronize": "stream", "MemcpyWithStream": "stream", "DeviceSynchronize": "device"}
# These are numbered afresh in each copy, or would no longer be true there.
STALE_ARGS = {"External id", "correlation", "Ev Idx", "Record function id", "Sequence number"}
STALE_ARGS |= {"Fwd thread id", "Input Strides", "Concrete Inputs", "kernel"}
SIZE_ARGS = {"In msg nelems", "Out msg nelems"}


@dataclass(frozen=True)
class Source:
    file: str
    marker: str  # How the name of the step's annotation starts.
    batch_sizes: tuple[int, ...] = ()  # The first dimensions that grow with the batch.
    graph: bool = False  # One call launches nearly all the kernels.


SOURCES = [
    Source("pytorch/two-ranks/trace0.json.gz", "ProfilerStep#551", (2048,)),
    Source("pytorch/nccl/trace0.json.gz", "ProfilerStep#5"),
    Source("pytorch-models/h100-qwen/trace.json.gz", "ProfilerStep#6", (16, 8944)),
    Source("pytorch-models/mi300-resnet-checkpointed/trace.json.gz", "ProfilerStep#16", (10,)),
    Source(
        "serving/sglang-prefill/sglang_Qwen3-8B_prefilldecode.json.gz",
        "execute_",
        (15360, 122880, 491520),
    ),
    Source("serving/vllm-decode-graph/graph_execution.json.gz", "execute_", graph=True),
]


@dataclass(frozen=True)
class Sample:
    source: Source
    step: Call
    properties: list[Args]  # Of the machine's GPUs.
    runtime: str  # "cuda" or "hip"
    device: int
    stream: int  # The one with the most kernels.
    process: int
    logs_waits: bool  # Older recorders leave out the calls that make one stream wait for another.


def end_of(event: Args) -> float:
    return float(event["ts"] + event["dur"])


def event_of(raw: Args) -> Event:
    args = {key: value for key, value in raw["args"].items() if key not in STALE_ARGS}
    return Event(raw["name"], raw["cat"], args)


def is_collective(kernel: Args) -> bool:
    return bool(kernel["name"].startswith("nccl"))


def nest(marker: Args, events: list[Args]) -> None:
    """The main thread waits while autograd's thread runs, so the two form one tree."""
    marker["children"] = []
    stack = [marker]
    for event in sorted(events, key=lambda e: (e["ts"], -e["dur"])):
        while event["ts"] >= end_of(stack[-1]) - 0.01 and len(stack) > 1:
            stack.pop()
        event["children"] = []
        stack[-1]["children"].append(event)
        stack.append(event)


def build(raw: Args, lead: float, in_collective: bool = False) -> Call | None:
    in_collective |= raw["name"].startswith(("c10d::", "nccl:"))
    in_collective |= any(child["name"].startswith("nccl:") for child in raw["children"])
    if raw["name"].endswith("StreamWaitEvent"):
        # The waits that order a collective after compute are written again with its launch.
        return None if in_collective else replace(JOIN, lead=lead)
    children, now = [], raw["ts"]
    for child in raw["children"]:
        if call := build(child, max(0, child["ts"] - now), in_collective):
            children += [JOIN] * child.get("joins", 0) + [call]
            now = end_of(child)
    work = tuple(
        Work(event_of(kernel), kernel["tid"], kernel["dur"], (0,) * is_collective(kernel))
        for kernel in raw.get("work", [])
    )
    wait: Any = WAITS.get(raw["name"].removeprefix("cuda").removeprefix("hip"), "")
    if not (children or work or wait or raw["dur"] > SHORT):
        return None
    tail = 5 if wait else max(0, end_of(raw) - now)
    return Call(event_of(raw), lead, tail, tuple(children), work, wait, raw["tid"])


def shrink_collective(call: Call, factor: int) -> Call:
    def shrink(event: Event) -> Event:
        sizes = {key: max(1, event.args[key] // factor) for key in SIZE_ARGS & set(event.args)}
        return replace(event, args=event.args | sizes) if sizes else event

    work = tuple(
        replace(w, event=shrink(w.event), duration=max(6, w.duration / factor)) if w.members else w
        for w in call.work
    )
    return replace(call, event=shrink(call.event), work=work)


def thin(step: Call) -> Call:
    """Makes the step of a shallower model: fewer ops, and collectives and pauses in proportion."""
    factor = math.ceil(sum(bool(call.work) for call in step.walk()) / MOST_LAUNCHES)
    launches, pause = 0, 0.0

    def shorten(call: Call) -> Call:
        lead, tail = (t if t < 5 * SHORT else t / factor for t in (call.lead, call.tail))
        return replace(shrink_collective(call, factor), lead=lead, tail=tail)

    def keep(op: Call) -> list[Call]:
        nonlocal launches, pause
        in_turn = launches // RUN_OF_LAUNCHES % factor == 0
        launches += sum(bool(call.work) for call in op.walk())
        if op.lead >= 5 * SHORT:
            pause, op = pause + op.lead / factor, replace(op, lead=0)
        if op.only_computes() and not in_turn:
            return []
        op = op.edit(shorten)
        op, pause = replace(op, lead=op.lead + pause), 0
        return [op]

    def shorten_range(call: Call) -> Call:
        if call.event.category != "user_annotation":
            return call
        return replace(call, lead=call.lead / factor, tail=call.tail / factor)

    return step.edit_operators(keep).edit(shorten_range)


@cache
def read_sample(source: Source) -> Sample:
    trace = json.loads(gzip.decompress((SAMPLES / source.file).read_bytes()))
    events = sorted((e for e in trace["traceEvents"] if e["ph"] == "X"), key=lambda e: e["ts"])
    ranges = (e for e in events if e["cat"] == "user_annotation")
    marker = next(e for e in ranges if e["name"].startswith(source.marker))
    work, calls = defaultdict(list), []
    for event in events:
        if event["cat"] in ("kernel", "gpu_memcpy", "gpu_memset"):
            work[event["args"]["correlation"]].append(event)
        elif event["cat"] in HOST_CATEGORIES and marker["ts"] <= event["ts"] < end_of(marker):
            calls.append(event)
    calls.remove(marker)
    threads = {call["tid"] for call in calls if call["cat"] == "cpu_op"}
    calls = [call for call in calls if call["tid"] in threads]
    for call in calls:
        call["work"] = work[call["args"]["correlation"]] if "correlation" in call["args"] else []
    kernels = [kernel for call in calls for kernel in call["work"]]
    stream = Counter(kernel["tid"] for kernel in kernels).most_common(1)[0][0]
    logs_waits = any(call["name"].endswith("StreamWaitEvent") for call in calls)
    collectives = list(filter(is_collective, kernels))
    if not logs_waits:
        # The first compute that started after a collective ended is taken to have waited for it.
        launches = [c for c in calls if c["work"] and c["work"][0]["tid"] == stream]
        for collective in collectives:
            waiter = next(c for c in launches if c["work"][0]["ts"] >= end_of(collective))
            waiter["joins"] = waiter.get("joins", 0) + 1
    nest(marker, calls)
    step = build(marker, 20)
    assert step
    if not source.marker.startswith("ProfilerStep"):
        step = Call(Event("", "user_annotation"), 20, 5, (step,), thread=step.thread)
    return Sample(
        source,
        thin(step),
        trace.get("deviceProperties", []),
        "hip" if any(call["name"].startswith("hip") for call in calls) else "cuda",
        kernels[0]["pid"],
        stream,
        marker["pid"],
        logs_waits or not collectives,
    )
