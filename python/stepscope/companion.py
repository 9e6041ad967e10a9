"""Jobs that the program hands to Python, where the best library for them is.

The program starts `stepscope-companion` and sends two frames for each job: its name with its
arguments, one to a line, and its input. The reply is two frames: a failure, which is empty or reads
on from a file's name, and the output. A frame is a 64-bit little-endian length and that many bytes.
"""

import io
import signal
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

_LENGTH = struct.Struct("<Q")


class JobError(Exception):
    """A failure that the user can act on."""


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    hides = sys.modules.setdefault(module, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hides:
            del sys.modules[module]


def parquet_to_csv(wanted: list[str], data: bytes) -> bytes:
    """The wanted columns that the table has."""
    try:
        # pyarrow does without NumPy, whose import would cost more than the job.
        with _hidden("numpy"):
            import pyarrow as pa
            from pyarrow import csv, parquet
    except ImportError:
        raise JobError("holds Parquet tables; run `pip install 'stepscope[parquet]'`") from None
    output = io.BytesIO()
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        columns = [name for name in file.schema_arrow.names if name in wanted]
        csv.write_csv(file.read(columns, use_threads=False), output)
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise JobError(f"holds a damaged Parquet table ({cause}); record it again") from None
    return output.getvalue()


_JOBS: dict[str, Callable[[list[str], bytes], bytes]] = {"parquet-to-csv": parquet_to_csv}


def _receive(stream: BinaryIO) -> bytes | None:
    header = stream.read(_LENGTH.size)
    return stream.read(_LENGTH.unpack(header)[0]) if len(header) == _LENGTH.size else None


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while (request := _receive(sys.stdin.buffer)) and (
        data := _receive(sys.stdin.buffer)
    ) is not None:
        name, *arguments = request.decode().split("\n")
        try:
            reply = (b"", _JOBS[name](arguments, data))
        except JobError as error:
            reply = (str(error).encode(), b"")
        for frame in reply:
            sys.stdout.buffer.write(_LENGTH.pack(len(frame)))
            sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()
