"""Bucket URLs. Only the companion process imports the other modules of this package."""

import importlib.util
import re
from collections.abc import Iterable

# For each scheme: the package with its client, and the extra of ours that installs it.
CLIENTS = {"gs": ("gcsfs", "gcs"), "s3": ("s3fs", "s3")}
# This text in an error's message marks a failure that may be temporary.
NO_ANSWER = "the bucket does not answer"
FIELDS_PER_ENTRY = 6  # In a listing. See `stepscope.jobs.buckets.list_children`.


def is_bucket(path: str) -> bool:
    return re.match(r"[a-z0-9]+://", path) is not None


def normalized(url: str) -> str:
    """Removes empty path segments. Raises ValueError for anything but a supported bucket."""
    scheme, _, rest = url.partition("://")
    parts = [part for part in rest.split("/") if part]
    if scheme not in CLIENTS:
        raise ValueError(f"{url}: is not a local path, gs:// or s3://; copy it to one of those")
    if not parts or rest.startswith("/") or {".", ".."} & set(parts):
        raise ValueError(f"{url}: is not of the form {scheme}://BUCKET/FOLDER")
    return f"{scheme}://{'/'.join(parts)}"


def check_installed(url: str) -> None:
    package, extra = CLIENTS[url.partition("://")[0]]
    if importlib.util.find_spec(package) is None:
        raise ImportError(f"{url}: needs {package}; run `pip install 'stepscope[{extra}]'`")


def join_fields(fields: Iterable[object]) -> bytes:
    """Encodes a list for the companion: each field is followed by a zero byte."""
    return "".join(f"{field}\0" for field in fields).encode(errors="surrogateescape")


def split_fields(data: bytes) -> list[str]:
    return data.decode(errors="surrogateescape").split("\0")[:-1]
