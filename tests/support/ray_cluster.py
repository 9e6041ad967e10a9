"""A real Ray cluster on loopback: a head that runs no task, and workers."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without this, Ray finds its own address by opening a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "disabled",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_initial_delay_ms": "0",
}


class Cluster:
    def __init__(self, home):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address, self.home, self.nodes = f"127.0.0.1:{self.port}", home, []
        # Without this file, the head asks cloud metadata services where it runs, even when it is
        # to report nothing.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")

    def start(self, *options):
        log = self.home / f"node-{len(self.nodes)}.log"
        command = [Path(sys.executable).parent / "ray", "start", "--block", *options]
        command += ["--node-ip-address=127.0.0.1", "--num-gpus=0", "--disable-usage-stats"]
        command += [
            f"--object-store-memory={80 << 20}",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ]
        environment = os.environ | SETTINGS | {"HOME": str(self.home), "PYTHONUNBUFFERED": "1"}
        with log.open("w") as out:
            node = subprocess.Popen(
                command, env=environment, stdout=out, stderr=out, start_new_session=True
            )
        self.nodes.append(node)
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None, log.read_text()
            time.sleep(0.1)

    def kill(self, node):
        """Ray's workers have process groups of their own, but stay in their node's session."""
        subprocess.run(["pkill", f"-{signal.SIGKILL}", "--session", str(node.pid)])
        with suppress(ProcessLookupError):
            node.wait()


@contextmanager
def ray_cluster(workers):
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        cluster = Cluster(Path(home))
        try:
            head = ["--head", f"--port={cluster.port}", f"--temp-dir={home}"]
            cluster.start(*head, "--num-cpus=0", "--include-dashboard=false")
            for _ in range(workers):
                cluster.start(f"--address={cluster.address}", "--num-cpus=1")
            yield cluster
        finally:
            for node in cluster.nodes:
                cluster.kill(node)
