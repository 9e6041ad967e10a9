"""Starts Python scripts by forking an interpreter that has imported their libraries already.

Importing JAX takes most of a short job's time. A forked script is still a process of its own, with
its own arguments, variables and signals, and it ends through the interpreter's usual shutdown.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

_LARGEST_MESSAGE = 1 << 20


class ForkServer:
    def __init__(self, python, modules, env):
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen([python, __file__, *modules], stdin=theirs, env=env)
        atexit.register(self._stop)

    def _stop(self):
        self._socket.close()
        self._process.wait()

    def ask(self, request, files=()):
        with self._lock:
            socket.send_fds(self._socket, [json.dumps(request).encode()], files)
            return json.loads(self._socket.recv(_LARGEST_MESSAGE))


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use. Its output is a text pipe."""

    def __init__(self, server, command, cwd, env, stderr):
        self._server = server
        self.returncode = None
        read_end, write_end = os.pipe()
        request = {"command": list(map(str, command)), "cwd": str(cwd), "env": env}
        self.pid = server.ask(request, [write_end, stderr.fileno()])
        os.close(write_end)
        self.stdout = os.fdopen(read_end)

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=180):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:  # Until it is reaped, no other process can have its id.
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Returns only in a forked child, with its request and its output files."""
    with socket.socket(fileno=os.dup(0)) as client:
        while True:
            message, files, _, _ = socket.recv_fds(client, _LARGEST_MESSAGE, 2)
            if not message:
                sys.exit()
            request = json.loads(message)
            if "poll" in request:
                pid, status = os.waitpid(request["poll"], os.WNOHANG)
                reply = os.waitstatus_to_exitcode(status) if pid else None
            elif (reply := os.fork()) == 0:
                return request, files
            for file in files:
                os.close(file)
            client.send(json.dumps(reply).encode())


def _execute(request, files):
    for standard, file in enumerate([os.open(os.devnull, os.O_RDONLY), *files]):
        os.dup2(file, standard)
        os.close(file)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.orig_argv, sys.argv = request["command"], request["command"][1:]
    script = Path(sys.argv[0])
    sys.path[0] = str(script.parent)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = str(script)
    exec(compile(script.read_text(), script, "exec"), vars(main))


if __name__ == "__main__":
    sys.path[0] = os.devnull  # The modules beside this one must not hide any library.
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()  # Otherwise each child would copy every page when it collects garbage.
    _execute(*_serve())
