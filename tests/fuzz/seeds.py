"""Valid inputs for each fuzz target to start from."""

import gzip
import io
import json
import lzma
import pickle
import random
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import zstandard
from pyarrow import parquet

from stepscope.jobs.parquet import read as read_parquet
from support import counters, cuda_graphs, dumps, gpu_jobs, inference, megascale
from support.kineto import torch_job
from support.nsight import jax_archive, step_hlo, xla_job
from support.program import ROOT
from support.servers import Server
from support.xplane import XSpace, gpu_job

FIXTURES = ROOT / "tests" / "fixtures"


def joined(files):
    """Several files as one input. See FilesIn in targets.cc."""
    return b"".join(f"\n@@ {name}\n".encode() + content for name, content in files.items())


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def written(write):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        return files_in(Path(folder))


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def two_hosts(form):
    def write(folder):
        for rank in (0, 1):
            waits = {"before": (30 * rank + 1, "load_batch"), "reduce": 40 - 30 * rank}
            gpu_jobs.job(folder, form, steps=5, rank=rank, **waits)

    return written(write)


@cache
def jax_captures():
    script = ROOT / "tests" / "support" / "jax_programs.py"
    files = written(lambda to: subprocess.check_output([sys.executable, script, to]))
    return {name: content for name, content in files.items() if "/plugins/" in name}


def from_jax(suffix):
    return [content for name, content in jax_captures().items() if name.endswith(suffix)]


def xplane():
    built = [gpu_job(), megascale.multislice(), inference.server(), counters.counted()]
    program, kernels = cuda_graphs.layers(5, random.Random(1))
    built.append(cuda_graphs.recorded(program, [(1, kernels[2:]), (1, kernels)])[0])
    smallest = sorted(from_jax(".xplane.pb"), key=len)[:3]
    return [*(space.bytes() for space in built), joined(two_hosts("xplane")), *smallest]


def hlo():
    spaces = [*map(XSpace.FromString, from_jax(".xplane.pb")), megascale.multislice().message]
    programs = {
        entry.value.name: stat.bytes_value
        for space in spaces
        for plane in space.planes
        if plane.name == "/host:metadata"
        for entry in plane.event_metadata
        for stat in entry.value.stats
        if stat.bytes_value
    }
    return [step_hlo(), *programs.values()]


def json_traces():
    document = torch_job(2, rank=1).document()
    text = json.dumps(document, ensure_ascii=False)
    real = json.loads(
        gzip.decompress((FIXTURES / "torch-cpu/laptop.pt.trace.json.gz").read_bytes())
    )
    events = real["traceEvents"]
    parts = [real | {"traceEvents": events[at : at + 25]} for at in range(0, len(events), 400)]
    return [
        *(json.dumps(part).encode() for part in [*parts, document["traceEvents"]]),
        text.encode("utf-16"),
        text.replace("gemm", 'a "quoted"\n\\name').replace("[8, 4]", "[inf,]").encode()[:-200],
        joined(two_hosts("kineto")),
        joined(written(Server(2).decode(2).step(prompts=1, tokens=9).decode(1, 33).write)),
        gzip.decompress(min(from_jax(".trace.json.gz"), key=len)),
    ]


def as_columns(table):
    names = parquet.read_schema(io.BytesIO(table)).names
    return read_parquet([name for name in names if "Stack" not in name], table)


def nvtx():
    names = {
        "projected": "nvtx_gpu_proj_trace/trace.parquet",
        "host": "report_nvtx_pushpop_trace.parquet",
        "threads": "thread-metadata.parquet",
    }
    for layout in "ABC":
        held = members(written(lambda to, kind=layout: jax_archive(to, "a", kind))["a.zip"])
        tables = {own: as_columns(held[name]) for own, name in names.items() if name in held}
        yield joined(tables | {"hlo": step_hlo()})


def archive():
    recorded = (FIXTURES / "record-format-1.zip").read_bytes()
    inside = members(recorded)
    combined = {f"{name}/{rank}": inside[name] for name in inside for rank in "ab"}
    packers = (gzip.compress, zstandard.compress, lzma.compress)
    return [
        recorded,
        joined(inside),
        joined(combined),
        *written(xla_job().write).values(),
        *(pack(gpu_job(2).bytes()) for pack in packers),
        (FIXTURES / "riegeli" / "host.xplane.riegeli").read_bytes(),
    ]


def run():
    files = files_in(FIXTURES / "run-format-1")
    return [joined({name: b"x" if "xplane" in name else files[name] for name in files})]


def pickles():
    memory = dumps.training(iterations=5, layers=1, leak=512)
    memory.log("oom", size=1 << 30, device_free=1 << 20, frames=dumps.in_model(3))
    job = dumps.Job(3, pair=[0, 2]).call([0, 1, 2]).call([0], "pair", "send", done=False, peer=2)
    job.call([1], done=False).call([2], done=False, size=3)
    return [
        *(pickle.dumps(memory.snapshot(), protocol) for protocol in (0, 2, 4)),
        *(
            joined(written(lambda to, kind=form: job.write(to, kind)))
            for form in ("pickle", "json", "active")
        ),
    ]


SEEDS = {
    "dumps": pickles,
    "xplane": xplane,
    "hlo": hlo,
    "json": json_traces,
    "nvtx": nvtx,
    "archive": archive,
    "run": run,
}
