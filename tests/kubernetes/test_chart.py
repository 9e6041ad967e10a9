"""The Helm chart, in a real API server. `make test-kubernetes` runs these."""

import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from support.jobs import free_port, wait_for
from support.kubernetes import cluster_in
from support.program import PROGRAM, ROOT, ask, column, pick

pytestmark = pytest.mark.skipif(
    not os.environ.get("WITH_KUBERNETES"), reason="run `make test-kubernetes`"
)
CHART = ROOT / "deploy" / "helm"
SETTINGS = "--set=image=stepscope:test,claim=runs,viewer.enabled=true"
TRACKED = {"stepscope/track": "true"}
# An unchanged script, which also needs the PYTHONPATH that its image sets.
SCRIPT = "import jax, of_image\nstep = jax.jit(lambda x: x + 1)\nfor i in range(9): step(i)"
SAFE = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def template(labels, annotations=None, **container):
    main = {"name": "train", "image": "job", "command": [sys.executable], "args": ["-c", SCRIPT]}
    containers = [
        main | {"securityContext": SAFE} | container,
        {"name": "sidecar", "image": "other", "securityContext": SAFE},
    ]
    metadata = {"generateName": "pod-", "labels": labels, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"restartPolicy": "Never", "containers": containers}}


def admitted(cluster, *arguments, **container):
    pod = {"apiVersion": "v1", "kind": "Pod"} | template(*arguments, **container)
    return cluster.kubectl("create", "--dry-run=server", "-f", "-", given=pod)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as started:
        started.kubectl(
            "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"
        )
        installed = started.call("helm", "install", "scope", CHART, SETTINGS)
        assert installed.returncode == 0, installed.stderr
        wait_for(lambda: "initContainers" in admitted(started, TRACKED)["spec"])
        yield started


def run_pods(cluster, pods, folder):
    """Runs each pod's job with folders in place of its volumes, and returns the runs' root."""
    shutil.copytree(ROOT / "python" / "stepscope", folder / "stepscope-sdk" / "stepscope")
    (folder / "of_image.py").touch()

    def local(text):
        return f"{folder}{text}" if text.startswith("/stepscope-") else text

    jobs = []
    for pod in pods:
        main = pod["spec"]["containers"][0]
        assert {"/stepscope-sdk", "/stepscope-runs"} <= set(
            column(main["volumeMounts"], "mountPath")
        )
        variables = {name: local(value) for name, value in cluster.variables_of(pod, main).items()}
        variables |= {"PYTHONPATH": str(folder), "JAX_PLATFORMS": "cpu"}
        jobs.append(
            subprocess.Popen([*map(local, main["command"]), *main["args"]], env=variables, cwd="/")
        )
    assert [job.wait() for job in jobs] == [0] * len(jobs)
    return folder / "stepscope-runs" / "default"


def pods_of_job(cluster, name, labels, annotations=None):
    spec = {
        "completions": 2,
        "parallelism": 2,
        "completionMode": "Indexed",
        "template": template(labels, annotations),
    }
    cluster.kubectl(
        "create",
        "-f",
        "-",
        given={"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec},
    )

    def both():
        pods = cluster.kubectl("get", "pods", "-l", f"batch.kubernetes.io/job-name={name}")["items"]
        return len(pods) == 2 and pods

    return wait_for(both)


def ranks_of(root):
    return {
        row["run"]: column(ask("runs", "show", row["path"]).processes, "process")
        for row in ask("runs", "list", root).runs
    }


def test_the_pods_of_a_job_make_one_run(cluster, tmp_path):
    root = run_pods(
        cluster, pods_of_job(cluster, "llama", TRACKED | {"stepscope/group": "sweep"}), tmp_path
    )
    assert ranks_of(root) == {"llama": [0, 1]}
    assert pick(ask("runs", "list", root).runs[0], "group", "phase") == ("sweep", "completed")


def test_a_jobset_numbers_the_pods_of_all_its_jobs(cluster, tmp_path):
    pods = []
    for index in "01":
        labels = {"jobset-name": "big", "job-global-index": index, "global-replicas": "2"}
        labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()}
        pods += pods_of_job(
            cluster, f"big-slice-{index}", TRACKED | labels, {"stepscope/pods": "2"}
        )
    assert ranks_of(run_pods(cluster, pods, tmp_path)) == {"big": [0, 1, 2, 3]}


