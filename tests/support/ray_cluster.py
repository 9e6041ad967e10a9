"""A real Ray cluster on loopback. Its head runs tasks only if it has no workers."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without this, Ray finds its own address by opening a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # No name is looked up beyond /etc/hosts.
    "GRPC_DNS_RESOLVER": "native",
    "RES_OPTIONS": "attempts:0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_initial_delay_ms": "0",
}

NODES = """
import json, sys
from ray.cluster_utils import Cluster
cluster, each = Cluster(), {"object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
count = int(sys.argv[1])
cluster.add_node(num_cpus=0 if count else 1, include_dashboard=False, **each)
workers = [cluster.add_node(num_cpus=1, **each) for _ in range(count)]
raylets = [node.all_processes["raylet"][0].process.pid for node in workers]
print(json.dumps([cluster.address, raylets]), flush=True)
sys.stdin.read()
"""


def kill_with_children(process):
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def is_running(node, word):
    with suppress(psutil.Error):
        return any(word in child.cmdline() for child in node.children(recursive=True))


@contextmanager
def ray_cluster(python=sys.executable, workers=0):
    """Yields its address, its workers' processes, and the environment for a client."""
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file, the head asks cloud metadata services where it runs, even when it is
        # to report nothing.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        environment = os.environ | SETTINGS | {"HOME": home, "RAY_TMPDIR": home}
        with psutil.Popen(
            [python, "-c", NODES, str(workers)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as nodes:
            try:
                address, raylets = json.loads(next(s for s in nodes.stdout if s.startswith(b'["')))
                yield address, [psutil.Process(pid) for pid in raylets], environment
            finally:
                kill_with_children(nodes)
