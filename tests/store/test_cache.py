import fcntl
import os
import random
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import synthetic
from support.jobs import wait_for
from support.nsight import xla_job
from support.program import PROGRAM, ask, by, run, summary
from support.xplane import gpu_job


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "stepscope"


def settled(path):
    """A file that changed an instant ago is not cached."""
    time.sleep(0.05)
    return path


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "host.xplane.pb"
    synthetic.gpu_with_many_stats(300, path)
    return settled(path)


def entries(folder):
    return sorted(folder.glob("[0-9a-f]*"))


def await_trace(cache):
    deadline = time.monotonic() + 120
    while not entries(cache / "traces"):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    # A background task that began before this entry was there may still replace it.
    with (cache / "traces" / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    return entries(cache / "traces")[0]


def was_read(entry, *arguments):
    """Returns the answer, once sure that it came from the entry."""
    os.utime(entry, (0, 0))
    inode = entry.stat().st_ino
    answer = ask(*arguments).document
    assert entry.stat().st_mtime > 0 and entry.stat().st_ino == inode
    return answer


def test_an_answer_is_kept_for_its_own_options(cache, tmp_path):
    path = settled(gpu_job().write(tmp_path))
    first = ask("ops", path).document
    (entry,) = entries(cache / "answers")
    assert was_read(entry, "ops", path) == first
    assert len(ask("ops", path, "--top", 1).ops) == 1


def test_no_cache_neither_reads_nor_writes(cache, large):
    ask("report", large, "--no-cache")
    assert not cache.exists()


def test_every_analysis_is_the_same_from_a_cached_trace(cache, large):
    ask("programs", large)
    entry = await_trace(cache)
    for name in ["report", "steps", "devices", "ops", "kernels", "critical-path", "ranges", "tree"]:
        assert was_read(entry, name, large) == ask(name, large, "--no-cache").document


def test_a_change_that_keeps_size_and_time_is_seen(cache, tmp_path):
    path = settled(gpu_job().write(tmp_path))
    for old, new in [(b"gemm", b"conv"), (b"conv", b"scan")]:
        assert old.decode() in by(ask("kernels", path).kernels, "kernel")
        before = path.stat()
        with path.open("r+b") as file:
            content = file.read().replace(old, new)
            file.seek(0)
            file.write(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert new.decode() in by(ask("kernels", path).kernels, "kernel")


def test_a_new_host_is_seen(cache, tmp_path):
    settled(gpu_job().write(tmp_path / "job", "a"))
    assert summary(tmp_path / "job")["hosts"] == 1
    settled(gpu_job().write(tmp_path / "job", "b"))
    assert summary(tmp_path / "job")["hosts"] == 2


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_a_damaged_entry_is_a_miss(cache, large, damage):
    right = ask("ops", large).document
    for entry in [await_trace(cache), *entries(cache / "answers")]:
        content = bytearray(entry.read_bytes())
        at = random.Random(damage).randrange(len(content))
        content[at] ^= 0x10
        entry.write_bytes({"empty": b"", "cut": content[:at], "flipped": content}[damage])
    assert ask("ops", large).document == right


def test_processes_at_once_and_a_killed_writer(cache, large):
    right = ask("ops", large, "--no-cache").document
    first = subprocess.Popen([PROGRAM, "steps", large], stdout=subprocess.DEVNULL)
    wait_for(lambda: list((cache / "traces").glob(".*.part")) or entries(cache / "traces"))
    for process in psutil.process_iter(["cmdline", "environ"]):
        is_ours = (process.info["environ"] or {}).get("XDG_CACHE_HOME") == str(cache.parent)
        if is_ours and process.info["cmdline"][1:] == ["cache-task"]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    first.wait()
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda _: ask("ops", large).document, range(6))
    assert all(answer == right for answer in answers)


def test_it_is_bounded_and_the_least_used_goes(cache, large, monkeypatch):
    (cache / "traces").mkdir(parents=True)
    for age, name in enumerate(["x-newer", "x-older"], 1):
        (cache / "traces" / name).write_bytes(bytes(10 << 20))
        os.utime(cache / "traces" / name, (10**9 - age, 10**9 - age))
    monkeypatch.setenv("STEPSCOPE_CACHE_GIB", str(25 / 1024))
    ask("programs", large)
    await_trace(cache)
    deadline = time.monotonic() + 60
    while (cache / "traces" / "x-older").exists():
        assert time.monotonic() < deadline
    assert (cache / "traces" / "x-newer").exists()


def test_a_cache_that_cannot_be_made_costs_nothing(tmp_path, large, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert summary(large)["steps"] == 300


def test_it_is_shown_and_cleared(cache, tmp_path):
    ask("ops", settled(gpu_job().write(tmp_path)))
    (entry,) = entries(cache / "answers")
    assert ask("cache").cache == [{"kind": "answers", "files": 1, "bytes": entry.stat().st_size}]
    assert str(cache) in run("cache").stdout
    assert "It is empty" in run("cache", "clear").stdout and not entry.exists()


def test_kernel_totals_leave_nothing_partial_for_other_questions(cache, tmp_path):
    export = xla_job()
    export.string("x" * 20_000_000)  # Only large files are cached.
    path = settled(export.write(tmp_path))
    assert run("kernels", path).returncode == 0
    assert ask("kernels", path).launches[0]["op"] == "dot.1"
    assert was_read(await_trace(cache), "report", path)["tables"]["summary"][0]["steps"] == 4


def test_the_background_task_stores_a_file_that_it_reads_quickly(cache, tmp_path):
    """It is given a file that was slow for a busy command, however small."""
    path = settled(gpu_job().write(tmp_path))

    def sized(text):
        return struct.pack("Q", len(text)) + text.encode()

    host, size = path.name.removesuffix(".xplane.pb"), struct.pack("Q", path.stat().st_size)
    no_stages = struct.pack("Q", 0)
    starter_and_count = struct.pack("=iQ", -1, 1)
    task = starter_and_count + sized(host) + sized(str(path)) + size + sized("") * 2 + no_stages
    subprocess.run([PROGRAM, "cache-task"], input=task, check=True)
    (entry,) = entries(cache / "traces")
    assert was_read(entry, "ops", path) == ask("ops", path, "--no-cache").document
