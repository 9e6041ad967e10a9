"""gs:// and s3:// as paths and as a run's root, against real servers."""

import gzip
import http.client
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepscope.buckets.cache import Cache
from stepscope.buckets.encoding import decoded
from stepscope.buckets.progress import Progress
from support.buckets import BUCKET, Relay, Server, client_variables
from support.jobs import JAX_MODEL, jobs_fixture, steps_in, trained, values, wait_for  # noqa: F401
from support.program import ROOT, ask, column, pick, refusal, run, summary
from support.xplane import gpu_job


@pytest.fixture(
    scope="module", params=[pytest.param(s, marks=pytest.mark.slow) for s in ("s3", "gs")]
)
def server(request, tmp_path_factory):
    server = Server(request.param, tmp_path_factory.mktemp("server"))
    yield server
    server.stop()


def aim_at(port, monkeypatch):
    for name, value in client_variables(port).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def relay(server, monkeypatch, tmp_path):
    relay = Relay(server.port)
    aim_at(relay.port, monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield relay
    relay.close()


@pytest.fixture
def url(server, relay, tmp_path):
    return f"{server.scheme}://{BUCKET}/{tmp_path.name}"


def padded(steps, size):
    """With a field that no reader knows."""
    length = bytes(size >> shift & 0x7F | 0x80 for shift in (0, 7, 14)) + bytes([size >> 21])
    return gpu_job(steps).bytes() + b"\x7a" + length + os.urandom(size)


def test_a_server_that_goes_away_in_mid_upload_and_returns(
    server, relay, url, tmp_path, monkeypatch
):
    old, new = (tmp_path / "logs" / name for name in ("old", "new"))
    gpu_job(2).write(old, "a")
    gpu_job(4).write(new, "a")
    (new / "b.xplane.pb").write_bytes(padded(4, 6 << 20))
    ask("upload", old, url)
    relay.bytes_left = 3 << 20
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(run, "upload", new, url, "--json")
        wait_for(relay.gone.is_set)
        with monkeypatch.context() as meanwhile:
            aim_at(server.port, meanwhile)
            assert summary(url)["capture"] == f"{url}/plugins/profile/old"
        assert not upload.done()
        relay.come_back()
        assert json.loads(upload.result().stdout)["tables"]["uploads"][0]["copied"] == 2

    expected = ask("steps", new).tables
    assert ask("steps", url + "/").tables == expected
    assert relay.bytes_returned > 6 << 20
    relay.bytes_returned = 0
    assert len(ask("devices", f"{url}/plugins/profile/new/b.xplane.pb").devices) == 1
    assert relay.bytes_returned < 1 << 20  # It was in the cache.
    (new / "b.xplane.pb").write_bytes(padded(3, 17 << 20))
    ask("upload", new / "b.xplane.pb", url, "-f")
    assert ask("steps", url).tables == ask("steps", new).tables != expected


def test_a_live_run_in_a_bucket_through_an_outage(relay, url, jobs):
    job = jobs.start(
        JAX_MODEL,
        f"""
        run = stepscope.init("a", root={url!r}, upload_interval=0.5, exit_timeout=60)
        for i in range(10**9):
            with run.step(i):
                state, loss = train_step(state)
                time.sleep(0.05)
            run.log(count=i)
            if told("outage"):
                break
        with run.profile("in the outage"), run.step(i + 1):
            train_step(state)
        say(i)
        """,
    )
    folder = f"{url}/a"
    wait_for(lambda: relay.bytes_returned > 5000)
    (asked,) = ask("capture", folder, "--steps", 2).captures
    relay.go_away()
    job.tell("outage")
    last = job.hear()
    wait_for(lambda: relay.refused > 2)
    if url.startswith("s3"):  # gcsfs tries for a long time on its own.
        wait_for(lambda: any("does not answer" in line for line in job.warnings))
    relay.come_back()
    job.end()
    (listed,) = ask("runs", "list", url).runs
    assert pick(listed, "run", "phase", "step", "captures") == ("a", "completed", last + 1, 2)
    assert listed["problems"] == len(job.warnings)
    assert list(values(folder, "count")) == list(range(last + 1))
    assert steps_in(folder) == [trained(last + 1, last + 1)]
    assert asked["last_step"] == asked["first_step"] + 1


def test_a_failed_job_is_resumed_and_another_gets_its_own_run(url, jobs):
    code = f"""
        run = stepscope.init("a", root={url!r}, config={{"lr": os.environ["LR"]}})
        run.log(loss=1.0, step=0)
        say(run.path)
        raise SystemExit(int(os.environ["STATUS"]))
    """
    for rate, status, name in ((1, 3, "a"), (2, 0, "a~2"), (1, 0, "a")):
        pair = [jobs.start(code, LR=rate, STATUS=status, RANK=r, WORLD_SIZE=2) for r in (0, 1)]
        assert [job.end(status) for job in pair] == [[f"{url}/{name}"]] * 2
    assert column(ask("runs", "list", url).runs, "phase") == ["completed"] * 2
    attempts = ask("runs", "show", f"{url}/a").attempts
    assert [pick(row, "processes", "reason") for row in attempts] == [
        (2, "exit status 3"),
        (2, None),
    ]


def test_what_is_missing_is_named(server, url, tmp_path):
    assert f"{url}/typo: no such file or folder" in refusal(f"{url}/typo")
    line = refusal("upload", gpu_job().write(tmp_path), f"{server.scheme}://no-such-bucket/x")
    assert "bucket no-such-bucket does not exist" in line


def test_json_traces_are_told_by_content_and_a_stored_run_opens(url, tmp_path):
    fixtures = ROOT / "tests" / "fixtures"
    (tmp_path / "t").mkdir()
    (tmp_path / "t" / "rank0.json.gz").write_bytes(
        (fixtures / "torch-cpu" / "laptop.pt.trace.json.gz").read_bytes()
    )
    (tmp_path / "t" / "settings.json").write_text('{"lr": 1}')
    ask("upload", tmp_path / "t", fixtures / "run-format-1", url)
    assert ask("steps", f"{url}/plugins").tables == ask("steps", tmp_path / "t").tables
    copy, original = (ask("runs", "show", f"{root}//run-format-1") for root in (url, fixtures))
    assert pick(copy.tables, "averages", "config") == pick(original.tables, "averages", "config")
    assert column(copy.captures, "state") == ["complete"] * 2


class Transcoding(http.server.BaseHTTPRequestHandler):
    """Stands before the emulator, and serves every object as GCS does one that is gzip-encoded."""

    def do_GET(self):
        emulator = http.client.HTTPConnection("127.0.0.1", self.server.emulator_port)
        emulator.request("GET", self.path)
        reply = emulator.getresponse()
        status, body, headers = reply.status, reply.read(), {}
        if status == 200 and "alt=media" not in self.path:
            document = json.loads(body)
            for item in document.get("items", [document]):
                item["contentEncoding"] = "gzip"
            body = json.dumps(document).encode()
        elif status == 200 and "gzip" not in self.headers.get("Accept-Encoding", ""):
            body = gzip.decompress(body)  # It ignores a range then.
        elif status == 200:
            headers["Content-Encoding"] = "gzip"
            if asked := self.headers["Range"]:
                first, last = map(int, asked.removeprefix("bytes=").split("-"))
                status, body = 206, body[first : last + 1]
        self.server.downloads += "alt=media" in self.path
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def put_encoded(server, url, monkeypatch):
    """Stores content as `gsutil cp -Z` does, and as `aws s3 cp --content-encoding gzip` is used."""
    aim_at(server.port, monkeypatch)
    script = """
import sys
from stepscope.buckets.client import filesystem
options = {"ContentEncoding": "gzip"} if sys.argv[1].startswith("s3") else {}
for url, file in zip(sys.argv[1::2], sys.argv[2::2]):
    filesystem(url).pipe_file(url, open(file, "rb").read(), **options)
"""

    def put(folder):
        words = []
        for file in [path for path in folder.rglob("*") if path.is_file()]:
            file.write_bytes(gzip.compress(file.read_bytes(), 1))
            words += [f"{url}/{file.relative_to(folder)}", file]
        subprocess.run([sys.executable, "-c", script, *words], check=True)
        if server.scheme == "gs":
            aim_at(front.server_port, monkeypatch)
        return front

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Transcoding) as front:
        front.emulator_port, front.downloads = server.port, 0
        threading.Thread(target=front.serve_forever, daemon=True).start()
        yield put
        front.shutdown()


