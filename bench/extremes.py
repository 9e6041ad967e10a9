"""Profiles of shapes that would make a careless reader slow, in each format."""

import functools
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from synthetic import Plane


class Span(NamedTuple):
    name: str
    start: int  # Microseconds.
    end: int
    thread: int = 7  # Or a kernel's stream.


# Takes an index and the count. Each range launches one kernel, 1 us after it starts.
SHAPES: dict[str, Callable[[int, int], tuple[Span, Span]]] = {
    "deep": lambda i, n: (
        Span(f"level{i % 7}", 10 * i, 20 * n - 10 * i),
        Span("gemm", 10 * i + 5, 10 * i + 9),
    ),
    "distinct": lambda i, _: (
        Span(f"range{i}x", 10 * i, 10 * i + 4),
        Span(f"kernel{i}x", 10 * i + 5, 10 * i + 9),
    ),
    "overlapping": lambda i, n: (
        Span(f"range{i % 7}x", 10 * i, 10 * (n + i)),
        Span(f"kernel{i % 7}", 10 * i + 5, 10 * (n + i)),
    ),
    "threads": lambda i, n: (
        Span(f"range{i % 7}x", 10 * i, 10 * i + 4, thread=100 + i % (n // 100)),
        Span("gemm", 10 * i + 5, 10 * i + 9),
    ),
}
Pairs = Iterator[tuple[int, tuple[Span, Span]]]


def _json(pairs: Pairs, path: Path) -> None:
    def event(category: str, span: Span, **args: int) -> str:
        place = 0 if category == "kernel" else 9
        time = {"ts": 10**9 + span.start, "dur": span.end - span.start}
        known = {"ph": "X", "cat": category, "name": span.name, "pid": place, "tid": span.thread}
        return json.dumps(known | time | {"args": args})

    events = []
    for number, (scope, kernel) in pairs:
        launch = Span("cudaLaunchKernel", scope.start + 1, scope.start + 2, scope.thread)
        events += [
            event("user_annotation", scope),
            event("cuda_runtime", launch, correlation=number),
            event("kernel", kernel, correlation=number, device=0, stream=7),
        ]
    path.write_text('{"traceEvents": [\n' + ",\n".join(events) + "\n]}")


def _xplane(pairs: Pairs, path: Path) -> None:
    host, gpu = Plane("/host:CPU"), Plane("/device:GPU:0")
    stream = gpu.message.lines.add(name="Stream #7")
    thread_of = functools.cache(lambda number: host.message.lines.add(name="python", id=number))
    ids: dict[str, int] = {}
    for number, (scope, kernel) in pairs:
        launch = Span("cuLaunchKernel", scope.start + 1, scope.start + 2)
        thread = thread_of(scope.thread)
        for plane, line, span in (
            (host, thread, scope),
            (host, thread, launch),
            (gpu, stream, kernel),
        ):
            if span.name not in ids:
                ids[span.name] = plane.event_id(span.name)
            time = {"offset_ps": span.start * 10**6, "duration_ps": (span.end - span.start) * 10**6}
            event = line.events.add(metadata_id=ids[span.name], **time)
            if span is not scope:
                event.stats.add(metadata_id=plane.stat_id("correlation_id"), int64_value=number)
        event.stats.add(metadata_id=gpu.stat_id("kernel_details"), str_value="regs:32")
    path.write_bytes(b"".join(host.parts() + gpu.parts()))


def _sqlite(pairs: Pairs, path: Path) -> None:
    strings = {"cudaLaunchKernel": 0}
    tables = {
        "StringIds": "value, id",
        "NVTX_EVENTS": "start, end, text, eventType, globalTid",
        "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, nameId, correlationId, globalTid",
        "CUPTI_ACTIVITY_KIND_KERNEL": "start, end, demangledName, correlationId",
    }
    ranges, launches, kernels = [], [], []
    for number, (scope, kernel) in pairs:
        name = strings.setdefault(kernel.name, len(strings))
        ranges.append((1000 * scope.start, 1000 * scope.end, scope.name, 59, scope.thread))
        launched = 1000 * scope.start + 1000
        launches.append((launched, launched + 1000, 0, number, scope.thread))
        kernels.append((1000 * kernel.start, 1000 * kernel.end, name, number))
    contents: list[list[tuple[object, ...]]] = [
        [*strings.items()],
        [*ranges],
        [*launches],
        [*kernels],
    ]
    with closing(sqlite3.connect(path)) as database, database:
        for (table, columns), rows in zip(tables.items(), contents, strict=True):
            database.execute(f"CREATE TABLE {table} ({columns})")
            database.executemany(
                f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
            )


FORMS = {"xplane": _xplane, "json": _json, "sqlite": _sqlite}


def write(path: Path, form: str, shape: str, count: int) -> Path:
    """That many ranges, launches and kernels."""
    FORMS[form](((i + 1, SHAPES[shape](i, count)) for i in range(count)), path)
    return path
