"""Addresses in buckets. The other modules here run only in the companion."""

import importlib.util
import re
from collections.abc import Iterable

# For each scheme: the package that reaches it, and our extra that installs that.
CLIENTS = {"gs": ("gcsfs", "gcs"), "s3": ("s3fs", "s3")}
# In the message of a failure that may pass.
NO_ANSWER = "the bucket does not answer"


def is_bucket(path: str) -> bool:
    return re.match(r"[a-z0-9]+://", path) is not None


def normalized(url: str) -> str:
    """Raises ValueError unless it is in a bucket of a kind that is supported."""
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
    """Jobs take and give lists of fields, each ended by a zero byte."""
    return "".join(f"{field}\0" for field in fields).encode(errors="surrogateescape")


def split_fields(data: bytes) -> list[str]:
    return data.decode(errors="surrogateescape").split("\0")[:-1]
