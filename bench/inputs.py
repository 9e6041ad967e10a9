"""Large inputs, made by repeating the events of a real profile one copy after another."""

import re
import shutil
import sqlite3
from pathlib import Path
from typing import Any

from xspace_schema import XSpace

ID_STATS = {"_p", "_c", "run_id", "correlation_id"}


def varint(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def field_header(number: int, length: int) -> bytes:
    return varint(number << 3 | 2) + varint(length)


def add_to_stat(stat: Any, amount: int) -> None:
    """Wraps around, as a 64-bit id would."""
    if stat.WhichOneof("value") == "uint64_value":
        stat.uint64_value = (stat.uint64_value + amount) % 2**64
    else:
        stat.int64_value = (stat.int64_value + amount + 2**63) % 2**64 - 2**63


def repeated_line(line: Any, names: dict[int, str], copies: int, period_ps: int) -> list[bytes]:
    """Each copy is later by the period, on both of a TPU's clocks, and has ids of its own."""
    body = type(line)(events=line.events)
    line.ClearField("events")
    events = list(body.events)
    advances = {"device_offset_ps": period_ps} | dict.fromkeys(ID_STATS, 1 << 44)
    stats = [
        (stat, advances[names[stat.metadata_id]])
        for event in events
        for stat in event.stats
        if names.get(stat.metadata_id) in advances
    ]
    parts = [line.SerializeToString()]
    for _ in range(copies):
        parts.append(body.SerializeToString())
        for event in events:
            event.offset_ps += period_ps
        for stat, amount in stats:
            add_to_stat(stat, amount)
    return [field_header(3, sum(map(len, parts))), *parts]


def repeat_xplane(original: bytes, copies: int, target: Path) -> None:
    space = XSpace.FromString(original)
    period_ps = 10**9 + max(
        line.timestamp_ns * 1000 + event.offset_ps + event.duration_ps
        for plane in space.planes
        for line in plane.lines
        for event in line.events
    )
    unfinished = target.with_suffix(".tmp")
    with unfinished.open("wb") as out:
        for plane in space.planes:
            names = {entry.key: entry.value.name for entry in plane.stat_metadata}
            if plane.name == "/host:metadata":
                # xprof-rs refuses 64-bit keys. Recent files use a counter, as here.
                for number, entry in enumerate(plane.event_metadata, 1):
                    entry.key = entry.value.id = number
            parts = [type(plane)(id=plane.id, name=plane.name).SerializeToString()]
            for line in plane.lines:
                parts += repeated_line(line, names, copies, period_ps)
            for field in ("id", "name", "lines"):
                plane.ClearField(field)
            parts.append(plane.SerializeToString())
            out.writelines([field_header(1, sum(map(len, parts))), *parts])
    unfinished.rename(target)


def repeat_kineto(original: str, copies: int) -> str:
    """Edits the text, to keep Kineto's own layout. Each copy has its own times, ids and steps."""
    start = original.index("[", original.index('"traceEvents"')) + 1
    end = re.compile(r"\}\s*\],").search(original, start)
    assert end is not None
    events = original[start : end.start() + 1]
    times = [int(digits) for digits in re.findall(r'"ts": (\d+)', events)]
    advances = {
        '"ts": ': max(times) - min(times) + 1000,
        "ProfilerStep#": len(set(re.findall(r"ProfilerStep#\d+", events))),
    } | dict.fromkeys(['"correlation": ', '"External id": ', '"id": '], 1_000_000)
    numbered = re.compile(f"({'|'.join(advances)})(\\d+)")

    def copy(number: int) -> str:
        return numbered.sub(lambda m: m[1] + str(int(m[2]) + number * advances[m[1]]), events)

    return original[:start] + ",".join(map(copy, range(copies))) + original[end.start() + 1 :]


def repeat_nsight(original: Path, kernels: int, operators: bool, target: Path) -> None:
    """Until it has that many kernels. Each copy has its own times and correlation ids."""
    unfinished = target.with_suffix(".tmp")
    shutil.copyfile(original, unfinished)
    database = sqlite3.connect(unfinished)
    database.execute("PRAGMA journal_mode = OFF")
    if not operators:
        database.execute("DELETE FROM NVTX_EVENTS WHERE text LIKE '%op_id = %'")
    calls = "SELECT max(end), max(correlationId) + 1 FROM CUPTI_ACTIVITY_KIND_RUNTIME"
    period, ids = database.execute(calls).fetchone()
    (count,) = database.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL").fetchone()
    advances = {"start": period + 10**9, "end": period + 10**9, "correlationId": ids}
    kinds = ["KERNEL", "RUNTIME", "MEMCPY", "MEMSET"]
    for table in ["NVTX_EVENTS", *(f"CUPTI_ACTIVITY_KIND_{kind}" for kind in kinds)]:
        columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
        (last,) = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
        values = ", ".join(f'"{c}" + :n * {advances[c]}' if c in advances else c for c in columns)
        database.executemany(
            f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last or 0}",
            ({"n": copy} for copy in range(1, -(-kernels // count))),
        )
    database.commit()
    database.close()
    unfinished.rename(target)
