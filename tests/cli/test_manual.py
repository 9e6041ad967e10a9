"""Runs every command that the README and the manual show, and follows their links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from serving import serving
from support import buckets
from support.hlo import Program
from support.jobs import JAX_MODEL, Launcher, free_port
from support.program import PROGRAM, ROOT, ask, run
from support.ray_cluster import ray_cluster
from support.record import Shell
from support.runs import StoredRun

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# Stand-ins for what CI itself runs, what `make test-install` runs, and what needs a cluster.
PRELUDE = f"""
set -eo pipefail
make() {{ command make --dry-run -C {shlex.quote(str(ROOT))} "$@" >/dev/null; }}
pip() {{ :; }}
source() {{ :; }}
srun() {{ SLURM_PROCID=0 "$@"; }}
"""

LIVE_JOB = """
    run = stepscope.init("llama-8b")
    jax.profiler.start_server(int(sys.argv[1]))
    say("training")
    for i in range(10**9):
        with run.step(i):
            train_step(state)[1].block_until_ready()
            time.sleep(0.02)
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def lay_out(folder):
    """The paths that the manual speaks of."""
    program = Program()
    program.add("fusion.212", "add", "f32 8", program.parameter("f32 8"))
    space = program.on_gpu({"fusion.212": [5]}, steps=20)
    for name in ("logs", "before", "after", "main", "branch"):
        space.write(folder / name)
    for name in ("baseline", "candidate", "llama-8b"):
        StoredRun(folder / "stored" / name).process().capture("a", 0, space.bytes(), world_size=1)
    (folder / "train.py").touch()
    (folder / "examples").symlink_to(ROOT / "examples")


def provide(text, shell, stack):
    """Starts the servers that the commands name, and returns the commands with their addresses."""
    folder = shell.folder
    if "logs/rank" in text:
        shutil.rmtree(folder / "logs")
    if "gs://" in text:
        for scheme, prefix in (("gs", "STORAGE"), ("s3", ("AWS", "FSSPEC_S3"))):
            if f"{scheme}://" not in text:
                continue
            (folder / scheme).mkdir()
            server = buckets.Server(scheme, folder / scheme)
            stack.callback(server.stop)
            variables = buckets.client_variables(server.port)
            shell.env = variables | shell.env
            shell.env |= {name: variables[name] for name in variables if name.startswith(prefix)}
        text = text.replace("://bucket", f"://{buckets.BUCKET}")
        assert shell.run("upload", "stored/llama-8b", f"gs://{buckets.BUCKET}/runs").returncode == 0
    if "stepscope capture" in text:
        launcher, port = Launcher(folder), free_port()
        stack.callback(launcher.stop_all)
        launcher.start(JAX_MODEL, LIVE_JOB, arguments=[port]).hear()
        text = text.replace("a:9999", f"127.0.0.1:{port}")
        text = text.replace("b:9999", f"127.0.0.1:{free_port()}")
    else:
        (folder / "stored").rename(folder / "runs")
    if "--ray" in text:
        address, _, variables = stack.enter_context(ray_cluster())
        shell.env = variables | shell.env
        text = text.replace("head:6379", address).replace("/shared", str(folder))
    return text


def pages_with_commands():
    """Those that need JAX, a bucket or a cluster are slow."""
    for page in PAGES:
        if text := "".join(blocks(page, "sh")):
            slow = re.search(r"examples/train\.py|stepscope capture|gs://|--ray", text)
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] if slow else [])


@pytest.mark.parametrize("page", list(pages_with_commands()))
def test_commands(tmp_path, page):
    shell = Shell(tmp_path)
    folders = [tmp_path / "bin", PROGRAM.parent, Path(sys.executable).parent, os.environ["PATH"]]
    shell.env |= {"PATH": ":".join(map(str, folders)), "JAX_PLATFORMS": "cpu"}
    lay_out(tmp_path)
    with ExitStack() as stack:
        for line in provide("".join(blocks(page, "sh")), shell, stack).splitlines():
            words = shlex.split(line, comments=True)
            if "serve" in words or "--serve" in words:
                command = [PROGRAM, *words[1:], "--port", "0", "--no-browser"]
                with serving(command, tmp_path) as server:
                    assert server.json("report")["tables"]["summary"][0]["steps"] > 0
            elif words:
                command = ["bash", "-c", PRELUDE + line]
                done = subprocess.run(command, cwd=tmp_path, env=shell.env, capture_output=True)
                assert done.returncode == 0, f"{line}\n{done.stderr.decode()}"
    if page.name == "README.md":
        check_the_walk_through(tmp_path)


def check_the_walk_through(folder):
    slow, fixed = (ask("report", folder / name) for name in ("slow", "fixed"))
    (wait,) = (finding for finding in slow.findings if finding["code"] == "input-bound")
    assert wait["subject"] == "load_batch" and wait["cost_ms"] >= 39
    assert "input-bound" not in [finding["code"] for finding in fixed.findings]


def test_the_readme_shows_the_demo():
    (shown,) = blocks(PAGES[0], "text")
    assert run("demo").stdout.startswith(shown)


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    linked = set()
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = (page.parent / target).resolve() if target else page
            assert path.exists() and (not anchor or anchor in anchors(path)), (page, target, anchor)
            linked.add(path)
    assert linked >= {*PAGES[1:], *(ROOT / "docs" / "images").iterdir()}


def test_the_reference_is_current():
    written = (ROOT / "docs" / "reference.md").read_text()
    assert written == run("help", "reference").stdout, "run `make docs`"


def test_every_caveat_code_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.cc"))
    raised = set(re.findall(r'(?:[cC]aveats_?\.Add|AddCaveat)\(\s*"([a-z0-9-]+)"', source))
    for constant in re.findall(r"[cC]aveats_?\.Add\(\s*(k\w+)", source):
        raised |= set(re.findall(rf'{constant} = "([a-z0-9-]+)"', source))
    listed = re.findall(r"^\| `([a-z0-9-]+)` \|", (ROOT / "docs" / "caveats.md").read_text(), re.M)
    assert raised == set(listed)
