"""Calls to a bucket through fsspec, with retries, and errors that say what to do."""

import logging
import os
import random
import threading
import time
import warnings
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

from stepscope import buckets
from stepscope.jobs import JobError

Answer = TypeVar("Answer")

_PERMISSIONS = {
    "gs": {
        "list": "storage.objects.list",
        "read": "storage.objects.get",
        "write": "storage.objects.create (and storage.objects.delete, to replace a file)",
        "delete": "storage.objects.delete",
    },
    "s3": {
        "list": "s3:ListBucket",
        "read": "s3:GetObject",
        "write": "s3:PutObject",
        "delete": "s3:DeleteObject",
    },
}
_SIGN_IN = {
    "gs": "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS",
    "s3": "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
}
_BAD_CREDENTIALS = ("access key id", "signature", "token has expired", "invalid_grant")

_lock = threading.Lock()
_filesystems: dict[tuple[str, bool], Any] = {}


def _connect(scheme: str, raw: bool) -> Any:
    # The clients' own logs and warnings would only repeat the errors that `call` raises.
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    # Keep gcsfs from querying the metadata server and a second API about the bucket's type.
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    import fsspec

    configured = fsspec.config.conf.get(scheme, {}) | fsspec.config.conf.get("gcs", {})
    options: dict[str, Any] = {"use_listings_cache": False}
    if scheme == "gs":
        if os.environ.get("STORAGE_EMULATOR_HOST") and "token" not in configured:
            options["token"] = "anon"
        if raw:
            options["session_kwargs"] = configured.get("session_kwargs", {}) | {
                "auto_decompress": False
            }
        return fsspec.filesystem("gs", **options)
    # botocore's retries would multiply ours, and delay noticing that a server is back.
    once = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 32}
    options["config_kwargs"] = once | configured.get("config_kwargs", {})
    filesystem = fsspec.filesystem("s3", **options)
    filesystem.retries = 2
    return filesystem


def filesystem(url: str, raw: bool = False) -> Any:
    """A raw filesystem returns an object's stored bytes without decoding, as S3 always does."""
    key = (url.partition("://")[0], raw and url.startswith("gs:"))
    with _lock:
        if key not in _filesystems:
            _filesystems[key] = _connect(*key)
        return _filesystems[key]


def _permanent_reason(url: str, action: str, error: Exception) -> str | None:
    """Explains an error that retrying cannot fix, or returns None if it may be temporary."""
    scheme, _, rest = url.partition("://")
    bucket = rest.partition("/")[0]
    text = f"{error} {error.__cause__ or ''}".lower()
    needs = f"{_PERMISSIONS[scheme][action]} on bucket {bucket}"
    kind = type(error).__name__
    is_unauthorized = getattr(error, "code", None) == HTTPStatus.UNAUTHORIZED
    if "Credentials" in kind or kind == "RefreshError" or is_unauthorized:
        return f"there are no valid credentials with {needs}; {_SIGN_IN[scheme]}"
    is_remote = getattr(error, "filename", None) is None  # A local file's error names the file.
    if (isinstance(error, PermissionError) and is_remote) or text.startswith("forbidden"):
        if any(sign in text for sign in _BAD_CREDENTIALS):
            return f"the credentials were rejected, and it needs {needs}; {_SIGN_IN[scheme]}"
        return f"permission denied; grant this account {needs}"
    if isinstance(error, OSError) and not is_remote:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError) or kind in ("ParamValidationError", "ProfileNotFound"):
        return _cause(error)
    return None


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__.replace("FS", "")


def call(url: str, action: str, timeout: float, work: Callable[[Any, str], Answer]) -> Answer:
    """Calls `work(filesystem, path)`, and retries temporary failures for `timeout` seconds.

    A missing file raises FileNotFoundError, except in a write. Other failures raise JobError.
    """
    try:
        path = buckets.normalized(url).partition("://")[2]
        buckets.check_installed(url)
    except (ValueError, ImportError) as error:
        raise JobError(str(error)) from None
    first_failure, failures = 0.0, 0
    while True:
        try:
            return work(filesystem(url), path)
        except Exception as error:
            missing = isinstance(error, FileNotFoundError) and error.filename is None
            if missing and action != "write":
                raise
            refusal = _permanent_reason(url, action, error)
            # A restarted server may just have forgotten the upload, so a write is retried first.
            if missing and (failures > 2 or timeout == 0):
                refusal = f"bucket {path.partition('/')[0]} does not exist; check its name"
            first_failure = first_failure or time.monotonic()
            if refusal or time.monotonic() - first_failure >= timeout:
                reason = refusal or f"{buckets.NO_ANSWER} ({_cause(error)}); try again"
                raise JobError(f"{url}: {reason}") from None
        failures += 1
        time.sleep(min(0.1 * 2**failures, 3) * random.uniform(0.5, 1))
