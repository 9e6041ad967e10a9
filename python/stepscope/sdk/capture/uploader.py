"""The thread that stores captures. Each has a receipt, a small file that tells its state."""

import contextlib
import os
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stepscope.sdk.base import start_thread
from stepscope.sdk.base.problems import describe
from stepscope.sdk.base.storage import Document, Store
from stepscope.sdk.job.status import Status

_MOST_WAITING_PROFILES, _MOST_WAITING_RECEIPTS = 8, 100
_POLL_SECONDS, _LONGEST_BACKOFF = 0.2, 10
_FAILURES_BEFORE_REPORTING = 3


@dataclass(eq=False)
class Upload:
    """This process's part of one capture. Once it is final, only the uploader changes it."""

    name: str
    receipt: Document
    profile: bytes | Path | None = None
    announced: bool = False  # A receipt that says `recording` has been stored.
    failures: int = 0
    next_try: float = 0
    done: threading.Event = field(default_factory=threading.Event)

    @property
    def is_final(self) -> bool:
        return "state" in self.receipt


def sample_to_drop(positions: list[float]) -> int:
    """The index of the sample whose removal leaves the smallest gap. The first and last stay."""
    if len(positions) <= 2:
        return 0
    return min(range(1, len(positions) - 1), key=lambda i: positions[i + 1] - positions[i - 1])


class Uploader:
    def __init__(self, root: Store, status: Status, keep: int | None) -> None:
        self.failing = False
        self._root = root
        self._status = status
        self._keep = keep
        self._uploads: list[Upload] = []
        self._samples: dict[str, Document] | None = None  # The stored samples' receipts, by name.
        self._wake = threading.Event()
        self._closed = False
        start_thread("uploader", self._loop)

    @property
    def _store(self) -> Store:
        return self._root.subfolder(self._status.name)

    def is_full(self) -> bool:
        return sum(u.profile is not None for u in self._uploads) >= _MOST_WAITING_PROFILES

    def is_idle(self) -> bool:
        return not self._uploads

    def add(self, upload: Upload) -> None:
        upload.receipt["started"] = time.time()
        # A loop could add refusals without end while nothing can be stored.
        if not upload.is_final or len(self._uploads) <= _MOST_WAITING_RECEIPTS:
            self._uploads.append(upload)
            self._wake.set()

    def finish(self, upload: Upload, profile: bytes | Path | None = None, **facts: Any) -> None:
        """The facts go into the receipt. They include a `state`, which makes the upload final."""
        upload.profile = profile
        upload.receipt = upload.receipt | facts
        self._wake.set()

    def retry_soon(self) -> None:
        for upload in list(self._uploads):
            upload.next_try = min(upload.next_try, time.monotonic() + _POLL_SECONDS)
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._root.close()

    def save_unstored(self, store: Store) -> None:
        for upload in list(self._uploads):
            if upload.is_final:
                self._write(upload, store)

    def _loop(self) -> None:
        while not self._closed:
            self._wake.wait(_POLL_SECONDS if self._uploads else None)
            self._wake.clear()
            for upload in list(self._uploads):
                is_recording = upload.announced and not upload.is_final
                if is_recording or self._closed or upload.next_try > time.monotonic():
                    continue
                if self._status.joined_as != self._status.placement:  # The run is not chosen yet.
                    break
                try:
                    self._advance(upload)
                    self.failing = False
                except Exception as error:
                    self._retry_later(upload, error)

    def _advance(self, upload: Upload) -> None:
        if not upload.announced:
            upload.name = self.free_name(upload.name)
            self._put_receipt(upload, self._store, state="recording")
            upload.announced = True
        if upload.is_final:
            self._write(upload, self._store)
            if (upload.receipt["source"], upload.receipt["state"]) == ("sample", "stored"):
                self._thin_samples(upload)
            self._uploads.remove(upload)
            upload.done.set()

    def _write(self, upload: Upload, store: Store) -> None:
        profile = upload.profile
        if upload.receipt["state"] == "discarded":
            store.remove(self._receipt_path(upload.name))
        else:
            if profile is not None:
                store.put(f"plugins/profile/{upload.name}/{upload.receipt['file']}", profile)
            self._put_receipt(upload, store)
        upload.profile = None
        if isinstance(profile, Path):
            profile.unlink(missing_ok=True)

    def _retry_later(self, upload: Upload, error: Exception) -> None:
        if self._closed:
            return
        self.failing = True
        upload.failures += 1
        backoff = min(0.25 * 2 ** min(upload.failures, 10), _LONGEST_BACKOFF)
        upload.next_try = time.monotonic() + backoff
        reason = describe(error)
        self._status.problems.note("capture-unstored", f"a capture waits to be stored: {reason}")
        with contextlib.suppress(OSError):
            if isinstance(upload.profile, bytes):
                upload.profile = _spill(upload.profile)
        # If only the profile cannot be stored, the receipt tells whoever is waiting for it.
        with contextlib.suppress(OSError):
            if upload.announced and upload.failures == _FAILURES_BEFORE_REPORTING:
                self._put_receipt(upload, self._store, state="failed", reason=reason)

    def _receipt_path(self, name: str) -> str:
        return f"captures/{name}/{self._status.rank}.json"

    def _put_receipt(self, upload: Upload, store: Store, **changes: Any) -> None:
        status = self._status
        sender = {
            "index": status.rank,
            "world_size": status.placement.world_size,
            "attempt": status.attempt,
            "host": status.host,
            "device_timed": True,
        }
        store.put_json(self._receipt_path(upload.name), sender | upload.receipt | changes)

    def free_name(self, wanted: str) -> str:
        """Skips the names that earlier attempts used. All processes arrive at the same name."""
        name, count = wanted, 1
        while self._is_taken(name):
            count += 1
            name = f"{wanted}-r{count}"
        return name

    def _is_taken(self, name: str) -> bool:
        status = self._status
        if not (ranks := self._store.json_numbers(f"captures/{name}")):
            return False
        rank = status.rank if status.rank in ranks else ranks[0]
        receipt = self._store.get_json(f"captures/{name}/{rank}.json")
        # A peer of this attempt may have made the capture before this process had started.
        is_earlier = rank == status.rank or (receipt.get("attempt") or 0) < (status.attempt or 1)
        return is_earlier and bool(receipt.get("started", 0) < status.started)

    def _earlier_samples(self) -> dict[str, Document]:
        names = [name for name in self._store.names("captures") if "sample" in name]
        receipts = {name: self._store.get_json(self._receipt_path(name)) for name in names}
        return {
            name: receipt
            for name, receipt in receipts.items()
            if (receipt.get("source"), receipt.get("state")) == ("sample", "stored")
            and "/" not in (receipt.get("file") or "")
        }

    def _thin_samples(self, upload: Upload) -> None:
        samples = self._samples = self._samples or self._earlier_samples()
        samples[upload.name] = upload.receipt
        while self._keep is not None and len(samples) > self._keep:
            order = sorted((receipt.get("started", 0), name) for name, receipt in samples.items())
            _, name = order[sample_to_drop([started for started, _ in order])]
            folder, own = f"plugins/profile/{name}", samples[name].get("file")
            for file in [own] if own else self._store.names(folder):
                self._store.remove(f"{folder}/{file}")
            self._store.remove(self._receipt_path(name))
            del samples[name]


def _spill(profile: bytes) -> Path:
    """Moves a profile that has to wait out of the job's memory, into a temporary file."""
    descriptor, name = tempfile.mkstemp(prefix="stepscope-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(profile)
    except OSError:
        Path(name).unlink()
        raise
    return Path(name)
