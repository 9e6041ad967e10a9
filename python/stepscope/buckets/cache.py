"""Local copies of bucket objects, by version. The cache can be deleted at any time."""

import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_DEFAULT_GIB = 10
# A file that was handed out this recently is not evicted, since it may not be open yet.
_SPARED_SECONDS = 600


def _root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    for root in (
        Path(home) / "stepscope",
        Path(tempfile.gettempdir()) / f"stepscope-{os.getuid()}",
    ):
        with contextlib.suppress(OSError):
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            if root.stat().st_uid == os.getuid():
                (root / "buckets").mkdir(exist_ok=True, mode=0o700)
                return root / "buckets"
    raise OSError(0, "cannot hold the cache; set XDG_CACHE_HOME to a folder of yours", str(home))


class Cache:
    """Objects of one folder stay together and keep their names, since those name their hosts."""

    def __init__(self) -> None:
        self._root = _root()

    def _path(self, url: str) -> Path:
        folder, _, name = url.rpartition("/")
        digest = hashlib.sha256(folder.encode(errors="surrogateescape")).hexdigest()
        return self._root / digest[:20] / name

    @staticmethod
    def _version_file(file: Path) -> Path:
        return file.with_name(f".{file.name}.version")

    def find(self, url: str, size: int, version: str) -> Path | None:
        file = self._path(url)
        with contextlib.suppress(OSError):
            stored, held = self._version_file(file).read_text(), file.stat().st_size
            if (stored, held) == (version, size) or stored == f"{version} decoded to {held}":
                self._version_file(file).touch()
                return file
        return None

    @contextlib.contextmanager
    def adding(self, url: str, version: str) -> Iterator[tuple[Path, Path]]:
        """Yields a temporary file to write, and the path that it is then moved to."""
        file = self._path(url)
        file.parent.mkdir(exist_ok=True)
        draft = file.with_name(f".{os.urandom(6).hex()}.part")
        try:
            yield draft, file
            draft.replace(file)
            self._version_file(file).write_text(version)
        finally:
            draft.unlink(missing_ok=True)

    def note_decoded(self, url: str, version: str) -> None:
        """Records that the copy was decompressed, so its size differs from the listed one."""
        file = self._path(url)
        self._version_file(file).write_text(f"{version} decoded to {file.stat().st_size}")

    def trim(self) -> None:
        """Evicts the least recently used files until the cache fits in STEPSCOPE_CACHE_GIB."""
        try:
            room = float(os.environ.get("STEPSCOPE_CACHE_GIB", _DEFAULT_GIB)) * 2**30
        except ValueError:
            room = _DEFAULT_GIB * 2**30
        files = []
        for file in self._root.glob("*/*"):
            with contextlib.suppress(OSError):
                if not file.name.endswith(".version"):
                    used = version if (version := self._version_file(file)).exists() else file
                    files.append((used.stat().st_mtime, file.stat().st_size, file))
        for used_at, size, file in sorted(files, reverse=True):
            room -= size
            if room < 0 and used_at < time.time() - _SPARED_SECONDS:
                with contextlib.suppress(OSError):
                    file.unlink()
                    self._version_file(file).unlink(missing_ok=True)
                    file.parent.rmdir()
