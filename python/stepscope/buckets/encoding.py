"""Objects that are stored with `Content-Encoding: gzip`, as `gsutil cp -Z` leaves them.

A listing gives the compressed size of such an object, but readers want its decoded content.
"""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

GZIP_MAGIC = b"\x1f\x8b"
# The limits on decompressed size. The C++ program has the same ones.
_ALWAYS_ALLOWED = 256 << 20
_LARGEST_RATIO = 500
_GZIP_FORMAT = 16 + zlib.MAX_WBITS


def is_encoded(filesystem: Any, path: str) -> bool:
    if hasattr(filesystem, "call_s3"):
        bucket, _, key = path.partition("/")
        encoding = filesystem.call_s3("head_object", Bucket=bucket, Key=key).get("ContentEncoding")
    else:
        encoding = filesystem.info(path).get("contentEncoding")
    return "gzip" in (encoding or "").lower()


def decoded(stored: Iterable[bytes], stored_size: int) -> Iterator[bytes]:
    """Decodes what there is of a truncated object. Raises ValueError if damaged or too large."""
    room = max(_ALWAYS_ALLOWED, _LARGEST_RATIO * stored_size)
    decoder = zlib.decompressobj(_GZIP_FORMAT)
    for block in stored:
        while block:
            if decoder.eof:
                decoder = zlib.decompressobj(_GZIP_FORMAT)
            try:
                content = decoder.decompress(block)
            except zlib.error:
                raise ValueError("its gzip encoding is damaged; upload it again") from None
            room -= len(content)
            if room < 0:
                raise ValueError(
                    f"is past the limit on decompressed size, which beyond {_ALWAYS_ALLOWED >> 20} "
                    f"MiB is {_LARGEST_RATIO} times the compressed size; store it as it is"
                )
            yield content
            block = decoder.unused_data
