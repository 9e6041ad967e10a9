import gzip
import json
import random

import pytest
import zstandard

from inputs import field_header
from support.program import ROOT, ask, column, pick, refusal, run, summary, total
from support.xplane import gpu_job

DEMO = zstandard.decompress((ROOT / "examples" / "demo.xplane.pb.zst").read_bytes())
JOB = gpu_job(20).bytes()


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"step,loss\n1,2.5\n", "is not a profile"),
        (random.Random(1).randbytes(5000), "is not a profile"),
        (b"\0" * 5000, "is not a profile"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (JOB[:10], "cut short"),
        (JOB[:30], "cut short"),
        (gzip.compress(JOB)[:15], "cut short"),
        (JOB[:200] + b"\xff" * 40 + JOB[240:], "damaged near byte"),
        (JOB.decode(errors="replace").encode(), "UTF-8"),
        (flip(gzip.compress(JOB), -6), "compressed data"),
        (flip(zstandard.ZstdCompressor(write_checksum=True).compress(JOB), -2), "compressed data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_line_names_the_file_the_cause_and_what_to_do(tmp_path, content, cause):
    path = tmp_path / "bad host.xplane.pb"
    path.write_bytes(content)
    for target in (path, tmp_path):
        line = refusal(target)
        assert line.startswith(f"stepscope: {path}: ")
        assert cause in line
        assert "; " in line


def test_missing_path_and_folder_without_profiles(tmp_path):
    assert f"{tmp_path}/nothing: no such file" in refusal("ops", tmp_path / "nothing")
    (tmp_path / "notes.txt").write_text("hello")
    assert f"{tmp_path}: holds no profile" in refusal(tmp_path)


def test_one_bad_host_does_not_stop_the_others(tmp_path):
    gpu_job().write(tmp_path, "good")
    (tmp_path / "empty.xplane.pb").touch()
    (tmp_path / "dangling.xplane.pb").symlink_to("gone")
    answer = ask("report", tmp_path)
    assert pick(answer.summary[0], "hosts", "step_ms") == (1, 6)
    messages = [c["message"] for c in answer.document["caveats"] if c["code"] == "host-unreadable"]
    assert ["dangling" in messages[0], "empty.xplane.pb: is empty" in messages[1]] == [True, True]


@pytest.mark.parametrize("tail", ["nothing", "zeros", "gzip"])
def test_whole_planes_of_a_cut_file_are_kept(tmp_path, tail):
    space = gpu_job()
    whole = len(space.bytes())
    for i in range(3000):
        space.kernel("gemm", i, 0.5 + i / 10_000, device=1)
    data = space.bytes()
    cut = data[: (whole + len(data)) // 2]
    packed = gzip.compress(data)
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(
        {"nothing": cut, "zeros": cut.ljust(len(data), b"\0"), "gzip": packed[: len(packed) // 2]}[
            tail
        ]
    )
    answer = ask("devices", path)
    assert "/device:GPU:1" in answer.caveats["file-cut"]["message"]
    first, second = answer.devices
    assert pick(first, "busy_ms", "compute_ms") == (24, 24)
    # The second plane's names came after the cut, so its work is of no known kind.
    assert second["busy_ms"] > 500
    assert second["compute_ms"] == 0
    assert total(ask("kernels", path).kernels, "count") == 8


@pytest.mark.slow
def test_a_cut_anywhere_is_refused_or_flagged(tmp_path):
    space = gpu_job(2)
    data = space.bytes()
    plane_end = len(type(space.message)(planes=space.message.planes[:1]).SerializeToString())
    path = tmp_path / "host.xplane.pb"
    events = []
    for size in range(1, len(data), 3):
        path.write_bytes(data[:size])
        done = run(path, "--json")
        if done.returncode != 0:
            assert (done.returncode, events) == (1, [])
            assert "cut short" in done.stderr
            continue
        document = json.loads(done.stdout)
        assert size == plane_end or "file-cut" in column(document["caveats"], "code")
        events.append(document["tables"]["summary"][0]["events"])
    assert events == sorted(events)
    assert (events[0], events[-1]) == (1, 10)


@pytest.mark.slow
@pytest.mark.parametrize("original", [JOB, DEMO], ids=["gpu", "cpu"])
def test_random_damage_never_crashes(tmp_path, original):
    rng = random.Random(7)
    path = tmp_path / "host.xplane.pb"
    for _ in range(80):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        done = run(rng.choice(["report", "steps", "ops", "programs", "kernels"]), path, "--json")
        if done.returncode == 0:
            assert json.loads(done.stdout)["schema"] == 1
        else:
            assert done.returncode == 1
            assert str(path) in done.stderr


def test_impossible_times_are_set_aside(tmp_path):
    space = gpu_job()
    day = 86_400_000
    space.kernel("early", -5 * day, 1)
    space.kernel("late", 100 * day, 1)
    space.kernel("negative", 3, -1)
    space.kernel("endless", 4, 2 * day)
    path = space.write(tmp_path)
    answer = ask("devices", path)
    assert pick(answer.devices[0], "span_ms", "busy_ms") == (36, 24)
    assert answer.caveats["untimed-events"]["count"] == 2
    assert answer.caveats["bad-durations"]["count"] == 2
    assert total(ask("kernels", path).kernels, "count") == 12


def test_what_the_recorder_said_is_shown(tmp_path):
    space = gpu_job()
    space.message.errors.append("CUPTI_ERROR_INSUFFICIENT_PRIVILEGES")
    space.message.warnings.append("Too many activity events, 1200 dropped")
    path = space.write(tmp_path)
    caveats = ask("kernels", path).caveats
    assert caveats["recorder-error"]["message"] == "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
    assert "1200 dropped" in run(path).stdout


def test_lengths_beyond_4_gib(tmp_path):
    """The file is sparse: an unknown field pads a plane, and the events come after it."""
    space = gpu_job()
    host, device = (plane.SerializeToString() for plane in space.message.planes)
    padding = 5 << 30
    header = field_header(99, padding)
    path = tmp_path / "huge.xplane.pb"
    with path.open("wb") as out:
        out.write(field_header(1, len(host)) + host)
        out.write(field_header(1, len(header) + padding + len(device)) + header)
        out.seek(padding, 1)
        out.write(device)
    assert pick(summary(path), "steps", "step_ms") == (4, 6)
    assert column(ask("events", path, "--filter", "relu").events, "cause") == ["cuLaunchKernel"] * 4
    path.unlink()
