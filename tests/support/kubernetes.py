"""A real API server, etcd and Job controller on loopback, and a stand-in for the kubelet."""

import base64
import contextlib
import json
import os
import re
import subprocess

from support.jobs import free_port, wait_for
from support.program import ROOT

TOOLS = ROOT / "build" / "kubernetes" / "bin"


class Cluster:
    def __init__(self, folder):
        self._variables = {"HOME": str(folder), "KUBECONFIG": str(folder / "config"), "PATH": ""}

    def call(self, tool, *arguments, given=None):
        command = [TOOLS / tool, *map(str, arguments)]
        return subprocess.run(
            command, input=given, env=self._variables, capture_output=True, text=True
        )

    def kubectl(self, *arguments, given=None):
        done = self.call("kubectl", *arguments, "-o", "json", given=given and json.dumps(given))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def variables_of(self, pod, container):
        """The container's environment, as the kubelet resolves it."""
        found = {}
        for each in container.get("env", []):
            source = each.get("valueFrom", {})
            if "fieldRef" in source:
                section, key = re.fullmatch(
                    r"metadata\.(\w+)\['(.+)'\]", source["fieldRef"]["fieldPath"]
                ).groups()
                value = pod["metadata"].get(section, {}).get(key, "")
            elif secret := source.get("secretKeyRef"):
                data = self.kubectl("get", "secret", secret["name"])["data"]
                value = base64.b64decode(data[secret["key"]]).decode()
            else:
                value = re.sub(r"\$\((\w+)\)", lambda name: found[name[1]], each["value"])
            found[each["name"]] = value
        return found


@contextlib.contextmanager
def cluster_in(folder):
    etcd, peers, api = (f"127.0.0.1:{free_port()}" for _ in range(3))
    key, tokens = folder / "accounts.key", folder / "tokens.csv"
    subprocess.run(["openssl", "genrsa", "-out", key], check=True, capture_output=True)
    tokens.write_text("not-a-secret,tester,1,system:masters\n")
    config = {
        "clusters": [
            {"name": "c", "cluster": {"server": f"https://{api}", "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "u", "user": {"token": "not-a-secret"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(json.dumps(config))
    commands = [
        f"etcd --data-dir={folder}/etcd --listen-client-urls=http://{etcd} "
        f"--advertise-client-urls=http://{etcd} "
        f"--listen-peer-urls=http://{peers} --initial-advertise-peer-urls=http://{peers} "
        f"--initial-cluster=default=http://{peers}",
        f"kube-apiserver --etcd-servers=http://{etcd} --bind-address=127.0.0.1 "
        "--advertise-address=127.0.0.1 "
        f"--secure-port={api.partition(':')[2]} --endpoint-reconciler-type=none "
        f"--cert-dir={folder} "
        f"--token-auth-file={tokens} --service-account-key-file={key} "
        f"--service-account-signing-key-file={key} "
        "--service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24 "
        "--feature-gates=MutatingAdmissionPolicy=true "
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        f"kube-controller-manager --kubeconfig={folder}/config --secure-port=0 "
        "--leader-elect=false --controllers=job,serviceaccount,deployment,replicaset",
    ]
    cluster = Cluster(folder)
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in commands:
            tool, *arguments = command.split()
            if tool == "kube-controller-manager":
                wait_for(lambda: cluster.call("kubectl", "get", "--raw=/readyz").returncode == 0)
            server = subprocess.Popen(
                [TOOLS / tool, *arguments], env={"HOME": os.fspath(folder)}, stdout=log, stderr=log
            )
            stack.callback(server.wait)
            stack.callback(server.kill)
        wait_for(
            lambda: cluster.call("kubectl", "get", "serviceaccount", "default").returncode == 0
        )
        yield cluster