def test_objects_with_a_gzip_encoding_are_read_as_their_content(url, put_encoded, tmp_path):
    local = tmp_path / "local"
    fixtures = ROOT / "tests" / "fixtures"
    gpu_job(3).write(local / "xplane", "small")
    (local / "xplane" / "large.xplane.pb").write_bytes(padded(4, 12 << 20))
    (local / "json").mkdir()
    shutil.copy(fixtures / "torch-cpu" / "laptop.pt.trace.json.gz", local / "json" / "r0.json.gz")
    shutil.copytree(fixtures / "run-format-1", local / "run")
    expected = {name: ask("steps", local / name).tables for name in ("xplane", "json", "run")}
    metrics = ask("runs", "metrics", local / "run").tables
    front = put_encoded(local)
    assert {name: ask("steps", f"{url}/{name}").tables for name in expected} == expected
    assert ask("runs", "metrics", f"{url}/run").tables == metrics
    if url.startswith("gs"):  # Only its requests pass the front, which counts them.
        downloads = front.downloads
        assert ask("steps", f"{url}/xplane").tables == expected["xplane"]
        assert front.downloads == downloads > 0


def test_an_encoding_is_held_to_the_limit_on_decompressed_size():
    block = gzip.compress(bytes(16 << 20))
    assert sum(map(len, decoded([block * 2], 2 * len(block)))) == 32 << 20
    with pytest.raises(ValueError, match="limit on decompressed size"):
        sum(map(len, decoded([block] * 32, 32 * len(block))))
    with pytest.raises(ValueError, match="damaged"):
        list(decoded([block[:10] + b"\xff" * 99], 109))


