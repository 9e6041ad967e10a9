"""Jobs that the program hands to Python, where the best library for them is.

The program starts `stepscope-companion` and sends two frames for each job: its name with its
arguments, one to a line, and its input. The reply is two frames: a failure, which is empty or reads
on from a file's name, and the output. A frame is a 64-bit little-endian length and that many bytes.
The job `parquet.to_csv` is the function `to_csv` of `stepscope.jobs.parquet`.
"""

import importlib
import signal
import struct
import sys
from typing import BinaryIO

from stepscope.jobs import JobError

_LENGTH = struct.Struct("<Q")


def _receive(stream: BinaryIO) -> bytes | None:
    header = stream.read(_LENGTH.size)
    return stream.read(_LENGTH.unpack(header)[0]) if len(header) == _LENGTH.size else None


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while (request := _receive(sys.stdin.buffer)) and (
        data := _receive(sys.stdin.buffer)
    ) is not None:
        name, *arguments = request.decode().split("\n")
        module, function = name.split(".")
        job = getattr(importlib.import_module(f"stepscope.jobs.{module}"), function)
        try:
            reply = (b"", job(arguments, data))
        except JobError as error:
            reply = (str(error).encode(), b"")
        for frame in reply:
            sys.stdout.buffer.write(_LENGTH.pack(len(frame)))
            sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()
