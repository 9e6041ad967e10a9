"""The viewer's benchmarks. Each returns whether its targets were met."""

import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import zstandard

from inputs import repeat_xplane
from measure import WORK, check
from serving import Server, await_drawn, chromium, serving

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(sys.executable).parent / "stepscope"
COPIES = 222
# A full screen: its lanes, and its width with the margins that the viewer fetches.
LANES = 50
PIXELS = 2300
QUERY_LIMIT_S = 10
ENDLESS_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


def capture(copies: int) -> Path:
    """The same file as `large-xplane` reads, or a longer one."""
    sample = ROOT.parent / "shared" / "samples" / "xplane" / "tpu-v6e-4chip" / "host0.xplane.pb"
    name = sample.parent.name if sample.exists() else "demo"
    file = WORK / f"{name}-x{copies}" / "plugins" / "profile" / "session" / "host0.xplane.pb"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        demo = zstandard.decompress((ROOT / "examples" / "demo.xplane.pb.zst").read_bytes())
        repeat_xplane(sample.read_bytes() if sample.exists() else demo, copies, file)
    return file


def command(file: Path) -> list[str | Path]:
    return [PROGRAM, "serve", file, "--port", "0", "--no-browser", "--no-cache"]


def describe(title: str, server: Server) -> Any:
    layout = server.json("timeline")
    events = sum(row["events"] for row in layout["rows"] if row["recorded"])
    print(f"\n{title}, on {events:,} events\n")
    return layout


def random_zoom(layout: Any, chance: random.Random) -> str:
    """A screen of rows from any one down, over anything from 100 us to the whole capture."""
    rows = layout["rows"]
    first = chance.randrange(len(rows))
    lanes, left = [], LANES
    for number in [*range(first, len(rows)), *range(first)]:
        if left > 0:
            count = min(left, rows[number]["lanes"])
            lanes.append(f"{number}:0-{count - 1}")
            left -= count
    whole = layout["end_ps"]
    length = int(whole * (10**8 / whole) ** chance.random())
    start = chance.randint(0, max(0, whole - length))
    window = {"start_ps": start, "end_ps": start + length, "pixels": PIXELS}
    return f"/api/timeline/tile?{urlencode({**window, 'lanes': ','.join(lanes)})}"


def timed(connection: HTTPConnection, target: str) -> float:
    """In milliseconds, until the whole body is read."""
    started = time.perf_counter()
    connection.request("GET", target)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise HTTPException(f"{target}: {response.status} {body[:200]!r}")
    return (time.perf_counter() - started) * 1000


def summarize(times: list[float]) -> float:
    p95 = statistics.quantiles(times, n=20)[-1]
    print(
        f"{len(times)} requests: median {statistics.median(times):.2f} ms, "
        f"95th percentile {p95:.2f} ms, longest {max(times):.1f} ms"
    )
    return p95


def viewer_start() -> bool:
    file = capture(COPIES)
    seconds = []
    with chromium() as browser:
        for _ in range(5):
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            started = time.perf_counter()
            with serving(command(file)) as server:
                page.goto(f"{server.link}#/timeline")
                await_drawn(page)
                seconds.append(time.perf_counter() - started)
                page.close()
                if len(seconds) == 1:
                    describe("From starting the server to a drawn timeline", server)
    print(f"{len(seconds)} runs: {min(seconds):.2f} to {max(seconds):.2f} s")
    return check("median seconds", statistics.median(seconds), 2)


def zooms(copies: int, limit_ms: float) -> bool:
    with serving(command(capture(copies))) as server:
        layout = describe(f"Zooms of {LANES} lanes by {PIXELS} pixels", server)
        connection, chance = server.connect(), random.Random(1)
        times = [timed(connection, random_zoom(layout, chance)) for _ in range(1000)]
        print(f"The capture takes about {server.json('status')['loaded'][0]['bytes'] >> 20} MiB")
    return check("milliseconds at the 95th percentile", summarize(times), limit_ms)


def viewer_zoom() -> bool:
    return zooms(COPIES, 10)


def viewer_zoom_tenfold() -> bool:
    return zooms(10 * COPIES, 20)


def viewer_users() -> bool:
    """Each user opens the pages, searches and zooms, without a pause. Then a query never ends."""
    pages = ["captures", "report", "steps", "timeline", "ops", "roofline", "memory", "collectives"]
    errors = []
    with serving(command(capture(COPIES))) as server:
        layout = describe("20 users at once", server)

        def browse(user: int) -> list[float]:
            connection, chance = server.connect(), random.Random(user)
            targets = ["/", *(f"/api/{page}" for page in pages)]
            targets += [f"/api/timeline/search?text=fusion.{user}"]
            targets += [random_zoom(layout, chance) for _ in range(100)]
            chance.shuffle(targets)
            try:
                return [timed(connection, target) for target in targets]
            except (HTTPException, OSError) as error:
                errors.append(error)
                return []

        with ThreadPoolExecutor(20) as pool:
            times = [taken for user in pool.map(browse, range(20)) for taken in user]
        started = time.perf_counter()
        if server.get("sql", query=ENDLESS_QUERY).status != 422:
            errors.append(HTTPException("The endless query was not refused."))
        overrun = abs(time.perf_counter() - started - QUERY_LIMIT_S)
    for error in errors:
        print(error)
    if times:
        summarize(times)
    on_time = check("seconds between a query's time limit and its end", overrun, 2)
    return check("errors", len(errors), 0) and on_time
