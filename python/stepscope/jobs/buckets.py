"""The companion's jobs for buckets. The argument `once` turns retrying off."""

import contextlib
import datetime
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stepscope.buckets import join_fields, split_fields
from stepscope.buckets.cache import Cache
from stepscope.buckets.client import call, filesystem
from stepscope.buckets.encoding import GZIP_MAGIC, decoded, is_encoded
from stepscope.buckets.progress import Progress
from stepscope.jobs import JobError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_HEAD_BYTES = 64 << 10
# Files up to these sizes are downloaded, and uploaded, in a single request.
_SMALL_DOWNLOAD, _SMALL_UPLOAD = 4 << 20, 16 << 20
_DECODED_AT_ONCE = 64 << 10  # A block of this size decodes to at most 64 MiB.
_TRIM_AFTER_BYTES = 64 << 10
_TRANSFER_RETRY_SECONDS, _LISTING_RETRY_SECONDS = 60, 10
_REQUEST_SECONDS, _SLOWEST_BYTES_PER_SECOND = 10, 100e3


def _retry_seconds(arguments: list[str], usual: float = _TRANSFER_RETRY_SECONDS) -> float:
    if "once" in arguments:
        return 0
    try:
        return float(os.environ.get("STEPSCOPE_RETRY_SECONDS", usual))
    except ValueError:
        raise JobError("STEPSCOPE_RETRY_SECONDS must be a number") from None


def _timeout(size: int = 0) -> float:
    """The seconds allowed for one request. The client's own default is much longer."""
    return _REQUEST_SECONDS + size / _SLOWEST_BYTES_PER_SECOND


@contextlib.contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"{error.filename}: {error.strerror}") from None


def _each(work: Callable[[Item], Answer], items: Iterable[Item], at_once: int = 32) -> list[Answer]:
    with _file_errors(), ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def _describe(index: int, scheme: str, info: dict[str, Any]) -> list[object]:
    modified = info.get("LastModified") or info.get("mtime")
    seconds = modified.timestamp() if isinstance(modified, datetime.datetime) else 0
    tags = (info.get(key) for key in ("generation", "ETag", "md5Hash"))
    version = " ".join(str(tag).strip('"') for tag in tags if tag) or str(seconds)
    return [
        index,
        f"{scheme}://{info['name'].rstrip('/')}",
        "folder" if info["type"] == "directory" else "file",
        info.get("size") or 0,
        f"{seconds:.3f}",
        f"{version} gzip" if info.get("contentEncoding") == "gzip" else version,
    ]


def _list(arguments: list[str], data: bytes, ask: Callable[[Any, str], Iterable[Any]]) -> bytes:
    def one(numbered: tuple[int, str]) -> bytes:
        index, url = numbered

        def entries(fs: Any, path: str) -> list[dict[str, Any]]:
            # Web consoles create an empty object for each folder, which is left out.
            return [
                info
                for info in ask(fs, path)
                if (info["type"] == "directory" and info["name"].rstrip("/") != path)
                or (info["type"] != "directory" and not info["name"].endswith("/"))
            ]

        try:
            found = call(url, "list", _retry_seconds(arguments, _LISTING_RETRY_SECONDS), entries)
        except FileNotFoundError:
            return b""
        scheme = url.partition("://")[0]
        return b"".join(join_fields(_describe(index, scheme, info)) for info in found)

    return b"".join(_each(one, enumerate(split_fields(data))))


def list_children(arguments: list[str], data: bytes) -> bytes:
    """Takes folder URLs. Each entry has its folder's index, URL, type, size, time and version."""
    return _list(arguments, data, lambda fs, path: fs.ls(path, detail=True, timeout=30))


def list_files(arguments: list[str], data: bytes) -> bytes:
    """Like `list_children`, but lists the files at any depth."""
    return _list(arguments, data, lambda fs, path: fs.find(path, detail=True).values())


def _content(
    fs: Any, path: str, url: str, size: int = 0, **part: int
) -> tuple[Iterable[bytes], bool]:
    """Returns an object's content in blocks, and whether it had a gzip encoding."""
    stored = bytes(filesystem(url, raw=True).cat_file(path, timeout=_timeout(size), **part))
    if not (stored.startswith(GZIP_MAGIC) and is_encoded(fs, path)):
        return [stored], False
    starts = range(0, len(stored), _DECODED_AT_ONCE)
    return decoded((stored[at : at + _DECODED_AT_ONCE] for at in starts), len(stored)), True


def _read(url: str, retry_seconds: float, **part: int) -> bytes:
    """Returns no bytes if the object does not exist."""

    def read(fs: Any, path: str) -> bytes:
        return b"".join(_content(fs, path, url, **part)[0])[: part.get("end")]

    with contextlib.suppress(FileNotFoundError):
        return call(url, "read", retry_seconds, read)
    return b""


def get(arguments: list[str], data: bytes) -> bytes:
    return _read(split_fields(data)[0], _retry_seconds(arguments))