def test_each_group_of_a_leader_worker_set_is_a_run(cluster, tmp_path):
    prefix, pods = "leaderworkerset.sigs.k8s.io/", []
    for group, worker in "00", "01", "10", "11":
        pods.append(admitted(cluster, TRACKED | {prefix + "name": "serve"}, {prefix + "size": "2"}))
        # The controller's webhook adds these, after every policy.
        pods[-1]["metadata"]["labels"] |= {
            prefix + "group-index": group,
            prefix + "worker-index": worker,
        }
    assert ranks_of(run_pods(cluster, pods, tmp_path)) == {"serve-0": [0, 1], "serve-1": [0, 1]}


def test_a_ray_jobs_workers_keep_the_ranks_that_ray_gives(cluster, tmp_path):
    ray = [[{"name": "RANK", "value": rank}, {"name": "WORLD_SIZE", "value": "2"}] for rank in "01"]
    pods = [admitted(cluster, TRACKED | {"ray.io/cluster": "tune-x7k2p"}, env=each) for each in ray]
    assert ranks_of(run_pods(cluster, pods, tmp_path)) == {"tune-x7k2p": [0, 1]}


def test_only_what_was_asked_for_is_changed(cluster):
    for labels in {}, {"stepscope/track": "false"}:
        assert "initContainers" not in admitted(cluster, labels)["spec"]
    own = [{"name": "STEPSCOPE_ROOT", "value": "gs://mine"}]
    pod = admitted(cluster, TRACKED, env=own, command=None)
    main, sidecar = pod["spec"]["containers"]
    assert cluster.variables_of(pod, main)["STEPSCOPE_ROOT"] == "gs://mine"
    assert "command" not in main and "env" not in sidecar
    again = cluster.kubectl("create", "--dry-run=server", "-f", "-", given=pod)
    assert again["spec"] == pod["spec"]
    main, sidecar = admitted(cluster, TRACKED, {"stepscope/container": "sidecar"})["spec"][
        "containers"
    ]
    assert "env" in sidecar and "env" not in main


def test_the_viewer_needs_a_token_that_outlives_an_upgrade(cluster, tmp_path):
    (pod,) = wait_for(
        lambda: cluster.kubectl("get", "pods", "-l", "app.kubernetes.io/name=scope-viewer")["items"]
    )
    (viewer,) = pod["spec"]["containers"]
    token = cluster.variables_of(pod, viewer)["STEPSCOPE_TOKEN"]
    assert cluster.call("helm", "upgrade", "scope", CHART, SETTINGS).returncode == 0
    assert cluster.variables_of(pod, viewer)["STEPSCOPE_TOKEN"] == token

    local, port = {"/stepscope-runs": tmp_path, "--host=0.0.0.0": "--host=127.0.0.1"}, free_port()
    command = [PROGRAM, *(local.get(word, word) for word in viewer["args"]), f"--port={port}"]

    def status(query):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/api/runs{query}").status
        except urllib.error.URLError as error:
            return getattr(error, "code", None)

    with subprocess.Popen(
        command,
        env=os.environ | {"STEPSCOPE_TOKEN": token},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        try:
            assert (wait_for(lambda: status("")), status(f"?token={token}")) == (401, 200)
        finally:
            server.terminate()
        assert (
            token not in server.stdout.read()
        )  # A pod's log is open to more people than a Secret.


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("claim=runs", "set `image`"),
        ("image=x", "set either"),
        ("image=x,root=/data", "must start with"),
    ],
)
def test_missing_values_are_explained(cluster, settings, message):
    assert message in cluster.call("helm", "template", CHART, f"--set={settings}").stderr
