"""Input past a limit of docs/limits.md is refused by name, with little time and memory."""

import functools
import gzip
import io
import json
import lzma
import os
import resource
import struct
import zipfile

import pytest
import zstandard

import extremes
from inputs import field_header
from support.hlo import Program
from support.kineto import torch_job
from support.nsight import xla_job
from support.program import ROOT, Answer, column, run, total
from support.runs import StoredRun
from support.xplane import gpu_job, message

MIB = 1 << 20


def cap(mebibytes=1024):
    # Sanitizers reserve terabytes, and are slow.
    if "STEPSCOPE_BUILD" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB, mebibytes * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def capped(*arguments):
    done = run(*arguments, "--json", preexec_fn=cap)
    assert done.returncode == 0, done.stderr
    return Answer(json.loads(done.stdout))


def check_refused(path, limit):
    done = run(path, preexec_fn=cap)
    assert done.returncode == 1
    assert done.stderr.startswith(f"stepscope: {path}: is past the limit") and limit in done.stderr


def bomb(pack, head, filler):
    """8 GiB, as streams one after another."""
    return pack(head) + packed_filler(pack, filler) * 512


@functools.cache
def packed_filler(pack, filler):
    return pack(filler * 16 * MIB)


def zipped(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, lzma.compress])
@pytest.mark.parametrize("form", ["xplane", "json", "sqlite"])
def test_decompressed_size(tmp_path, pack, form):
    head, filler = {
        "xplane": (gpu_job().bytes(), b"\0"),
        "json": (json.dumps(torch_job().document()).encode(), b" "),
        "sqlite": (xla_job().write(tmp_path).read_bytes(), b"\0"),
    }[form]
    (tmp_path / "bomb").write_bytes(bomb(pack, head, filler))
    check_refused(tmp_path / "bomb", "decompressed size")


@pytest.mark.slow
def test_decompressed_size_in_an_archive(tmp_path):
    path = tmp_path / "bomb.zip"
    path.write_bytes(zipped({"export.sqlite": bytes(300 * MIB)}))
    check_refused(path, "decompressed size")
    # Neither layer alone is past the ratio.
    inner = gzip.compress(os.urandom(16) * 200) * 200_000
    path.write_bytes(zipped({"export.sqlite": inner}))
    check_refused(path, "decompressed size")


@pytest.mark.slow
def test_archive_members(tmp_path):
    """Written by hand, since zipfile would take a minute."""
    one = zipped({"export.sqlite": b""})
    start, end = one.index(b"PK\1\2"), one.index(b"PK\5\6")
    count = 1_000_001
    body = one[:start] + one[start:end] * count
    sizes = (count, count, len(body) - start, start)
    body += struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, *sizes)
    body += struct.pack("<4sIQI", b"PK\6\7", 0, len(body) - 56, 1)
    (tmp_path / "many.zip").write_bytes(body + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2))
    check_refused(tmp_path / "many.zip", "1000000 members")


def test_members_write_nothing_outside(tmp_path):
    with zipfile.ZipFile(ROOT / "tests" / "fixtures" / "record-format-1.zip") as recorded:
        members = {name: recorded.read(name) for name in recorded.namelist()}
    work = tmp_path / "a" / "b"
    work.mkdir(parents=True)
    escaping = ["../out", f"{tmp_path}/out", "sources/../../out", "dump/../../out"]
    (work / "in.zip").write_bytes(zipped(members | dict.fromkeys(escaping, b"x")))
    for command in ("report in.zip", "combine in.zip -o all", "export in.zip --to pgle -o pgle"):
        done = run(*command.split(), cwd=work)
        assert done.returncode == 0
        assert ("names lead out" in done.stdout + done.stderr) == command.startswith("combine")
    assert not list(tmp_path.rglob("out"))
    with zipfile.ZipFile(work / "all.zip") as combined:
        assert [name for name in combined.namelist() if "out" in name] == []


@pytest.mark.slow
def test_one_json_value(tmp_path):
    path = tmp_path / "trace.json"
    path.write_bytes(b'{"traceEvents": [{"ph": "X", "ts": 1, "name": "' + b"a" * 600 * MIB)
    check_refused(path, "128 MiB")
    path.unlink()


def test_a_message_that_claims_more_than_the_file_has(tmp_path):
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(gpu_job().bytes() + field_header(1, 1 << 60) + message((2, "/device:GPU:9")))
    assert "file-cut" in capped("report", path).caveats


def test_a_long_name_is_cut(tmp_path):
    space = gpu_job()
    space.kernel("k" * 20 * MIB, 50, 1)
    answer = capped("kernels", space.write(tmp_path))
    assert max(map(len, column(answer.kernels, "kernel"))) == MIB
    assert "names-cut" in answer.caveats


@pytest.mark.slow
@pytest.mark.parametrize("opening", ["[", '{"a":', '"a":(', ",{'a':1\\\"}"])
def test_nested_json_costs_its_event(tmp_path, opening):
    path = torch_job().write(tmp_path)
    path.write_text(path.read_text().replace("[[8, 4], []]", opening * 300_000, 1))
    assert total(capped("kernels", path).kernels, "count") == 9


