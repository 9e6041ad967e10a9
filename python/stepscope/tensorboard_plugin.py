"""Shows the viewer as a tab of TensorBoard, which finds this class by its entry point.

TensorBoard lets a tab talk only to TensorBoard, so every request is passed on to a `stepscope
serve` that nobody else has the token of.
"""

import os
import re
import secrets
import subprocess
import threading
from collections.abc import Callable, Iterable
from http.client import HTTPConnection, HTTPException
from json import dumps
from typing import Any
from urllib.parse import quote

from tensorboard.plugins import base_plugin

from stepscope.reading.program import find_program

Environ = dict[str, Any]
StartResponse = Callable[[str, list[tuple[str, str]]], object]

_MODULE = b"""export function render() {
  const frame = document.createElement("iframe");
  frame.title = "Stepscope";
  frame.allow = "clipboard-write";
  frame.src = new URL("viewer/index.html", import.meta.url);
  frame.style.cssText = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0";
  document.body.append(frame);
}
"""
# These let the server refuse what other sites' pages send.
_SENDER_HEADERS = ("Host", "Origin", "Sec-Fetch-Site", "Sec-Fetch-Mode")
_SENT_ON = (*_SENDER_HEADERS, "Accept-Encoding", "Prefer", "X-HTTP-Method-Override")
# The server's cookie holds its token.
_NOT_SENT_BACK = ("set-cookie", "connection", "keep-alive")
_MOST_BODY_BYTES = 64 << 10


def _paths_of(context: Any) -> list[str]:
    """--logdir, or the paths of --logdir_spec, which are written NAME:PATH or PATH."""
    spec = getattr(context.flags, "logdir_spec", "")
    paths = (
        [re.sub(r"^[^:/]*:(?!//)", "", item) for item in spec.split(",")]
        if spec
        else [context.logdir]
    )
    return [os.path.expanduser(path) for path in paths if path]  # noqa: PTH111


class _Server:
    """It starts when it is first needed, and again if it has ended."""

    def __init__(self, paths: list[str]) -> None:
        self.token = secrets.token_hex(16)
        self._paths = paths
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._port = 0

    def port(self) -> int:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            return self._port

    def _start(self) -> None:
        # The pipe to its input closes however TensorBoard ends.
        self._process = subprocess.Popen(
            [find_program(), "serve", "--port", "0", "--until-eof", "--", *self._paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"STEPSCOPE_TOKEN": self.token},
            text=True,
        )
        assert self._process.stdout is not None
        address = re.search(r"127\.0\.0\.1:(\d+)", self._process.stdout.readline())
        if address is None:
            self._process.wait()
            raise OSError(
                f"it could not serve {', '.join(self._paths)}; TensorBoard's log says why"
            )
        self._port = int(address[1])


class StepscopePlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = "stepscope"

    def __init__(self, context: Any) -> None:
        self._paths = _paths_of(context)
        self._server = _Server(self._paths)

    def is_active(self) -> bool:
        return bool(self._paths)

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(
            es_module_path="/index.js", tab_name="Stepscope", disable_reload=True
        )

    def get_plugin_apps(self) -> dict[str, Callable[[Environ, StartResponse], Iterable[bytes]]]:
        return {"/index.js": self._module, "/viewer/*": self._pass_on}

    def _module(self, _environ: Environ, start: StartResponse) -> list[bytes]:
        start(
            "200 OK", [("Content-Type", "text/javascript"), ("X-Content-Type-Options", "nosniff")]
        )
        return [_MODULE]

    def _pass_on(self, environ: Environ, start: StartResponse) -> list[bytes]:
        path = quote(environ["PATH_INFO"].partition("/viewer")[2])
        headers = {"X-Stepscope-Token": self._server.token}
        for name in _SENT_ON:
            if value := environ.get("HTTP_" + name.upper().replace("-", "_")):
                headers[name] = value
        # One byte too many is enough for the server to refuse it.
        length = min(int(environ.get("CONTENT_LENGTH") or 0), _MOST_BODY_BYTES + 1)
        try:
            connection = HTTPConnection("127.0.0.1", self._server.port())
            connection.request(
                environ["REQUEST_METHOD"],
                f"{path}?{environ.get('QUERY_STRING', '')}",
                environ["wsgi.input"].read(length) or None,
                headers,
            )
            reply = connection.getresponse()
            body = reply.read()
            connection.close()
        except (OSError, HTTPException) as error:
            start("502 Bad Gateway", [("Content-Type", "application/json")])
            return [dumps({"error": f"Stepscope's server does not answer: {error}"}).encode()]
        kept = [pair for pair in reply.getheaders() if pair[0].lower() not in _NOT_SENT_BACK]
        start(f"{reply.status} {reply.reason}", kept)
        return [body]
