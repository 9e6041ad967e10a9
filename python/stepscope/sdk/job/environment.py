"""Describes the job's software, command, commit and machine."""

import os
import platform
import re
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import stepscope
from stepscope.sdk.config.masking import mask_command, mask_value, without_known_secrets
from stepscope.sdk.config.secrecy import secrecy_of

_PACKAGES = "jax jaxlib libtpu flax optax torch torch_xla tensorflow numpy"
_SETTINGS = re.compile(r"(XLA|JAX|NCCL|PYTORCH)_\w+|LIBTPU_INIT_ARGS|CUDA_VISIBLE_DEVICES")
# These variables are left out, because they differ between a job's processes or its attempts.
_ADDRESSES = re.compile("COORDINATOR|PROCESS_ID")
_START_FIELD = 19  # Of /proc/PID/stat, counted from after the command's name.
_has_had_run = False


def software() -> dict[str, Any]:
    found: dict[str, Any] = {
        "python": platform.python_version(),
        "stepscope": stepscope.__version__,
    }
    for package in _PACKAGES.split():
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            if version := getattr(sys.modules.get(package), "__version__", None):
                found[package] = str(version)
    variables = {
        name: mask_value(secrecy_of(name), value)
        for name, value in sorted(os.environ.copy().items())
        if _SETTINGS.fullmatch(name) and not _ADDRESSES.search(name)
    }
    return found | {"variables": without_known_secrets(variables)}


def _git(folder: Path, *words: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=3,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip() if done.returncode == 0 else None


def command() -> list[str]:
    words = list(sys.orig_argv)
    if sys.argv[:1] == ["-c"] and len(words) > len(sys.argv):
        words[-len(sys.argv)] = "..."  # Code may hold a secret in any form.
    return mask_command(words)


def commit() -> dict[str, Any]:
    """The commit of the checkout that holds the script, or else the working folder."""
    script = Path(getattr(sys.modules.get("__main__"), "__file__", None) or "script")
    for folder in (script.parent, Path()):
        if head := _git(folder, "rev-parse", "HEAD"):
            changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
            return {"commit": head, "dirty": None if changes is None else bool(changes)}
    return {"commit": None}


def seconds_before_run() -> float:
    """The process's age, which is start-up unless it is a prompt's or has had a run before."""
    global _has_had_run
    is_first, _has_had_run = not _has_had_run, True
    if not is_first or hasattr(sys, "ps1") or sys.platform != "linux":
        return 0
    try:
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[_START_FIELD])
    except OSError:
        return 0
    return max(time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"), 0)


def machine() -> str | None:
    """Identifies the boot and the PID namespace. The C++ program builds the same string."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        # A /proc that was mounted for another namespace shows other ids.
        if Path("/proc/self").readlink().name != str(os.getpid()):
            return None
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return None
