"""A child process that answers one request at a time, in the frames of `stepscope.companion`."""

import contextlib
import subprocess
from collections.abc import Mapping, Sequence

from stepscope.companion import receive, send


class Child:
    def __init__(self, command: list[str], environment: Mapping[str, str] | None = None) -> None:
        # In a session of its own, it is not ended by a Ctrl-C that was meant for other code.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout

    def ask(self, *frames: Sequence[bytes]) -> tuple[bytes, bytes] | None:
        """Takes each frame in parts. Returns the reply's two frames, or None if it has ended."""
        try:
            for parts in frames:
                send(self._requests, *parts)
            first, second = receive(self._replies), receive(self._replies)
        except (BrokenPipeError, ValueError):  # Another thread may have closed the pipes.
            return None
        return None if first is None or second is None else (first, second)

    def close_pipes(self) -> None:
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()
