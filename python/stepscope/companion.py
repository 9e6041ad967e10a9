"""Jobs that the program hands to Python, where the best library for them is.

The program starts `stepscope-companion` and sends two frames for each job: its name with its
arguments, one to a line, and its input. The reply is two frames: a failure, which is empty or reads
on from a file's name, and the output. A frame is a 64-bit little-endian length and that many bytes.
The job `parquet.read` is the function `read` of `stepscope.jobs.parquet`.
"""

import contextlib
import importlib
import os
import signal
import struct
import sys
from typing import IO

from stepscope.jobs import JobError

_LENGTH = struct.Struct("<Q")


def send(stream: IO[bytes], *parts: bytes) -> None:
    """One frame."""
    stream.write(_LENGTH.pack(sum(map(len, parts))))
    stream.writelines(filter(None, parts))  # The reader may leave once it knows that none follow.
    stream.flush()


def receive(stream: IO[bytes]) -> bytes | None:
    """None if the other end has gone, even in the middle of a frame."""
    header = stream.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    (size,) = _LENGTH.unpack(header)
    frame = stream.read(size)
    return frame if len(frame) == size else None


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    while (request := receive(requests)) and (data := receive(requests)) is not None:
        name, *arguments = request.decode().split("\n")
        module, function = name.split(".")
        job = getattr(importlib.import_module(f"stepscope.jobs.{module}"), function)
        try:
            reply = (b"", job(arguments, data))
        except JobError as error:
            reply = (str(error).encode(errors="replace"), b"")
        for frame in reply:
            send(replies, frame)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not land between frames.
    # The program may be stopped at any time, and then nobody is left to tell.
    with contextlib.suppress(BrokenPipeError, ConnectionResetError), replies:
        _serve(sys.stdin.buffer, replies)
