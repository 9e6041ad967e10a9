"""Runs the program's per-host tasks on a Ray cluster."""

import logging
import os
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from stepscope.jobs import JobError

_RETRIES = 5
_submit: Callable[[bytes], Any]
_pending: dict[str, Any] = {}


def _check_reachable(address: str) -> None:
    """Ray itself keeps trying for many minutes."""
    if address == "auto":
        return
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        socket.create_connection((place.hostname, place.port or 6379), timeout=10).close()
    except (OSError, ValueError) as error:
        raise JobError(f"no Ray head answers there ({error}); give its HOST:PORT") from None


def connect(arguments: list[str], _data: bytes) -> bytes:
    global _submit
    address, program = arguments
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise JobError("needs Ray; run `pip install 'stepscope[ray]'`") from None
    if ray.is_initialized():
        return b""

    # Nested, so that Ray sends its code and a worker need not import this package.
    def summarize_host(task: bytes) -> tuple[str, bytes]:
        import shutil
        import subprocess
        import sys

        beside_python = shutil.which("stepscope", path=f"{sys.prefix}/bin")
        found = shutil.which(program) or beside_python or shutil.which("stepscope")
        if found is None:
            return "it has no stepscope; install the same wheel on every node", b""
        done = subprocess.run([found, "cluster-task"], input=task, capture_output=True)
        if done.returncode < 0:
            raise RuntimeError(f"stepscope was ended by signal {-done.returncode}")
        said = done.stderr.decode(errors="replace").strip().removeprefix("stepscope: ")
        return (said or "stepscope failed") if done.returncode else "", done.stdout

    _check_reachable(address)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise JobError(f"Ray could not connect ({_last_line(error)})") from None
    _submit = ray.remote(max_retries=_RETRIES, retry_exceptions=True)(summarize_host).remote
    return b""


def submit(arguments: list[str], task: bytes) -> bytes:
    _pending[arguments[0]] = _submit(task)
    return b""


def take(arguments: list[str], _data: bytes) -> bytes:
    import ray

    number, path = arguments[0], "\n".join(arguments[1:])
    try:
        failure, reply = ray.get(_pending.pop(number))
    except (ray.exceptions.RayError, OSError) as error:
        raise JobError(f"no worker could finish {path} ({_last_line(error)})") from None
    if failure:
        raise JobError(f"a worker could not read {path}: {failure}")
    return bytes(reply)


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