def test_a_tar_in_a_bucket_and_an_upload_onto_itself(url, tmp_path):
    for host in "ab":
        gpu_job().write(tmp_path / "job", host)
    tar = shutil.make_archive(tmp_path / "out" / "job", "gztar", tmp_path, "job")
    ask("upload", tar, url)
    expected = ask("steps", tmp_path / "job").tables
    assert ask("steps", url).tables == expected
    assert ask("steps", f"{url}/plugins/profile/out/job.tar.gz").tables == expected
    assert "never written over" in refusal("upload", url, url + "/", "-f", status=2)


class Forbidding(http.server.BaseHTTPRequestHandler):
    """The emulator has no permissions, so this gives GCS's answer to an account without any."""

    def do_GET(self):
        body = json.dumps({"error": {"code": 403, "message": "Permission denied on resource"}})
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def test_a_permission_error_names_the_bucket_and_what_is_missing(server, url, jobs, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forbidding) as forbidding:
        threading.Thread(target=forbidding.serve_forever, daemon=True).start()
        if server.scheme == "gs":
            aim_at(forbidding.server_port, monkeypatch)
        monkeypatch.setenv("FSSPEC_S3", json.dumps({"anon": True}))
        listing = {"gs": "storage.objects.list", "s3": "s3:ListBucket"}[server.scheme]
        assert f"permission denied; grant this account {listing} on bucket {BUCKET}" in refusal(url)
        job = jobs.start(
            f"run = stepscope.init('a', root={url!r}, exit_timeout=0.1)",
            "while not told('go'): time.sleep(0.01)",
        )
        wait_for(lambda: job.warnings)
        job.tell("go")
        job.end()
        forbidding.shutdown()
    assert f"on bucket {BUCKET}" in job.warnings[0] and "stepscope upload" in job.warnings[1]


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("STEPSCOPE_CACHE_GIB", str(2500 / 2**30))
    cache, urls = Cache(), [f"s3://b/{name}/host.xplane.pb" for name in "abc"]
    for url in urls:
        with cache.adding(url, "v1") as (draft, _):
            draft.write_bytes(bytes(1000))
    for age, url in enumerate(urls):
        for file in cache.find(url, 1000, "v1").parent.iterdir():
            os.utime(file, (age, age))
    assert cache.find(urls[0], 1000, "v1") and not cache.find(urls[2], 1000, "v2")
    cache.trim()
    assert [cache.find(url, 1000, "v1") is not None for url in urls] == [True, False, True]


def test_progress_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with Progress("uploading", 8 << 20) as progress:
        progress.callback("a").relative_update(1 << 20)
        progress.set("b", 1 << 20)
        assert "uploading 8.0 MiB: 25%" in wait_for(lambda: capsys.readouterr().err)
