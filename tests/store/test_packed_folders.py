"""A tar or a zip opens as the folder that it holds. That folder is the truth for each answer."""

import gzip
import io
import json
import lzma
import os
import random
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
import zstandard

from support.kineto import torch_job
from support.nsight import jax_archive, xla_job
from support.program import ROOT, ask, column, refusal, run, summary
from support.viewer import serve
from support.xplane import gpu_job

PACKERS = {
    "tar": bytes,
    "tar.gz": gzip.compress,
    "tgz": gzip.compress,
    "tar.zst": zstandard.compress,
    "tar.xz": lzma.compress,
}


@pytest.fixture(autouse=True)
def _no_litter(tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    yield
    assert list(temporary.iterdir()) == []


def rank_text(rank):
    return json.dumps(torch_job().document() | {"distributedInfo": {"rank": rank}}).encode()


def fill(folder, kind):
    if kind == "run":
        return shutil.copytree(ROOT / "tests" / "fixtures" / "run-format-1", folder)
    folder.mkdir()
    (folder / "notes.txt").write_text("Not a profile.")
    (folder / "settings.json").write_text('{"lr": 1}')
    for rank in range(3):
        if kind == "json":
            (folder / f"é{rank}.json").write_bytes(rank_text(rank))
        elif kind == "json.gz":
            (folder / f"w{rank}.pt.trace.json.gz").write_bytes(gzip.compress(rank_text(rank)))
        elif kind == "xplane":
            gpu_job(3 + rank).write(folder, f"host{rank}")
        elif kind == "sqlite":
            xla_job(3 + rank).write(folder, f"rank{rank}")
        elif kind == "nsys-jax":
            jax_archive(folder, f"rank{rank}", "B", rank)
        else:
            file = gpu_job(3 + rank).write(folder / "cab"[rank])
            os.utime(file, (10**9 + 100 * (rank % 2 + rank / 10),) * 2)
    return folder


def pack(folder, ending, form=tarfile.PAX_FORMAT):
    if ending == "zip":
        shutil.make_archive(folder, "zip", folder)
    else:
        plain = io.BytesIO()
        with tarfile.open(fileobj=plain, mode="w", format=form) as tar:
            tar.add(folder, ".")
        folder.with_name(f"{folder.name}.{ending}").write_bytes(PACKERS[ending](plain.getvalue()))
    return folder.with_name(f"{folder.name}.{ending}")


def tar_of(*members):
    """Each is a name and its content, or a name, a type and a link's target."""
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as tar:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size = len(rest[0])
            tar.addfile(info, io.BytesIO(rest[0]) if len(rest) == 1 else None)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        *(("json", ending) for ending in [*PACKERS, "zip"]),
        *(
            (kind, ending)
            for kind in ("json.gz", "xplane", "sqlite", "nsys-jax", "run", "captures")
            for ending in ("tar.gz", "zip")
        ),
    ],
)
def test_it_gives_the_folders_answers(tmp_path, kind, ending):
    folder = fill(tmp_path / "job", kind)
    archive = pack(folder, ending)
    for analysis in ("report", "steps"):
        packed = run(analysis, archive, "--json").stdout.replace(str(archive), str(folder))
        assert json.loads(packed) == ask(analysis, folder).document


@pytest.mark.parametrize("form", ["v7", "ustar", "gnu", "posix"])
def test_what_gnu_tar_writes(tmp_path, form):
    folder = fill(tmp_path / "job", "json")
    subprocess.run(["tar", "--format", form, "-cf", "job.tar", "job"], cwd=tmp_path, check=True)
    assert ask("steps", tmp_path / "job.tar").document == ask("steps", folder).document


def test_without_a_temporary_folder(tmp_path, monkeypatch):
    folder = fill(tmp_path / "job", "xplane")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    assert "job.tar: needs a temporary folder" in refusal(pack(folder, "tar"))
    with serve(folder) as server:
        assert server.json("steps") == ask("steps", folder).document


def test_on_every_surface(tmp_path):
    folder = fill(tmp_path / "job", "json")
    (tmp_path / "logs").mkdir()
    archive = pack(folder, "tgz", tarfile.GNU_FORMAT).rename(tmp_path / "logs" / "no-ending")
    query = "SELECT host, count(*) AS n FROM events GROUP BY host"
    counts = ask("sql", folder, query).result
    assert column(counts, "host") == ["rank 0", "rank 1", "rank 2"]
    for path in (archive, archive.parent):
        assert ask("sql", path, query).result == counts
        with serve(path) as server:
            (listed,) = server.json("captures")["captures"]
            assert (
                server.json("sql", path=listed["path"], query=query)["tables"]["result"] == counts
            )
            assert server.json("timeline")["rows"]
    # Python keeps what it has unpacked until it ends, so it gets a process of its own.
    script = "import stepscope, sys; print(list(stepscope.open(sys.argv[1]).steps()))"
    shown = subprocess.check_output([sys.executable, "-c", script, archive], text=True)
    assert shown == f"{ask('steps', folder).steps}\n"
    assert ask("diff", archive, folder).tables["changes"] == ask("diff", folder, folder).changes
    exported = [run("export", path, "--to", "folded").stdout for path in (archive, folder)]
    assert exported[0] == exported[1] != ""


