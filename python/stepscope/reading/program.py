"""Talks to the program, which stays alive and keeps captures in memory between questions.

src/cli/session.cc is the other side, and describes the protocol.
"""

import atexit
import contextlib
import json
import os
import shutil
import sys
import sysconfig
import threading
from pathlib import Path
from typing import Any

from stepscope.child import Child

_WRONG_USAGE = 2
_GATE_FAILED = 3


class Error(Exception):
    """The program could not answer. The message is its own."""


class UsageError(Error, ValueError):
    """An option is wrong."""


def find_program() -> str:
    folders = [
        sysconfig.get_path("scripts"),
        str(Path(sys.executable).parent),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        os.environ.get("PATH", ""),
    ]
    if found := shutil.which("stepscope", path=os.pathsep.join(folders)):
        return found
    raise Error(
        "reading profiles needs the stepscope program, which the SDK-only package lacks; "
        "install the Linux wheel"
    )


def _surroundings() -> tuple[str, dict[str, str]]:
    """What a child inherits, and its answers depend on: relative paths, credentials, the cache."""
    with contextlib.suppress(FileNotFoundError):
        return str(Path.cwd()), dict(os.environ)
    return "", dict(os.environ)


class _Session(Child):
    """One `stepscope session` process. It ends as soon as no process holds its pipes."""

    def __init__(self) -> None:
        self.surroundings = _surroundings()
        super().__init__([find_program(), "session"])

    def end(self) -> None:
        self.process.terminate()
        self.close_pipes()
        self.process.wait()


# One session is kept between questions. Threads that ask at the same time start others.
_idle: list[_Session] = []
_lock = threading.Lock()


def _take() -> _Session:
    with _lock:
        session = _idle.pop() if _idle else None
    if session and session.process.poll() is None and session.surroundings == _surroundings():
        return session
    if session:
        session.end()
    return _Session()


def _keep(session: _Session | None) -> None:
    with _lock:
        surplus, _idle[:] = _idle[:], [session] if session else []
    for other in surplus:
        other.end()


def _forget_after_fork() -> None:
    """A forked child must not read its parent's replies, nor keep its parent's session alive."""
    global _lock
    _lock = threading.Lock()
    while _idle:
        session = _idle.pop()
        session.close_pipes()
        session.process.poll()  # Tells Popen that the process is not this one's to wait for.


atexit.register(_keep, None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


def ask(words: list[str]) -> tuple[Any, bool]:
    """Returns a command line's JSON, and whether a gate failed."""
    if any("\0" in word for word in words):
        raise UsageError("a path or an option holds a NUL character")
    session = _take()
    try:
        if (frames := session.ask([os.fsencode("\0".join(words))])) is None:
            raise Error(
                f"stepscope ended with status {session.process.wait()} before it answered; "
                "it may have run out of memory, or a file changed while it was being read"
            )
    except BaseException:
        session.end()  # This cancels the work, as after Ctrl-C.
        raise
    _keep(session)
    status, reply = int(frames[0]), frames[1]
    if status in (0, _GATE_FAILED):
        return json.loads(reply), status == _GATE_FAILED
    said = reply.decode()
    raise UsageError(said) if status == _WRONG_USAGE else Error(said)
