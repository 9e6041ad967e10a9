"""`make test-install`. Each way of installing, in a new environment outside the checkout."""

import os
import platform
import re
import subprocess
import sys

import pytest

import stepscope
from serving import serving
from support import buckets
from support.nsight import jax_archive
from support.program import ROOT
from support.ray_cluster import ray_cluster
from support.xplane import gpu_job

pytestmark = pytest.mark.skipif(
    not os.environ.get("WITH_INSTALLS"), reason="`make test-install` runs it"
)

EXTRAS = "[parquet,pandas,ray,gcs,s3,gpu]"
JOB = """
import sys, stepscope
run = stepscope.init("job", root=sys.argv[1])
for i in range(3):
    with run.step(i):
        run.log(loss=i)
"""


def wheel(tag):
    (path,) = (ROOT / "dist").glob(f"stepscope-*-py3-none-{tag}.whl")
    return path


class Environment:
    def __init__(self, folder, *requirement):
        self.folder, self.bin = folder, folder / "my env" / "bin"
        subprocess.run([sys.executable, "-m", "venv", self.bin.parent], check=True)
        self.install(*requirement)

    def install(self, *requirement):
        command = [self.bin / "pip", "install", "--quiet", "--no-compile", *requirement]
        subprocess.run(command, check=True)

    def run(self, program, *arguments, **variables):
        """With nothing on PATH: no compiler, no Node and no other Python."""
        variables |= {"PATH": "", "XDG_CACHE_HOME": str(self.folder / "cache")}
        command = [self.bin / program, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=variables, text=True)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    source = (
        wheel(f"manylinux*{platform.machine()}").as_uri()
        if request.param == "wheel"
        else f"git+{ROOT.as_uri()}"
    )
    # Where `make` builds, so that ccache recognises the files.
    where = "--config-settings=build-dir=build/wheel"
    environment = Environment(tmp_path_factory.mktemp("new"), source, where)
    environment.install(f"stepscope{EXTRAS}")
    return environment


def test_the_demo_and_the_viewer(installed):
    assert installed.run("stepscope", "--version").split() == ["stepscope", stepscope.__version__]
    assert "straggler" in installed.run("stepscope", "demo")
    with serving([installed.bin / "stepscope", "demo", "--serve", "--port", "0"]) as server:
        assert b"<script>" in server.fetch("/").body
        assert server.json("report")["tables"]["summary"][0]["steps"] == 8


def test_parquet_pandas_and_gpu(installed):
    archive = jax_archive(installed.folder, "ranks", "A")
    installed.run("stepscope", "export", archive, "--to", "parquet", "-o", "events.parquet")
    code = """if True:
        import nvtx, pandas, pynvml, stepscope
        steps = stepscope.open("ranks.zip").steps()
        print(len(steps.to_pandas()), len(steps.to_arrow()))
        print(len(pandas.read_parquet("events.parquet")) > 0)
    """
    assert installed.run("python", "-c", code).split() == ["4", "4", "True"]


@pytest.mark.parametrize("scheme", ["gs", "s3"])
def test_the_sdk_on_a_bucket(installed, tmp_path, scheme):
    server = buckets.Server(scheme, tmp_path)
    root, variables = f"{scheme}://{buckets.BUCKET}/runs", buckets.client_variables(server.port)
    try:
        installed.run("python", "-c", JOB, root, **variables)
        assert "completed" in installed.run("stepscope", "runs", "list", root, **variables)
    finally:
        server.stop()


def test_ray(installed):
    report = ["stepscope", gpu_job().write(installed.folder), "--json", "--no-cache"]
    with ray_cluster(installed.bin / "python") as (address, _, variables):
        assert installed.run(*report, "--ray", address, **variables) == installed.run(*report)


def test_the_sdk_alone(tmp_path):
    alone = Environment(tmp_path, wheel("any"))
    alone.run("python", "-c", JOB, "runs")
    assert not (alone.bin / "stepscope").exists()
    assert '"completed"' in (tmp_path / "runs" / "job" / "processes" / "0.json").read_text()


def test_a_source_build_names_what_to_install(tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_TBB=1", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=1"]
    done = subprocess.run(["cmake", ROOT, *hidden], cwd=tmp_path, capture_output=True, text=True)
    assert "sudo apt-get install libfmt-dev libtbb-dev\n" in done.stderr
    build = [sys.executable, "-c", "import build_backend; build_backend.build_wheel('.')"]
    variables = {"PATH": "", "PYTHONPATH": "scripts"}
    done = subprocess.run(build, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert re.search(r"sudo apt-get install .*g\+\+.* npm\n", done.stderr)
