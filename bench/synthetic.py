"""Large XPlane files with answers that are known by arithmetic, encoded a column at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inputs import field_header, varint
from xspace_schema import XSpace

Numbers = NDArray[np.int64]
Bytes = NDArray[np.uint8]

OPS = 500
OP_PS = 20_000_000
GAP_PS = 10**9
STEP_PS = OPS * OP_PS + GAP_PS  # 10 ms of ops, and a gap of 1 ms.
_OPS_AT_ONCE = 500_000


def _constant(data: bytes, rows: int) -> Bytes:
    return np.broadcast_to(np.frombuffer(data, np.uint8), (rows, len(data)))


def _integers(field: int, values: Numbers) -> Bytes:
    """All as wide as the largest, which protobuf allows."""
    width = len(varint(int(values.max())))
    out = np.full((len(values), 1 + width), field << 3, np.uint8)
    for i in range(width):
        out[:, 1 + i] = values >> 7 * i & 0x7F | (0x80 if i + 1 < width else 0)
    return out


def _message(field: int, parts: list[Bytes]) -> Bytes:
    header = field_header(field, sum(part.shape[1] for part in parts))
    return np.hstack([_constant(header, len(parts[0])), *parts])


class Plane:
    def __init__(self, name: str) -> None:
        self.message = XSpace().planes.add(name=name)
        self.lines: list[bytes] = []
        self._stat_ids: dict[str, int] = {}

    def stat_id(self, name: str) -> int:
        if name not in self._stat_ids:
            entry = self.message.stat_metadata.add(key=len(self._stat_ids) + 1)
            entry.value.id, entry.value.name = entry.key, name
            self._stat_ids[name] = entry.key
        return self._stat_ids[name]

    def event_id(self, name: str, **stats: str | int) -> int:
        entry = self.message.event_metadata.add(key=len(self.message.event_metadata) + 1)
        entry.value.id, entry.value.name = entry.key, name
        for stat, value in stats.items():
            kind = "str_value" if isinstance(value, str) else "int64_value"
            entry.value.stats.add(metadata_id=self.stat_id(stat), **{kind: value})
        return int(entry.key)

    def events(self, ids: Any, starts: Numbers, duration: int, **stats: Any) -> bytes:
        """A stat is integers, or a pair of "text" and the ids of strings."""
        rows = len(starts)
        parts = [_integers(i, np.broadcast_to(v, rows)) for i, v in enumerate((ids, starts), 1)]
        parts.append(_constant(b"\x18" + varint(duration), rows))
        for name, value in stats.items():
            field, numbers = (7, value[1]) if isinstance(value, tuple) else (4, value)
            key = _constant(b"\x08" + varint(self.stat_id(name)), rows)
            parts.append(_message(4, [key, _integers(field, np.broadcast_to(numbers, rows))]))
        return _message(4, parts).tobytes()

    def add_line(self, name: str, batches: Iterable[bytes]) -> None:
        head = type(self.message)().lines.add(id=len(self.lines) + 1, name=name)
        parts = [head.SerializeToString(), *batches]
        self.lines += [field_header(3, sum(map(len, parts))), *parts]

    def parts(self) -> list[bytes]:
        name = type(self.message)(name=self.message.name).SerializeToString()
        parts = [name, *self.lines, self.message.SerializeToString()]
        return [field_header(1, sum(map(len, parts))), *parts]


def _ops(steps: int, in_step: int = OPS) -> Iterator[tuple[Numbers, Numbers, Numbers]]:
    """Each op's number in the capture, its place in its step, and its start."""
    for first in range(0, steps * in_step, _OPS_AT_ONCE):
        number = np.arange(first, min(steps * in_step, first + _OPS_AT_ONCE))
        step, place = np.divmod(number, in_step)
        yield number, place, (1 + step) * (in_step * OP_PS + GAP_PS) + place * OP_PS


def _write(planes: list[Plane], target: Path) -> None:
    unfinished = target.with_suffix(".tmp")
    with unfinished.open("wb") as out:
        for plane in planes:
            out.writelines(plane.parts())
    unfinished.rename(target)


def one_tpu_line(steps: int, target: Path, loops: int = 1) -> None:
    """Nearly every event is in one line. In each step, the program runs its ops `loops` times."""
    tpu = Plane("/device:TPU:0")
    for i in range(OPS):
        scope = f"jit(step)/layer_{i // 20}/dot_general:"
        known = {"hlo_category": "convolution fusion", "tf_op": scope}
        tpu.event_id(f"%fusion.{i} = f32[] op()", program_id=7, flops=10**9, **known)

    def timed(ids: Any, starts: Numbers, duration: int) -> bytes:
        clock = {"device_offset_ps": starts, "device_duration_ps": duration}
        return tpu.events(ids, starts, duration, **clock)

    step_ps = loops * OPS * OP_PS
    starts = (1 + np.arange(steps)) * (step_ps + GAP_PS)
    tpu.add_line("XLA Modules", [timed(tpu.event_id("jit_step(7)"), starts, step_ps)])
    ops = _ops(steps, loops * OPS)
    tpu.add_line("XLA Ops", (timed(1 + place % OPS, start, OP_PS) for _, place, start in ops))
    _write([tpu], target)


def gpu_with_many_stats(steps: int, target: Path) -> None:
    """As XLA records NVIDIA GPUs: each kernel has a launch and ten stats."""
    gpu, host = Plane("/device:GPU:0"), Plane("/host:CPU")
    for i in range(OPS):
        gpu.event_id(f"loop_fusion_{i}")

    def texts(pattern: str) -> Numbers:
        return np.array([gpu.stat_id(pattern.format(i, i // 20)) for i in range(OPS)])

    described = {
        "hlo_op": texts("fusion.{0}"),
        "hlo_module": texts("jit_step"),
        "name": texts("jit(step)/layer_{1}/mul"),
        "kernel_details": texts("regs:32 static_shared:0 grid:{1}1,1,1 block:128,1,1 occ_pct:75"),
    }
    kernels = (
        gpu.events(
            1 + place,
            start,
            OP_PS,
            correlation_id=1 + number,
            scope_range_id=1 + number,
            program_id=7,
            context_id=1,
            device_id=0,
            cuda_graph_id=0,
            **{name: ("text", ids[place]) for name, ids in described.items()},
        )
        for number, place, start in _ops(steps)
    )
    gpu.add_line("Stream #7(Compute)", kernels)
    launch, numbers = host.event_id("cuLaunchKernel"), np.arange(steps)
    starts = (1 + numbers) * STEP_PS - 2 * OP_PS
    markers = host.events(host.event_id("train"), starts, STEP_PS, _r=1, step_num=numbers)
    launches = (
        host.events(launch, start - OP_PS, OP_PS // 4, correlation_id=1 + number)
        for number, _, start in _ops(steps)
    )
    host.add_line("python", [markers, *launches])
    _write([gpu, host], target)