def test_each_capture_in_it_can_be_named_and_a_new_archive_is_read_again(tmp_path):
    archive = pack(fill(tmp_path / "logs", "captures"), "tar")
    assert [summary(f"{archive}/{name}")["steps"] for name in "cab"] == [3, 4, 5]
    assert f"{archive}/typo: no such file" in refusal(f"{archive}/typo")
    assert "no such file" in refusal(f"{archive}/../..")
    with serve(archive) as server:
        listed = server.json("captures")["captures"]
        assert column(listed, "name") == ["a", "b", "c"]
        assert len(server.json("steps", path=listed[2]["path"])["tables"]["steps"]) == 3
        gpu_job(7).write(tmp_path / "logs" / "c")
        pack(tmp_path / "logs", "tar")
        assert len(server.json("steps", path=listed[2]["path"])["tables"]["steps"]) == 7
    assert summary(archive)["steps"] == 7


def test_other_archives_in_a_folder_are_passed_over(tmp_path):
    folder = fill(tmp_path / "job", "json")
    expected = ask("steps", folder).document
    pack(folder, "tar").rename(folder / "backup.tar")
    (tmp_path / "data.tar").write_bytes(tar_of(("0.json", b'{"label": 1}'), ("0.jpg", b"x")))
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as checkpoint:
        checkpoint.writestr("archive/data.pkl", "x")
    assert ask("steps", tmp_path).document == expected
    assert f"{tmp_path}/data.tar: holds no profile" in refusal(tmp_path / "data.tar")


def test_members_stay_inside_and_links_within_are_followed(tmp_path):
    (tmp_path / "private.json").write_bytes(rank_text(9))
    archive = tmp_path / "job.tar"
    archive.write_bytes(
        tar_of(
            ("t/out", tarfile.SYMTYPE, str(tmp_path)),
            ("t/out/through.json", b"{}"),
            ("t/a.json", tarfile.SYMTYPE, "../t/.store/a"),
            ("t/.store/a", rank_text(0)),
            ("/t/b.json", rank_text(5)),
            ("t/b.json", rank_text(1)),
            ("t/.store/c", rank_text(2)),
            ("t/c.json", tarfile.LNKTYPE, "t/.store/c"),
            ("t/._c.pt.trace.json", b"\0\5\26\7"),
            ("t/d.pt.trace.json", tarfile.SYMTYPE, str(tmp_path / "private.json")),
            ("t/e.pt.trace.json", tarfile.LNKTYPE, "../" * 20 + str(tmp_path / "private.json")),
            ("../" * 20 + str(tmp_path / "escaped.json"), rank_text(3)),
            ("t/pipe.xplane.pb", tarfile.FIFOTYPE, ""),
        )
    )
    answer = ask("devices", archive)
    assert column(answer.devices, "host") == ["rank 0", "rank 1", "rank 2"]
    codes = column(answer.document["caveats"], "code")
    assert (codes.count("members-dropped"), codes.count("host-unreadable")) == (3, 0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.tar", "private.json"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tar.zst", "tar.xz"])
def test_a_cut_never_passes_for_a_whole(tmp_path, ending):
    plain = tar_of(*((f"r{rank}.json", rank_text(rank)) for rank in range(3)))
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        starts = [member.offset for member in tar]
    packed = PACKERS[ending](plain)
    archive = tmp_path / "job"
    archive.write_bytes(PACKERS[ending](plain[: starts[2]]))
    answer = ask("devices", archive)
    assert (len(answer.devices), "archive-cut" in answer.caveats) == (2, True)
    whole = ask("kernels", pack(fill(tmp_path / "whole", "json"), "tar")).kernels
    for size in random.Random(1).sample(range(1, len(packed)), 25):
        archive.write_bytes(packed[:size])
        done = run("kernels", archive, "--json")
        if done.returncode != 0:
            assert (done.returncode, done.stderr.count("\n")) == (1, 1)
            assert str(archive) in done.stderr
        elif "archive-cut" not in done.stdout:
            assert json.loads(done.stdout)["tables"]["kernels"] == whole


def test_damage_is_named(tmp_path):
    plain = tar_of(("a.json", rank_text(0)), ("b.xplane.pb", b""))
    archive = tmp_path / "job.tar"
    archive.write_bytes(plain)
    message = ask("report", archive).caveats["host-unreadable"]["message"]
    assert message.startswith(f"{archive}/b.xplane.pb: is empty")
    for content in (plain.replace(b"b.xplane", b"c.xplane"), gzip.compress(plain)[:-8] + bytes(8)):
        archive.write_bytes(content)
        assert f"{archive}: is a tar archive that is damaged" in refusal(archive)


def test_expansion_is_limited(tmp_path):
    archive = tmp_path / "bomb"
    header = tarfile.TarInfo("weights.bin")
    header.size = 1 << 32
    zeros = zstandard.compress(bytes(16 << 20))
    inner = gzip.compress(gpu_job().bytes()) + gzip.compress(bytes(16 << 20)) * 12
    for content in (
        zstandard.compress(header.tobuf()) + zeros * 256,
        zstandard.compress(tar_of(*((f"{i}.xplane.pb.gz", inner) for i in range(20)))),
    ):
        archive.write_bytes(content)
        assert f"{archive}: is past the limit on decompressed size" in refusal(archive)
    link = tarfile.TarInfo("a")
    link.type, link.linkname = tarfile.SYMTYPE, "b"
    archive.write_bytes(gzip.compress(link.tobuf() * 100_001, 1))
    assert "past the limit of 100000 unpacked files" in refusal(archive)
