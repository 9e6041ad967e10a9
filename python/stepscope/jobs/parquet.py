"""Parquet, through pyarrow."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from stepscope.jobs import JobError


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    hides = sys.modules.setdefault(module, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hides:
            del sys.modules[module]


def to_csv(wanted: list[str], data: bytes) -> bytes:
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
