"""Writes what Nsight Systems and nsys-jax write. Times are in microseconds."""

import io
import lzma
import sqlite3
import zipfile

from support.xplane import message

US = 1000
SECRET = "token-that-must-not-leak"


class Export:
    def __init__(self, process=77, start_ns=1_800_000_000 * 10**9):
        self.process = process
        self.strings = {}
        self.launches = 0
        self.tables = {
            "TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": start_ns}],
            "TARGET_INFO_SYSTEM_ENV": [{"name": "Environment", "value": SECRET}],
        }
        self.string(f"TOKEN={SECRET}")

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def thread(self, number=1):
        return 1 << 48 | self.process << 24 | number

    def add(self, table, start, duration, **row):
        end = None if duration is None else (start + duration) * US
        self.tables.setdefault(table, []).append({"start": start * US, "end": end} | row)

    def range(self, text, start, duration, thread=1):
        label = {"text": text} if len(text) % 2 else {"textId": self.string(text)}
        self.add(
            "NVTX_EVENTS", start, duration, eventType=59, globalTid=self.thread(thread), **label
        )

    def launch(self, start, name="cudaLaunchKernel", thread=1):
        self.launches += 1
        ids = {"globalTid": self.thread(thread), "correlationId": self.launches}
        self.add("CUPTI_ACTIVITY_KIND_RUNTIME", start, 1, nameId=self.string(name), **ids)

    def kernel(self, name, start, duration, table="KERNEL", device=0, stream=7, **more):
        """It belongs to the latest launch."""
        ids = {"globalPid": self.thread(0), "correlationId": self.launches}
        where = {"deviceId": device, "streamId": stream, "demangledName": self.string(name)}
        self.add(f"CUPTI_ACTIVITY_KIND_{table}", start, duration, **ids, **where, **more)

    def write(self, folder, name="events"):
        path = folder / f"{name}.sqlite"
        strings = [{"id": number, "value": text} for text, number in self.strings.items()]
        database = sqlite3.connect(path)
        for table, rows in ({"StringIds": strings} | self.tables).items():
            names = sorted({name for row in rows for name in row})
            database.execute(f"CREATE TABLE {table} ({', '.join(map(repr, names))})")
            database.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})",
                [[row.get(name) for name in names] for row in rows],
            )
        database.commit()
        database.close()
        return path


MODULE = "XlaModule:#hlo_module=jit_step,program_id=7#"
THUNKS = [
    # Name, kernel, start and duration on the device, stream.
    ("Thunk:#name=jit(step)/mlp/dot[a=(1,2)],hlo_op=dot.1#", "gemm", 100, 400, 7),
    (
        "Thunk:#hlo_op=all-reduce-start.2,unique_hlo_op_id=5#",
        "ncclDevKernel_AllReduce",
        400,
        300,
        8,
    ),
]


def step_hlo(source="model.py"):
    """4 MB of f32 are reduced among two devices."""
    shape = message((2, 11), (3, 10**6))
    dot = message(
        (1, "dot.1"), (2, "dot"), (3, shape), (35, 1),
        (7, message((2, "jit(step)/mlp/dot_general"), (15, 2))),
    )  # fmt: skip
    reduce = message(
        (1, "all-reduce-start.2"), (2, "all-reduce-start"), (3, shape), (35, 2), (36, 1),
        (49, message((1, 0), (1, 1))), (7, message((16, "all-reduce-start"))),
    )  # fmt: skip
    frames = message(
        (1, source), (2, "main"), (2, "mlp"),
        (3, message((1, 1), (2, 1), (3, 30))), (3, message((1, 1), (2, 2), (3, 12))),
        (4, message((1, 1))), (4, message((1, 2), (2, 1))),
    )  # fmt: skip
    attributes = message((1, message((1, "fingerprint_before_lhs"), (2, "abc123"))))
    computation = message((5, 1), (2, dot), (2, reduce))
    return message((1, message((1, "jit_step"), (3, computation), (17, frames), (19, attributes))))


def xla_job(steps=4, **options):
    """Every 1000 us, 400 us of compute and a 300 us all-reduce, a third of it hidden."""
    export = Export(**options)
    for step in range(steps):
        at = 1000 * step
        export.range(f"train_step {step + 10}", at, 900)
        export.range(MODULE, at + 5, 50)
        for i, (thunk, kernel, start, duration, stream) in enumerate(THUNKS):
            export.range(thunk, at + 10 + 20 * i, 10)
            export.launch(at + 12 + 20 * i)
            export.kernel(kernel, at + start, duration, stream=stream)
    return export


def _table(rows, as_csv=False):
    # pyarrow is slow to import, and the stand-in for nsys loads this module at every start.
    import pyarrow as pa
    from pyarrow import csv, parquet

    sink = io.BytesIO()
    (csv.write_csv if as_csv else parquet.write_table)(pa.Table.from_pylist(rows), sink)
    return sink.getvalue()


def jax_archive(folder, name, layout, rank=0, skew=0, late=0, steps=4, host_ranges=True, hlo=True):
    """xla_job as nsys-jax keeps it. A late rank starts its collectives that much later."""
    projected, on_host = [], []
    for step in range(steps):
        at = 1000 * step + skew
        marker, module = 10 * step + 1, 10 * step + 2
        # Newer layouts nest by GPU time, where the module and its step tie.
        outer, inner = (marker, module) if layout == "A" else (module, marker)
        rows = [
            (f":train_step {step + 10}", 0, 900, 100, 600, marker),
            (f"TSL:{MODULE}", 5, 50, 100, 600, module),
            (f"TSL:{THUNKS[0][0]}", 10, 10, 100, 400, module + 1),
            (f"TSL:{THUNKS[1][0]}", 30, 10, 400 + late, 300 - late, module + 2),
        ]
        for text, host_start, host_length, start, length, number in rows:
            parent = {outer: None, inner: outer}.get(number, inner)
            host = ((at + host_start) * US, (at + host_start + host_length) * US)
            on_host.append({"Start (ns)": host[0], "End (ns)": host[1], "Name": text, "TID": 5})
            domain, _, bare = text.partition(":")
            begin = (at + start) * US
            if layout == "A":
                row = {"Name": text, "Projected Start": begin, "Projected Duration": length * US}
                row |= {"Orig Start": float(host[0]), "Orig Duration": float(host_length * US)}
                row |= {"RangeId": float(number), "ParentId": parent and float(parent)}
            else:
                row = {"Text": bare, "Start": begin, "End": begin + length * US}
                row |= {"Range ID": number, "Parent ID": parent, "Range Stack": [number]}
            projected.append(
                row | {"PID": 5, "TID": 5} | ({"Domain": domain} if layout == "C" else {})
            )
    launcher = f"XlaLauncher:#global={rank},local=0,process={rank},partition=0#"
    path = folder / f"{name}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("nvtx_gpu_proj_trace/trace.parquet", _table(projected))
        archive.writestr(
            "thread-metadata.parquet", _table([{"Name": launcher, "PID": 5, "TID": 6}])
        )
        archive.writestr("system-metadata.parquet", SECRET)
        archive.writestr(f"{name}.nsys-rep", SECRET)
        if host_ranges and layout == "A":
            archive.writestr(
                "report_nvtx_pushpop_trace.csv.xz", lzma.compress(_table(on_host, as_csv=True))
            )
        elif host_ranges:
            archive.writestr("report_nvtx_pushpop_trace.parquet", _table(on_host))
        if hlo:
            dump = "dump/module_0007.jit_step.sm_9.0_gpu_after_optimizations.hlo.pb.xz"
            archive.writestr(dump, lzma.compress(step_hlo()))
    return path
