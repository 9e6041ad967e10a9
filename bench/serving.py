"""Starts the viewer's server and a browser, for benchmarks and tests."""

import json
import shutil
import struct
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import Browser, Page, sync_playwright

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Server:
    link: str
    pid: int

    @property
    def port(self) -> int:
        return urlsplit(self.link).port or 80

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=120)

    def fetch(self, target: str, method: str = "GET", **headers: str) -> Reply:
        connection = self.connect()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        try:
            connection.request(method, target, headers=named)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, route: str, **parameters: Any) -> Reply:
        return self.fetch(f"/api/{route}?{urlencode(parameters, doseq=True)}")

    def json(self, route: str, **parameters: Any) -> Any:
        reply = self.get(route, **parameters)
        assert reply.status == 200, reply.body
        return reply.json()


@contextmanager
def serving(command: Sequence[str | Path], cwd: Path | None = None) -> Iterator[Server]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            assert process.stdout is not None
            yield Server(process.stdout.readline().split()[-1], process.pid)
        finally:
            process.terminate()


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        raise RuntimeError("Chromium is missing. Install it with: sudo apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS)


def await_drawn(page: Page) -> None:
    """Until the timeline has drawn the tiles of its current view."""
    # Playwright's own waits look only twice a second.
    page.evaluate(
        """async () => {
            const deadline = Date.now() + 60_000;
            while (!document.querySelector(".tracks canvas[aria-busy=false]")) {
                if (Date.now() > deadline) throw new Error("The timeline was not drawn.");
                await new Promise((resume) => setTimeout(resume, 10));
            }
        }"""
    )


def read_tile(body: bytes) -> dict[tuple[int, int], list[tuple[Any, ...]]]:
    """By row and lane, each piece's left, right, busy time, count, longest event and name."""
    end = 4 + int.from_bytes(body[:4], "little")
    header = json.loads(body[4:end])
    records = struct.iter_unpack("<fffIII", body[end:])
    return {
        (lane["row"], lane["lane"]): [
            (*record[:5], header["labels"][record[5]][0])
            for record in (next(records) for _ in range(lane["records"]))
        ]
        for lane in header["lanes"]
    }
