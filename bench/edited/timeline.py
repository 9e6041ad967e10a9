"""Gives edited steps their clock times by the rules of a GPU, and writes them as Kineto would.

A stream runs its work in order, and never before the launch. A collective starts once the main
stream's earlier work has ended, and ends on all its members when the last has joined and the
transfer is done.
"""

import gzip
import json
import random
from collections import Counter, defaultdict, deque
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path

from edited.samples import Sample
from edited.step import Call, Event, Work

WARM_UP = 2  # Steps before the capture, which fill the queues.
LATENCY = 4  # From a launch to its kernel, or from a kernel's end to the host, in microseconds.
ORIGIN = 1e6

# A rank offers its members, its arrival and its transfer time, and is told when the transfer ends.
Meeting = tuple[tuple[int, ...], float, float]
Running = Generator[Meeting, float, None]


@dataclass(frozen=True)
class Mark:
    """A place in a stream that an event recorded."""

    stream: int
    time: float
    correlation: int


class Rank:
    def __init__(self, sample: Sample, seed: int, logs_syncs: bool, writes: bool) -> None:
        self.sample, self.logs_syncs, self.writes = sample, logs_syncs, writes
        self.choose = random.Random(seed)
        self.lines: list[str] = []
        self.now = ORIGIN + self.choose.uniform(0, 200)
        self.free: defaultdict[int, float] = defaultdict(float)
        self.unjoined: deque[Mark] = deque()
        self.last_step: Mark | None = None
        self.sequence = Counter[tuple[int, ...]]()
        self.ids = 0
        self.capturing = False
        self.earlier_work: list[tuple[float, str]] = []
        self.step_ends: list[float] = []

    def jitter(self, duration: float) -> float:
        return duration * (0.97 + 0.06 * self.choose.random())

    def next_id(self) -> int:
        self.ids += 1
        return self.ids

    def write(
        self, event: Event, args: str, lane: tuple[int, int], start: float, end: float
    ) -> None:
        if not self.writes:
            return
        start, end = round(start, 3), round(end, 3)
        place = f'"pid": {lane[0]}, "tid": {lane[1]}, "ts": {start:.3f}, "dur": {end - start:.3f}'
        line = f"{event.text}{args}}}, {place}}}"
        if self.capturing:
            self.lines.append(line)
        elif lane[0] == self.sample.device:
            self.earlier_work.append((start, line))

    def flow(self, phase: str, correlation: int, lane: tuple[int, int], time: float) -> None:
        if self.writes and self.capturing:
            self.lines.append(
                f'{{"ph": "{phase}", "id": {correlation}, "pid": {lane[0]}, "tid": {lane[1]}, '
                f'"ts": {time:.3f}, "cat": "ac2g", "name": "ac2g", "bp": "e"}}'
            )

    def stream_call(self, name: str, thread: int, op: int) -> int:
        correlation, start = self.next_id(), self.now
        self.now += 2
        # AMD's recorder does not log the recording of an event.
        if self.sample.logs_waits and (name, self.sample.runtime) != ("EventRecord", "hip"):
            event = Event(self.sample.runtime + name, "cuda_runtime")
            args = f'"External id": {op}, "correlation": {correlation}'
            self.write(event, args, (self.sample.process, thread), start, self.now - 0.5)
        return correlation

    def record(self, stream: int, thread: int, op: int) -> Mark:
        return Mark(stream, self.free[stream], self.stream_call("EventRecord", thread, op))

    def log_sync(self, kind: str, stream: int, ids: int, start: float, mark: Mark | None) -> None:
        if not (self.logs_syncs and self.capturing):
            return
        args = {"cuda_sync_kind": kind, "stream": stream % 2**32, "device": self.sample.device}
        if mark:
            args["wait_on_stream"] = mark.stream
            args["wait_on_cuda_event_record_corr_id"] = mark.correlation
        lane = self.sample.device, stream
        self.write(Event(kind, "cuda_sync", args), f'"correlation": {ids}', lane, start, self.now)

    def wait_in_stream(self, stream: int, mark: Mark, thread: int, op: int) -> None:
        correlation = self.stream_call("StreamWaitEvent", thread, op)
        self.log_sync("Stream Wait Event", stream, correlation, self.now - 1, mark)
        self.free[stream] = max(self.free[stream], mark.time)

    def wait_on_host(self, wait: str, correlation: int, start: float) -> None:
        if wait == "last step":
            kind, stream, mark = "Event Sync", -1, self.last_step
            ready = mark.time if mark else 0
        elif wait == "stream":
            kind, stream, mark = "Stream Sync", self.sample.stream, None
            ready = self.free[stream]
        else:
            kind, stream, mark = "Context Sync", -1, None
            ready = max(self.free.values(), default=0)
        self.now = max(self.now, ready + LATENCY)
        self.log_sync(kind, stream, correlation, start, mark)

    def launch(self, work: Work, launched: float, correlation: int, op: int) -> Running:
        start = max(launched + LATENCY, self.free[work.stream] + 1)
        args = f'"External id": {op}, "correlation": {correlation}'
        if work.members:
            end = yield work.members, start, self.jitter(work.duration)
            self.sequence[work.members] += 1
            args += f', "Seq": {self.sequence[work.members]}' * self.logs_syncs
        else:
            end = start + self.jitter(work.duration)
        self.free[work.stream] = end
        self.write(work.event, args, (self.sample.device, work.stream), start, end)
        self.flow("f", correlation, (self.sample.device, work.stream), start)

    def run_call(self, call: Call, thread: int, op: int) -> Running:
        thread, main = call.thread or thread, self.sample.stream
        self.now += self.jitter(call.lead)
        if call.wait == "join":
            if self.unjoined:
                self.wait_in_stream(main, self.unjoined.popleft(), thread, op)
            return
        collective = call.work[0] if call.work and call.work[0].members else None
        if collective:
            self.wait_in_stream(collective.stream, self.record(main, thread, op), thread, op)
        step_end = self.record(main, thread, op) if call.wait == "last step" else None
        own, start, lane = self.next_id(), self.now, (self.sample.process, thread)
        in_runtime = call.event.category.startswith("cuda_")
        for child in call.children:
            yield from self.run_call(child, thread, op if in_runtime else own)
        self.now += self.jitter(call.tail)
        if call.work:
            self.flow("s", own, lane, start)
        for work in call.work:
            yield from self.launch(work, self.now, own, op)
        if call.wait:
            self.wait_on_host(call.wait, own, start)
        args = (
            f'"External id": {op}, "correlation": {own}' if in_runtime else f'"External id": {own}'
        )
        self.write(call.event, args, lane, start, self.now)
        self.now += 0.01
        self.last_step = step_end or self.last_step
        if collective:
            self.unjoined.append(self.record(collective.stream, thread, op))

    def run(self, steps: list[Call]) -> Running:
        thread = self.sample.step.thread or 0
        for number, step in enumerate([steps[0]] * WARM_UP + steps):
            if number == WARM_UP:
                self.capturing = True
                self.lines += [line for start, line in self.earlier_work if start >= self.now]
            marker = Event(f"ProfilerStep#{number}", "user_annotation")
            yield from self.run_call(replace(step, event=marker), thread, 0)
            self.step_ends.append(max(self.now, *self.free.values()))
        # The profiler waits for the device when it stops.
        stop = Event(self.sample.runtime + "DeviceSynchronize", "cuda_runtime")
        yield from self.run_call(Call(stop, 50, 5, wait="device"), thread, 0)