def heads(arguments: list[str], data: bytes) -> bytes:
    """Returns the start of each object: its length as a field, and then that many bytes."""
    read = partial(_read, retry_seconds=_retry_seconds(arguments), start=0, end=_HEAD_BYTES)
    found = _each(read, split_fields(data))
    return b"".join(join_fields([len(head)]) + head for head in found)


def _download(url: str, size: int, draft: Path, progress: Progress, fs: Any, path: str) -> bool:
    """Returns whether the object had a gzip encoding."""
    if size <= _SMALL_DOWNLOAD:
        blocks, encoded = _content(fs, path, url, size)
        with draft.open("wb") as file:
            file.writelines(blocks)
        return encoded
    encoded = is_encoded(fs, path)
    # With this header, GCS sends the stored bytes, and gcsfs fetches them in a single request.
    asked = {"headers": {"Accept-Encoding": "gzip"}} if encoded and url.startswith("gs:") else {}
    callback = progress.callback(url)
    filesystem(url, raw=encoded).get_file(path, str(draft), callback=callback, **asked)
    with draft.open("rb") as stored:
        # A proxy may have decoded it on the way, and then its size is unknown.
        if encoded and stored.peek(2)[:2] != GZIP_MAGIC:
            return True
        if draft.stat().st_size != size and draft.stat().st_size != fs.size(path):
            raise ConnectionError("the download was cut short")
        if encoded:
            draft.unlink()
            with draft.open("wb") as file:
                file.writelines(decoded(iter(lambda: stored.read(_DECODED_AT_ONCE), b""), size))
    return encoded


def fetch(arguments: list[str], data: bytes) -> bytes:
    """Takes each file's URL, size and version. Returns its cached path, or an empty field."""
    fields = split_fields(data)
    wanted = list(zip(fields[::3], map(int, fields[1::3]), fields[2::3], strict=True))
    with _file_errors():
        cache = Cache()
    paths = {url: cache.find(url, size, version) for url, size, version in wanted}
    missing = [file for file in wanted if paths[file[0]] is None]
    progress = Progress("downloading", sum(size for _, size, _ in missing))

    def download(file: tuple[str, int, str]) -> None:
        url, size, version = file
        with contextlib.suppress(FileNotFoundError):
            with cache.adding(url, version) as (draft, place):
                work = partial(_download, url, size, draft, progress)
                was_decoded = call(url, "read", _retry_seconds(arguments), work)
            if was_decoded:
                cache.note_decoded(url, version)
            progress.set(url, size)
            paths[url] = place

    with progress:
        _each(download, [file for file in missing if file[1] <= _SMALL_DOWNLOAD])
        _each(download, [file for file in missing if file[1] > _SMALL_DOWNLOAD], at_once=4)
    if sum(size for _, size, _ in missing) > _TRIM_AFTER_BYTES:
        cache.trim()
    return join_fields(paths[url] or "" for url, _, _ in wanted)


def _write(arguments: list[str], data: bytes, write: Callable[[bytes, Any, str], None]) -> bytes:
    address, _, content = data.partition(b"\0")
    url = address.decode(errors="surrogateescape")
    call(url, "write", _retry_seconds(arguments), partial(write, content))
    return b""


def _replace(content: bytes, fs: Any, path: str) -> None:
    fs.pipe_file(path, content, timeout=_timeout(len(content)))


def _create(content: bytes, fs: Any, path: str) -> None:
    # Some servers ignore a write's condition, and some refuse it.
    if fs.exists(path):
        return
    try:
        fs.pipe_file(path, content, mode="create", timeout=_timeout())
    except Exception as error:
        if not isinstance(error, FileExistsError) and not fs.exists(path):
            _replace(content, fs, path)


def put(arguments: list[str], data: bytes) -> bytes:
    """Takes a URL as a field, and then the content."""
    return _write(arguments, data, _replace)


def create(arguments: list[str], data: bytes) -> bytes:
    """Like `put`, but leaves an existing object alone."""
    return _write(arguments, data, _create)


def upload(arguments: list[str], data: bytes) -> bytes:
    """Takes a local path and a URL for each file."""
    fields = split_fields(data)
    progress = Progress("uploading", sum(_each(lambda f: Path(f).stat().st_size, fields[::2])))

    def stream(file: str, url: str, fs: Any, path: str) -> None:
        size = Path(file).stat().st_size
        if size <= _SMALL_UPLOAD:
            _replace(Path(file).read_bytes(), fs, path)
            progress.set(url, size)
        else:
            fs.put_file(file, path, callback=progress.callback(url))
        try:
            stored = fs.size(path)
        except OSError:  # An account may write without being allowed to read.
            return
        if stored != size:
            raise ConnectionError("the upload was cut short")

    def send(pair: tuple[str, str]) -> None:
        call(pair[1], "write", _retry_seconds(arguments), partial(stream, *pair))

    with progress:
        _each(send, zip(fields[::2], fields[1::2], strict=True), at_once=4)
    return b""


def remove(arguments: list[str], data: bytes) -> bytes:
    url, seconds = split_fields(data)[0], _retry_seconds(arguments)
    with contextlib.suppress(FileNotFoundError):
        call(url, "delete", seconds, lambda fs, path: fs.rm_file(path, timeout=_timeout()))
    return b""
