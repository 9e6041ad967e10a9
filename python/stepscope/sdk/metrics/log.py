"""Encodes metrics as JSON lines, and holds them until they are stored."""

import json
import math
import os
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from stepscope.sdk.base.problems import Problems
from stepscope.sdk.base.storage import Store
from stepscope.sdk.config.encoding import nonfinite_name

# A line's flags, as fragments of JSON. Lines are built as text because `json.dumps` is too slow.
DISTURBED = ',"disturbed":true'
WARMUP = ',"warmup":true'
INITIAL = ',"initial":true'
# The time of logging by `time.perf_counter`, the step, its kind, the flags and the values.
Row = tuple[float, int | None, str | None, str, dict[str, float]]

LONGEST_QUEUE = 2_000_000
_LARGEST_BACKLOG_BYTES = 256 << 20
_ROWS_PER_BATCH = 1000


class _Quoted(dict[str | None, str]):
    def __missing__(self, text: str | None) -> str:
        quoted = self[text] = json.dumps(text and text.encode(errors="replace").decode())
        return quoted


@dataclass
class _Segment:
    name: str
    content: bytearray = field(default_factory=bytearray)
    stored: int = 0


class MetricLog:
    def __init__(self, segment_bytes: int, problems: Problems) -> None:
        self.rows: deque[Row | str] = deque()  # A string is a line that is encoded already.
        self._segment_bytes = segment_bytes
        self._problems = problems
        self._epoch = time.time() - time.perf_counter()
        self._start = f"{time.time_ns() // 1000}.{os.getpid()}"
        self.quoted = _Quoted()
        self._lock = threading.Lock()
        self._count = 0
        self._segments: deque[_Segment] = deque()

    def members(self, values: dict[str, float]) -> str:
        """Encodes the values as members of a JSON object, each with a comma before it."""
        members = ""
        for name, value in values.items():
            if math.isfinite(value):
                members += f",{self.quoted[name]}:{value!r}"
            else:
                members += f',{self.quoted[name]}:"{nonfinite_name(value)}"'
        return members

    def line(self, at: float, step: int | None, kind: str | None, flags: str, members: str) -> str:
        # Formatting an integer is several times faster than formatting a float.
        time = str(int((self._epoch + at) * 1e6))
        return (
            f'{{"time":{time[:-6]}.{time[-6:]},"step":{"null" if step is None else step},'
            f'"kind":{self.quoted[kind]}{flags},"values":{{{members}}}}}\n'
        )

    def _next_line(self) -> str:
        row = self.rows.popleft()
        if isinstance(row, str):
            return row
        at, step, kind, flags, values = row
        return self.line(at, step, kind, flags, self.members(values)[1:])

    def encode(self) -> None:
        with self._lock:
            for left in range(len(self.rows), 0, -_ROWS_PER_BATCH):
                if not self._segments or len(self._segments[-1].content) >= self._segment_bytes:
                    self._segments.append(_Segment(f"{self._start}-{self._count:06}.jsonl"))
                    self._count += 1
                lines = [self._next_line() for _ in range(min(left, _ROWS_PER_BATCH))]
                self._segments[-1].content += "".join(lines).encode()
            while len(self._segments) * self._segment_bytes > _LARGEST_BACKLOG_BYTES:
                self._segments.popleft()
                self._problems.note("metrics-dropped", "the oldest unstored metrics were dropped")

    def unstore(self, store: Store, rank: int) -> None:
        """Removes the stored files so that they are stored anew, if all are still in memory."""
        with self._lock:
            segments = list(self._segments) if len(self._segments) == self._count else []
        for segment in segments:
            store.remove(f"metrics/{rank}/{segment.name}")
            segment.stored = 0

    def store(self, store: Store, rank: int) -> None:
        self.encode()
        with self._lock:
            unstored = [s for s in self._segments if s.stored < len(s.content)]
        for segment in unstored:
            content = bytes(segment.content)
            store.extend(f"metrics/{rank}/{segment.name}", content)
            segment.stored = len(content)
        with self._lock:
            while len(self._segments) > 1:
                if self._segments[0].stored < len(self._segments[0].content):
                    break
                self._segments.popleft()