@pytest.mark.slow
def test_nested_hlo_costs_only_its_details(tmp_path):
    program = Program()
    program.add("leaf", "add", "f32 8")
    for inner in range(1, 20_000):
        program.begin()
        program.add(f"call{inner}", "fusion", "f32 8", fields=[(38, inner)])
    path = program.on_gpu({"call19999": [5]}).write(tmp_path)
    assert column(capped("ops", path).ops, "self_ms") == [15]
    assert len(capped("tree", path).tree) < 1000


def test_nesting_in_a_run(tmp_path):
    stored = StoredRun(tmp_path / "run").process()
    file = stored.metrics([{"step": 1, "time": 1, "values": {"loss": 2}}])
    file.write_text("[" * 100_000 + "\n" + file.read_text())
    answer = capped("runs", "metrics", stored.path)
    assert (column(answer.metrics, "value"), set(answer.caveats)) == ([2], {"metrics-damaged"})


@pytest.mark.slow
@pytest.mark.parametrize("shape", extremes.SHAPES)
@pytest.mark.parametrize("form", extremes.FORMS)
def test_extreme_shapes_lose_no_kernel(tmp_path, shape, form):
    count = 50_000
    path = extremes.write(tmp_path / "profile", form, shape, count)
    assert total(capped("kernels", path).kernels, "count") == count
    assert capped("report", path).summary[0]["events"] == 3 * count


def test_empty_planes_cost_little(tmp_path):
    plain, padded = tmp_path / "plain.xplane.pb", tmp_path / "padded.xplane.pb"
    plain.write_bytes(zstandard.decompress((ROOT / "examples/demo.xplane.pb.zst").read_bytes()))
    padded.write_bytes(plain.read_bytes() + field_header(1, 0) * 600_000)
    assert capped("ops", padded).ops == capped("ops", plain).ops != []


def plane_of(fields):
    content = message((2, "/device:GPU:1")) + fields
    return field_header(1, len(content)) + content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "extra"),
    [
        ("1000000 planes", lambda: field_header(1, 0) * 28_000_000),
        ("planes that are not empty", lambda: plane_of(b"") * 1_000_000),
        ("500000 lines", lambda: plane_of(field_header(3, 0) * 28_000_000)),
        ("500000 lines", lambda: plane_of(field_header(3, 0) * 1000) * 20_000),
        ("names, plane stats", lambda: plane_of(field_header(4, 0) * 28_000_000)),
        ("names, plane stats", lambda: plane_of(field_header(5, 0) * 28_000_000)),
        ("names, plane stats", lambda: plane_of(field_header(6, 0) * 28_000_000)),
        ("and messages", lambda: field_header(3, 0) * 28_000_000),
        ("events", lambda: plane_of(field_header(3, 56_000_000) + b"\x22\0" * 28_000_000)),
    ],
)
def test_tiny_repeated_parts_of_an_xplane(tmp_path, limit, extra):
    (tmp_path / "many").write_bytes(zstandard.compress(gpu_job().bytes() + extra() + b"\x22\1x"))
    check_refused(tmp_path / "many", limit)


def test_a_large_id_costs_a_plane_little(tmp_path):
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(gpu_job().bytes() + plane_of(message((4, message((1, 2**20 - 1))))) * 5000)
    assert total(capped("kernels", path).kernels, "count") > 0


@pytest.mark.slow
@pytest.mark.parametrize("part", ["instructions", "operands", "buffers", "tuple"])
def test_hlo_of_empty_parts_costs_only_its_details(tmp_path, part):
    def leaf(*fields):
        return message((1, message((3, message((2, message((1, "leaf"), (2, "add"), *fields)))))))

    program = Program()
    program.add("leaf", "add", "f32 8")
    proto = {
        "instructions": lambda: message((1, message((3, field_header(2, 0) * 10**7)))),
        "operands": lambda: leaf((36, b"\1" * 10**8)),
        "buffers": lambda: leaf() + message((3, field_header(3, 0) * 10**7)),
        "tuple": lambda: leaf((3, message((2, 13)) + field_header(4, 0) * 2 * 10**7)),
    }[part]()
    program.proto = lambda: proto
    path = program.on_gpu({"leaf": [5]}).write(tmp_path)
    answer = capped("ops", path)
    assert column(answer.ops, "self_ms") == [15]
    assert ("hlo-unreadable" in answer.caveats) == (part != "tuple")


def test_a_list_of_empty_shapes_costs_only_its_op(tmp_path):
    path = torch_job().write(tmp_path)
    path.write_text(path.read_text().replace("[[8, 4], []]", "[" + "[]," * 10**7 + "[]]", 1))
    assert total(capped("kernels", path).kernels, "count") == 9


@pytest.mark.slow
def test_a_long_run_is_printed_as_it_is_made(tmp_path):
    stored = StoredRun(tmp_path / "run").process()
    names = [f"metric{number}" for number in range(10)]
    steps = 150_000
    stored.metrics(
        {"step": step, "time": 1, "values": dict.fromkeys(names, step / 4)} for step in range(steps)
    )

    def printed(*options):
        done = run("runs", "metrics", stored.path, *options, preexec_fn=lambda: cap(256))
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    lines = printed()
    assert (len(lines), len(set(map(len, lines[1:])))) == (1 + 10 * steps, 1)
    assert lines[-1].split()[:4] == ["0", "metric9", "149999", "37499.8"]
    assert printed("--csv")[4097].startswith("0,metric0,4096,1024.0,")
    rows = json.loads("".join(printed("--json", "--name", "metric3")))["tables"]["metrics"]
    assert column(rows, "value") == [step / 4 for step in range(steps)]
