"""Random profiles, against slow and plain versions of the same definitions."""

import random
from collections import Counter

import pytest

from support.program import PARTS, ask, pick
from support.xplane import Space

KERNELS = {"gemm": "compute", "relu": "compute", "ncclKernel": "communication", "MemcpyD2D": "copy"}


def shuffle_events(space, rng):
    for plane in space.message.planes:
        for line in plane.lines:
            events = [type(event).FromString(event.SerializeToString()) for event in line.events]
            rng.shuffle(events)
            line.ClearField("events")
            line.events.extend(events)


@pytest.mark.parametrize("seed", range(25))
def test_breakdown_against_painting_each_millisecond(tmp_path, seed):
    rng = random.Random(seed)
    space = Space()
    length = 200
    active = [set() for _ in range(length)]

    def place(part, add):
        at = rng.randrange(10)
        while (duration := rng.randrange(1, 12)) + at < length:
            chosen = add(at, duration) or part
            for instant in range(at, at + duration):
                active[instant].add(chosen)
            at += duration + rng.choice([0, 0, 1, 5, 30])

    def add_kernel(stream, at, duration):
        name = rng.choice(list(KERNELS))
        space.stream(stream).add(name, at, duration)
        return KERNELS[name]

    def add_range(name, at, duration):
        space.thread().add(name, at, duration)

    for stream in range(rng.randrange(1, 4)):
        place(None, lambda at, duration, stream=stream: add_kernel(stream, at, duration))
    space.thread().add("PjitFunction(f)", length, 1)
    place("input", lambda at, duration: add_range("get_batch", at, duration))
    place(
        "compile",
        lambda at, duration: space.thread("compiler").add("XlaCompile", at, duration) and None,
    )
    cuts = sorted(rng.sample(range(length), 6))
    for number, (start, end) in enumerate(zip(cuts[::2], cuts[1::2], strict=True)):
        space.plane("/device:GPU:0").line("Steps").add(str(number), start, end - start)
    shuffle_events(space, rng)
    path = space.write(tmp_path)

    precedence = ["compute", "communication", "copy", "compile", "input"]
    painted = [next((part for part in precedence if part in now), "other") for now in active]
    steps = ask("steps", path).steps
    for step, start, end in zip(steps, cuts[::2], cuts[1::2], strict=True):
        counts = Counter(painted[start:end])
        assert pick(step, *PARTS) == tuple(counts[part.removesuffix("_ms")] for part in PARTS)
    (device,) = ask("devices", path).devices
    assert device["busy_ms"] == sum(part in precedence[:3] for part in painted)
    assert device["communication_ms"] == sum("communication" in now for now in active)
    assert device["exposed_communication_ms"] == painted.count("communication")


@pytest.mark.parametrize("seed", range(25))
def test_self_time_against_the_tree_that_made_it(tmp_path, seed):
    rng = random.Random(seed)
    space = Space()
    self_ms, counts = Counter(), Counter()

    def fill(start, end, depth):
        """Adds sibling ops, and returns the time that they cover."""
        covered = 0
        while start < end and (depth == 0 or rng.random() < 0.8):
            duration = rng.randint(1, end - start)
            name = f"op.{rng.randrange(6)}"
            space.tpu_op(name, start, duration)
            inside = fill(start + rng.randrange(2), start + duration - 1, depth + 1)
            self_ms[name] += duration - inside
            counts[name] += 1
            covered += duration
            start += duration + rng.randrange(3)
        return covered

    busy = fill(0, 400, 0)
    shuffle_events(space, rng)
    path = space.write(tmp_path)
    ops = ask("ops", path).ops
    assert {op["op"]: pick(op, "self_ms", "count") for op in ops} == {
        name: (self_ms[name], counts[name]) for name in counts
    }
    assert ask("devices", path).devices[0]["busy_ms"] == busy


@pytest.mark.slow
def test_one_line_of_many_chunks(tmp_path):
    space = Space()
    count = 60_000
    for i in range(count):
        space.kernel(
            f"kernel_{i % 7}", i / 100, 0.005, launched=i / 100 - 0.002, hlo_op=f"op.{i % 7}"
        )
    path = space.write(tmp_path)
    assert path.stat().st_size > 4 << 20
    kernels = ask("kernels", path).kernels
    assert {k["kernel"]: k["count"] for k in kernels} == Counter(
        f"kernel_{i % 7}" for i in range(count)
    )
    events = ask("events", path, "--filter", "kernel_3").events
    assert {event["start_ps"] - event["cause_start_ps"] for event in events} == {2_000_000}
