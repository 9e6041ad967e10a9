import ctypes
import random
import struct

import pytest
import zstandard

from inputs import varint
from support.program import ROOT, ask, column, pick, refusal, summary
from support.xplane import Space, gpu_job

REAL = ROOT / "tests" / "fixtures" / "riegeli" / "host.xplane.riegeli"
BLOCK = 1 << 16


def highway_hash(data):
    function = ctypes.CDLL("libhighwayhash.so").HighwayHash64
    function.restype = ctypes.c_uint64
    return function(b"Riegeli/records\n" * 2, data, ctypes.c_uint64(len(data)))


def riegeli(records, compression=b"\0", kind=b"r"):
    """One record to a chunk. A reader from the start needs only the first block's header."""

    def packed(data):
        return data if compression == b"\0" else varint(len(data)) + zstandard.compress(data)

    out = bytearray(REAL.read_bytes()[:64])
    for record in records:
        sizes = packed(varint(len(record)))
        data = compression + varint(len(sizes)) + sizes + packed(record)
        header = struct.pack("<QQcB6xQ", len(data), highway_hash(data), kind, 1, len(record))
        chunk = struct.pack("<Q", highway_hash(header)) + header + data
        while chunk:
            out += bytes(24 if len(out) % BLOCK == 0 else 0)
            room = -len(out) % BLOCK
            out, chunk = out + chunk[:room], chunk[room:]
    return bytes(out)


def pieces(steps, each):
    """gpu_job, where each piece numbers its names in its own way."""
    for first in range(0, steps, each):
        space = Space()
        space.launches = 2 * first
        space.plane("/host:CPU").event_id(f"only in piece {first}" * (first % 3), {})
        for step in range(first, first + each):
            start = 10 * step
            space.step(step, start, 10)
            space.kernel("gemm", start + 2, 4, launched=start + 1, tf_op="dense/MatMul:MatMul")
            space.kernel("relu", start + 6, 2, launched=start + 1.5, tf_op="dense/Relu:Relu")
        yield space.bytes()


def test_a_real_file_in_three_pieces():
    answer = ask("report", REAL.parent)
    assert pick(answer.findings[0], "code", "host") == ("input-bound", "host")
    assert answer.findings[0]["cost_ms"] == pytest.approx(500, rel=0.01)
    assert column(ask("steps", REAL).steps, "step") == list(range(14))


@pytest.mark.slow
@pytest.mark.parametrize("compression", [b"\0", b"z"])
def test_pieces_merge_to_the_whole(tmp_path, compression):
    path = tmp_path / "host.xplane.riegeli"
    path.write_bytes(riegeli(pieces(3000, 500), compression))
    whole = gpu_job(3000).write(tmp_path / "whole")
    for analysis in ("events", "steps", "devices"):
        assert ask(analysis, path).document == ask(analysis, whole).document


def test_what_comes_before_damage_is_kept(tmp_path):
    path, content = tmp_path / "host.xplane.riegeli", bytearray(riegeli(pieces(40, 10)))
    content[-20] ^= 1
    path.write_bytes(content)
    assert summary(path)["steps"] == 30 and "file-cut" in ask("steps", path).caveats
    content[200] ^= 1
    path.write_bytes(content)
    assert "is damaged" in refusal(path)


def test_a_cut_file_is_never_taken_as_whole(tmp_path):
    path, content = tmp_path / "host.xplane.riegeli", REAL.read_bytes()
    last = 64 + 40 + struct.unpack_from("<Q", content, 72)[0]
    for size in random.Random(1).sample(range(last // 2, last), 20):
        path.write_bytes(content[:size])
        assert "file-cut" in ask("events", path).caveats


def test_chunks_of_another_kind_are_refused_by_name(tmp_path):
    (tmp_path / "host.xplane.riegeli").write_bytes(riegeli(pieces(2, 1), kind=b"t"))
    assert "transposed" in refusal(tmp_path / "host.xplane.riegeli")