@dataclass
class Timeline:
    ranks: list[Rank]

    @property
    def step_ms(self) -> float:
        """The mean time from the end of one step to the end of the next."""
        ends = [max(ends) for ends in zip(*(rank.step_ends for rank in self.ranks), strict=True)]
        return float(ends[-1] - ends[WARM_UP - 1]) / (len(ends) - WARM_UP) / 1000

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        for number, rank in enumerate(self.ranks):
            head = {
                "schemaVersion": 1,
                "deviceProperties": rank.sample.properties,
                "baseTimeNanoseconds": 1767189312000000000,
            }
            if len(self.ranks) > 1:
                job = {"backend": "nccl", "rank": number, "world_size": len(self.ranks)}
                head["distributedInfo"] = job
            events = ",\n".join(rank.lines)
            text = f'{json.dumps(head)[:-1]}, "traceEvents": [\n{events}\n]}}'
            (folder / f"rank{number}.json.gz").write_bytes(gzip.compress(text.encode(), 1))


def lay_out(
    sample: Sample, steps: list[list[Call]], seed: int, logs_syncs: bool, writes: bool
) -> Timeline:
    """Takes each rank's steps. A rank is laid out until it needs to know when a collective ends."""
    ranks = [Rank(sample, seed + number, logs_syncs, writes) for number in range(len(steps))]
    running = [rank.run(own) for rank, own in zip(ranks, steps, strict=True)]
    waiting = {number: next(run, None) for number, run in enumerate(running)}
    while offers := {number: offer for number, offer in waiting.items() if offer}:
        members = next(
            group
            for group, _, _ in offers.values()
            if all(member in offers and offers[member][0] == group for member in group)
        )
        end = max(offers[member][1] for member in members) + offers[members[0]][2]
        for member in members:
            try:
                waiting[member] = running[member].send(end + ranks[member].choose.random())
            except StopIteration:
                waiting[member] = None
    return Timeline(ranks)
