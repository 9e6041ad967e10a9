"""Reads and writes files in a folder, on a disk or in a bucket."""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from stepscope import buckets
from stepscope.child import Child
from stepscope.sdk.base import SdkError

FORMAT = 1
Document = dict[str, Any]
# A cluster's scheduler sends SIGTERM to every process, just when the last files must be stored.
_COMPANION_CODE = (
    "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
    "from stepscope.companion import main; main()"
)


class Store(Protocol):
    """Paths are relative to the folder. Failures raise OSError."""

    def put(self, path: str, data: bytes | Path) -> None:
        """The file appears whole or not at all."""

    def create(self, path: str, data: bytes) -> None:
        """Does nothing if the file exists, even if another process has only just made it."""

    def extend(self, path: str, content: bytes) -> None:
        """Makes the file hold `content`. The file may hold a prefix of it already."""
        self.put(path, content)

    def get(self, path: str) -> bytes | None: ...
    def names(self, folder: str) -> list[str]: ...
    def remove(self, path: str) -> None: ...
    def subfolder(self, name: str) -> "Store": ...

    def close(self) -> None:
        """Any thread may call this. A request to a bucket that is under way fails."""
        return

    def put_json(self, path: str, document: Document) -> None:
        self.put(path, _encode(document))

    def create_json(self, path: str, document: Document) -> bool:
        """Returns False if another document was there first."""
        self.create(path, _encode(document))
        return self.get(path) == _encode(document)

    def get_json(self, path: str) -> Document:
        """Returns an empty document if the file is missing or damaged."""
        try:
            document = json.loads(self.get(path) or b"{}")
        except ValueError:
            return {}
        return document if isinstance(document, dict) else {}

    def json_numbers(self, folder: str) -> list[int]:
        """The numbers of the files named NUMBER.json in the folder, in order."""
        stems = (n.removesuffix(".json") for n in self.names(folder) if n.endswith(".json"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())


def _encode(document: Document) -> bytes:
    return json.dumps({"format": FORMAT} | document, indent=1).encode() + b"\n"


def _append(file: Path, content: bytes) -> None:
    """Writes from the file's real end, which repairs an earlier write that a full disk cut short.

    After each system call, the job's thread is interrupted to give Python's lock back. This makes
    half as many as a file object.
    """
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o666)
    except (FileNotFoundError, NotADirectoryError):
        file.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        written = os.lseek(descriptor, 0, os.SEEK_END)
        while written < len(content):
            written += os.write(descriptor, memoryview(content)[written:])
    finally:
        os.close(descriptor)


class DiskStore(Store):
    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder)

    @contextlib.contextmanager
    def _writing(self, path: str) -> Iterator[Path]:
        file = self._folder / path
        try:
            yield file
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(file)) from None

    def put(self, path: str, data: bytes | Path) -> None:
        with self._writing(path) as file:
            draft = file.with_name(f".{os.urandom(6).hex()}.part")
            try:
                if isinstance(data, Path):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(data, draft)
                else:
                    _append(draft, data)
                draft.replace(file)
            except OSError:
                with contextlib.suppress(OSError):
                    draft.unlink()
                raise

    def create(self, path: str, data: bytes) -> None:
        with self._writing(path) as file:
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                stream = file.open("xb")
            except FileExistsError:
                return
            try:
                with stream:
                    stream.write(data)
            except OSError:
                file.unlink()
                raise

    def extend(self, path: str, content: bytes) -> None:
        with self._writing(path) as file:
            _append(file, content)

    def get(self, path: str) -> bytes | None:
        try:
            return (self._folder / path).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, folder: str) -> list[str]:
        try:
            return [file.name for file in (self._folder / folder).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def remove(self, path: str) -> None:
        """Also removes the folders that become empty, as happens in a bucket."""
        (self._folder / path).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in list(Path(path).parents)[:-1]:
                (self._folder / folder).rmdir()

    def subfolder(self, name: str) -> Store:
        return DiskStore(self._folder / name)


class BucketError(OSError, SdkError):
    pass


class _Companion:
    """The child process that holds the bucket's client. Only one thread may send it requests.

    In a process of its own, the client competes for neither the job's GIL nor its native libraries,
    and it keeps working while the job's interpreter shuts down.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._child: Child | None = None
        self._closed = False

    def ask(self, job: str, *fields: str, data: bytes = b"") -> bytes:
        if self._closed:
            raise BucketError(f"{self._url}: the run has ended")
        child = self._child = self._child or Child(
            [sys.executable, "-c", _COMPANION_CODE],
            os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        reply = child.ask([f"buckets.{job}\nonce".encode()], [buckets.join_fields(fields), data])
        if reply is None:
            self._stop()
            raise BucketError(f"{self._url}: the process that reaches the bucket has stopped")
        failure, answer = reply
        if failure:
            raise BucketError(failure.decode())
        return answer

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.process.kill()
            child.process.wait()
            child.close_pipes()

    def close(self) -> None:
        self._closed = True
        self._stop()


class BucketStore(Store):
    def __init__(self, url: str, shared: _Companion | None = None) -> None:
        self._url = url
        self._companion = shared or _Companion(url)

    def put(self, path: str, data: bytes | Path) -> None:
        if isinstance(data, Path):
            self._companion.ask("upload", str(data), f"{self._url}/{path}")
        else:
            self._companion.ask("put", f"{self._url}/{path}", data=data)

    def create(self, path: str, data: bytes) -> None:
        self._companion.ask("create", f"{self._url}/{path}", data=data)

    def get(self, path: str) -> bytes | None:
        return self._companion.ask("get", f"{self._url}/{path}") or None

    def names(self, folder: str) -> list[str]:
        listing = self._companion.ask("list_children", f"{self._url}/{folder}")
        urls = buckets.split_fields(listing)[1 :: buckets.FIELDS_PER_ENTRY]
        return [url.rpartition("/")[2] for url in urls]

    def remove(self, path: str) -> None:
        self._companion.ask("remove", f"{self._url}/{path}")

    def subfolder(self, name: str) -> Store:
        return BucketStore(f"{self._url}/{name}", self._companion)

    def close(self) -> None:
        self._companion.close()


def open_store(folder: str) -> Store:
    return BucketStore(folder) if buckets.is_bucket(folder) else DiskStore(folder)
