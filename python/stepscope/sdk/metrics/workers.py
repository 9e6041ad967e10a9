"""Sends the metrics that a forked worker logs to its parent, which owns the run."""

import contextlib
import json
import os
import socket
from collections.abc import Callable
from typing import Any

from stepscope.sdk.base import start_thread
from stepscope.sdk.base.problems import describe, warn_once
from stepscope.sdk.metrics import values

Receiver = Callable[[int | None, str | None, dict[str, float]], None]  # Step, kind and values.

_END = b"end"
_TIMEOUT_SECONDS = 5


class WorkerChannel:
    """A pair of connected sockets, which has no address that another process could reach."""

    def __init__(self, receive: Receiver) -> None:
        # Windows has no datagram socket pairs. It cannot fork either, so nothing is ever sent.
        form = socket.SOCK_DGRAM if hasattr(os, "fork") else socket.SOCK_STREAM
        self._sender, self._receiver = socket.socketpair(type=form)
        self._sender.settimeout(_TIMEOUT_SECONDS)
        self._receiver.settimeout(None)
        self._receive = receive
        self._thread = start_thread("workers", self._loop)

    def _loop(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self._receiver.recv(1 << 16)) not in (_END, b""):
                self._receive(*json.loads(message))

    def close(self) -> None:
        """Receives everything that was sent so far, and then closes the channel."""
        with contextlib.suppress(OSError):
            self._sender.send(_END)
            self._thread.join(_TIMEOUT_SECONDS)
        self._sender.close()
        self._receiver.close()

    def become_worker(self) -> None:
        """Closes the worker's copy of the receiver, so that sends fail once the parent is gone."""
        self._receiver.close()

    def send(self, step: Any, kind: Any, named: dict[str, Any]) -> None:
        for name, value in values.flatten(named).items():
            try:
                read: dict[str, float] = {}
                values.read_into(read, name, value)
                label = [None if step is None else int(step), kind and str(kind)]
                for key, number in read.items():
                    self._sender.send(json.dumps([*label, {key: number}]).encode())
            except OSError:
                warn_once("a worker's metrics are left out: its run has ended or does not answer")
            except Exception as error:
                warn_once(f"metric {name} is left out: {describe(error)}")
