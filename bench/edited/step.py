"""A step as a tree of host calls. It holds durations but no clock times, so it can be edited."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

Args = dict[str, Any]


@dataclass(frozen=True)
class Event:
    """Times are in microseconds, as in Kineto's JSON."""

    name: str
    category: str
    args: Args = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        """The start of the event's JSON, up to where more arguments can follow."""
        head = json.dumps({"ph": "X", "cat": self.category, "name": self.name, "args": self.args})
        return head[:-2] + ", " * bool(self.args)


@dataclass(frozen=True)
class Work:
    event: Event
    stream: int
    duration: float
    members: tuple[int, ...] = ()  # The ranks of a collective.

    @property
    def computes(self) -> bool:
        return self.event.category == "kernel" and not self.members


@dataclass(frozen=True)
class Call:
    event: Event
    lead: float = 0  # The host's time between the previous call and this one.
    tail: float = 0  # Its own time after its last child.
    children: tuple["Call", ...] = ()
    work: tuple[Work, ...] = ()
    # What the host then waits for: the main stream, all streams, or the end of the step before.
    # A join makes the main stream wait for the oldest collective that it has not yet waited for.
    wait: Literal["", "stream", "device", "last step", "join"] = ""
    thread: int | None = None  # The caller's, unless it is given.

    def walk(self) -> Iterator["Call"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def all_work(self) -> list[Work]:
        return [work for call in self.walk() for work in call.work]

    def host_time(self) -> float:
        return sum(call.lead + call.tail for call in self.walk())

    def compute_time(self) -> float:
        return sum(work.duration for work in self.all_work() if work.computes)

    def only_computes(self) -> bool:
        return not any(call.wait or any(w.members for w in call.work) for call in self.walk())

    def operators(self) -> list["Call"]:
        """The outermost calls that are not annotations."""
        if self.event.category != "user_annotation":
            return [self]
        return [op for child in self.children for op in child.operators()]

    def edit(self, change: Callable[["Call"], "Call"]) -> "Call":
        return change(replace(self, children=tuple(c.edit(change) for c in self.children)))

    def edit_work(self, change: Callable[[Work], Work]) -> "Call":
        return self.edit(lambda call: replace(call, work=tuple(map(change, call.work))))

    def edit_operators(self, change: Callable[["Call"], Sequence["Call"]]) -> "Call":
        children: list[Call] = []
        for child in self.children:
            is_range = child.event.category == "user_annotation"
            children += [child.edit_operators(change)] if is_range else change(child)
        return replace(self, children=tuple(children))

    def scale_compute(self, factor: float) -> "Call":
        return self.edit_work(
            lambda w: replace(w, duration=w.duration * factor) if w.computes else w
        )

    def insert(self, place: float, *calls: "Call") -> "Call":
        """The place runs from 0, before the first child, to 1, after the last."""
        if place in (0, 1):
            children = (*self.children, *calls) if place else (*calls, *self.children)
            return replace(self, children=children)
        operators = self.operators()
        target = operators[int(place * len(operators))]
        return self.edit_operators(lambda op: [op, *calls] if op is target else [op])


JOIN = Call(Event("", ""), wait="join")


def annotation(name: str, duration: float, *children: Call) -> Call:
    return Call(Event(name, "user_annotation"), 3, duration, children)


def operator(name: str, *children: Call) -> Call:
    return Call(Event(name, "cpu_op"), 3, 3, children)
