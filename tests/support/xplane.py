"""Writes XPlane profiles. Times are in milliseconds."""

from inputs import field_header, varint
from xspace_schema import XSpace

MS = 10**9


class Line:
    def __init__(self, plane, message):
        self.plane, self.message = plane, message

    def add(self, name, start, duration, metadata=None, **stats):
        event = self.message.events.add(
            metadata_id=self.plane.event_id(name, metadata or {}),
            offset_ps=round(start * MS),
            duration_ps=round(duration * MS),
        )
        self.plane.add_stats(event.stats, stats)
        return event


class Plane:
    def __init__(self, message):
        self.message = message
        self.event_ids, self.stat_ids, self.lines = {}, {}, {}

    def line(self, name, **fields):
        if name not in self.lines:
            fields.setdefault("id", len(self.lines) + 1)
            self.lines[name] = Line(self, self.message.lines.add(name=name, **fields))
        return self.lines[name]

    def stat_id(self, name):
        if name not in self.stat_ids:
            entry = self.message.stat_metadata.add(key=len(self.stat_ids) + 1)
            entry.value.id, entry.value.name = entry.key, name
            self.stat_ids[name] = entry.key
        return self.stat_ids[name]

    def event_id(self, name, stats):
        key = (name, *stats.items())
        if key not in self.event_ids:
            entry = self.message.event_metadata.add(key=len(self.event_ids) + 1)
            entry.value.id, entry.value.name = entry.key, name
            self.add_stats(entry.value.stats, stats)
            self.event_ids[key] = entry.key
        return self.event_ids[key]

    def add_stats(self, target, stats):
        for name, value in stats.items():
            kinds = {int: "int64", float: "double", str: "str", bytes: "bytes"}
            kind = "uint64" if type(value) is int and value >= 2**63 else kinds[type(value)]
            target.add(metadata_id=self.stat_id(name), **{f"{kind}_value": value})


class Space:
    def __init__(self):
        self.message = XSpace()
        self.planes = {}
        self.launches = 0

    def plane(self, name, **stats):
        if name not in self.planes:
            self.planes[name] = Plane(self.message.planes.add(name=name))
        plane = self.planes[name]
        plane.add_stats(plane.message.stats, stats)
        return plane

    def thread(self, name="python"):
        return self.plane("/host:CPU").line(name)

    def stream(self, number=1, device=0):
        return self.plane(f"/device:GPU:{device}").line(f"Stream #{number}")

    def tpu(self, line, device=0):
        return self.plane(f"/device:TPU:{device}").line(line)

    def step(self, number, start, duration, kind="train"):
        self.thread().add(kind, start, duration, _r=1, step_num=number)

    def kernel(self, kernel, start, duration, launched=None, stream=1, device=0, **stats):
        """A kernel or, with memcpy_details, a copy; and its launch if `launched` gives a time."""
        self.launches += 1
        if "memcpy_details" not in stats:
            stats.setdefault("kernel_details", "regs:32 grid:8,1,1 block:128,1,1")
        if launched is not None:
            self.thread().add("cuLaunchKernel", launched, 0.001, correlation_id=self.launches)
        line = self.stream(stream, device)
        line.add(kernel, start, duration, correlation_id=self.launches, **stats)

    def tpu_op(self, name, start, duration, category="loop fusion", device=0, **metadata):
        metadata = {"hlo_category": category, "program_id": 7, **metadata}
        return self.tpu("XLA Ops", device).add(f"%{name} = f32[] op()", start, duration, metadata)

    def tpu_run(self, start, duration, program="jit_step(7)", device=0, **stats):
        self.tpu("XLA Modules", device).add(program, start, duration, **stats)

    def cpu_op(self, name, start, duration, run, program=("jit_step", 7), thread="pool", **stats):
        stats |= {"hlo_op": name, "hlo_module": program[0], "program_id": program[1]}
        if run is not None:
            stats["run_id"] = run
            if "_p" not in stats:
                self.launches += 1
                stats |= {"_pt": 0, "_p": 10**9 + self.launches}
                self.thread(thread).add(f"end: {name}", start, 0, _ct=0, _c=stats["_p"])
        self.thread(thread).add(name, start, duration, **stats)

    def hlo(self, program, proto):
        self.plane("/host:metadata").event_id(program, {"Hlo Proto": proto})

    def bytes(self):
        return self.message.SerializeToString()

    def write(self, folder, host="host"):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{host}.xplane.pb"
        path.write_bytes(self.bytes())
        return path


def message(*fields):
    """Protobuf from (number, value) pairs, where a value is an integer, text or bytes."""
    out = b""
    for number, value in fields:
        if isinstance(value, int):
            out += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += field_header(number, len(data)) + data
    return out


def instruction(name, opcode, op_name="", source=("", 0), calls=(), kind=""):
    metadata = message((2, op_name), (3, source[0]), (4, source[1]))
    called = b"".join(map(varint, calls))
    return message((1, name), (2, opcode), (7, metadata), (11, kind), (38, called))


def hlo_proto(computations):
    """Takes the instructions of each computation, by its id."""
    parts = [
        (3, message((5, number), *((2, item) for item in instructions)))
        for number, instructions in computations.items()
    ]
    return message((1, message((1, "module"), *parts)))


def gpu_job(steps=4):
    """Each 10 ms step computes for 6 ms, from 2 ms in."""
    space = Space()
    for step in range(steps):
        start = 10 * step
        space.step(step, start, 10)
        space.kernel("gemm", start + 2, 4, launched=start + 1, tf_op="dense/MatMul:MatMul")
        space.kernel("relu", start + 6, 2, launched=start + 1.5, tf_op="dense/Relu:Relu")
    return space


def fields_of(data):
    """The values of a message of varints and bytes, by field."""
    fields, rest = {}, iter(data)

    def number(byte):
        return byte if byte < 128 else byte - 128 + (number(next(rest)) << 7)

    for first in rest:
        tag, value = number(first), number(next(rest))
        if tag & 7 == 2:
            value = bytes(next(rest) for _ in range(value))
        fields.setdefault(tag >> 3, []).append(value)
    return fields
