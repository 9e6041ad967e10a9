"""Parquet, through pyarrow."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stepscope.jobs import JobError

_writer: Any = None


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    hides = sys.modules.setdefault(module, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hides:
            del sys.modules[module]


def _buffers(name: str, column: Any) -> list[Any]:
    """A column's name, type, validity bits, values and text, in one of four Arrow types."""
    import pyarrow as pa

    # A cast imports pyarrow.compute, which is slow, so the usual types are passed on as they are.
    if str(column.type) not in ("int64", "double", "string", "large_string"):
        other = "double" if pa.types.is_floating(column.type) else "string"
        column = column.cast("int64" if pa.types.is_integer(column.type) else other, safe=False)
    validity, values, *text = column.combine_chunks().buffers()
    return [name.encode(), str(column.type).encode(), validity, values, text[0] if text else None]


def read(wanted: list[str], data: bytes) -> bytes:
    """The wanted columns that the table has, for src/import/nsight/parquet_table.h."""
    try:
        # pyarrow does without NumPy, whose import would cost more than the job.
        with _hidden("numpy"):
            import pyarrow as pa
            from pyarrow import parquet
    except ImportError:
        raise JobError("holds Parquet tables; run `pip install 'stepscope[parquet]'`") from None
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        names = [name for name in file.schema_arrow.names if name in wanted]
        table = file.read(names, use_threads=False)
        buffers = [table.num_rows.to_bytes(8, "little")]
        for name, column in zip(table.column_names, table.columns, strict=True):
            buffers += [buffer or b"" for buffer in _buffers(name, column)]
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise JobError(f"holds a damaged Parquet table ({cause}); record it again") from None
    return b"".join(
        part for buffer in buffers for part in (len(buffer).to_bytes(8, "little"), buffer)
    )


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise JobError("needs pyarrow; run `pip install 'stepscope[parquet]'`") from None
    except OSError as error:
        raise JobError(f"cannot be written ({error}); check its folder and space") from None


def start(columns: list[str], path: bytes) -> bytes:
    """Each column is a name and a unit."""
    global _writer
    with _writing():
        import pyarrow as pa
        from pyarrow import parquet

        types = {"text": pa.large_string(), "integer": pa.int64(), "ms": pa.float64()}
        schema = pa.schema((name, types[unit]) for name, unit in map(str.split, columns))
        # Never created here: the program may have been stopped, and have removed its draft.
        file = Path(os.fsdecode(path)).open("r+b", buffering=0)  # noqa: SIM115
        _writer = parquet.ParquetWriter(file, schema, compression="zstd")
    return b""


def append(arguments: list[str], data: bytes) -> bytes:
    """The layout is that of EncodeColumn in src/export/parquet.cc."""
    import pyarrow as pa

    def split() -> Iterator[Any]:
        whole, at = pa.py_buffer(data), 8
        while at <= len(data):
            size = int.from_bytes(data[at - 8 : at], "little")
            yield whole.slice(at, size)
            at += size + 8

    buffers, arrays = split(), []
    for field in _writer.schema:
        known, ends, values = next(buffers), next(buffers), next(buffers)
        own = [known, ends, values] if ends.size else [known, values]
        arrays.append(pa.Array.from_buffers(field.type, int(arguments[0]), own))
    with _writing():
        _writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=_writer.schema))
    return b""


def finish(_arguments: list[str], _data: bytes) -> bytes:
    with _writing():
        _writer.close()
    return b""
