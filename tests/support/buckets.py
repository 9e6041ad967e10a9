"""MinIO and a GCS emulator on loopback, and clients that can reach nothing else."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

import pytest

from support.jobs import free_port, wait_for
from support.program import ROOT

MINIO = ROOT / "build" / "minio" / "bin" / "minio"
BUCKET = "profiles"
_KEY, _SECRET = "tester", "not-a-secret"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    """A proxy that simulates a server's outage, at once or after `bytes_left` are sent to it."""

    def __init__(self, server_port):
        self.port = free_port()
        self.gone = threading.Event()
        self.bytes_left = float("inf")
        self.bytes_returned = 0
        self.refused = 0
        self._server_port = server_port
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.gone.is_set():
                    self.refused += 1
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += [client, server]
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target, inbound):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.bytes_left -= len(data) * inbound
                self.bytes_returned += len(data) * (not inbound)
                if self.bytes_left < 0:
                    self.go_away()
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def go_away(self):
        self.gone.set()
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def come_back(self):
        self.bytes_left = float("inf")
        self.gone.clear()

    def close(self):
        self.go_away()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def client_variables(port):
    address = f"http://127.0.0.1:{port}"
    return {
        "STORAGE_EMULATOR_HOST": address,
        "FSSPEC_GS_TOKEN": "anon",
        "NO_GCE_CHECK": "true",
        "GCSFS_NO_TELEMETRY": "1",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "AWS_ENDPOINT_URL": address,
        "FSSPEC_S3_ENDPOINT_URL": address,
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


class Server:
    def __init__(self, scheme, folder):
        self.scheme = scheme
        self.port = free_port()
        if scheme == "s3":
            if not MINIO.exists():
                pytest.skip("needs MinIO, which `make test` installs with micromamba")
            (folder / "data" / BUCKET).mkdir(parents=True)
            command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
            variables = {
                **{"MINIO_ROOT_USER": _KEY, "MINIO_ROOT_PASSWORD": _SECRET, "HOME": str(folder)},
                **{"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"},
            }
        else:
            command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
            command += ["--host", "127.0.0.1", "--port", self.port, "--default-bucket", BUCKET]
            variables = {}
        self._process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_for(lambda: _listens(self.port))

    def stop(self):
        self._process.kill()
        self._process.wait()
