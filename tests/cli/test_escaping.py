"""Whatever a name holds, every output shows it as text."""

import csv
import io
import json
import re
import subprocess

import pytest

from support.counters import counted
from support.dumps import Job
from support.hlo import Program
from support.inference import server
from support.kineto import Trace
from support.megascale import multislice
from support.program import ask, column, plain_analyses, run
from support.runs import StoredRun
from support.xplane import Space, gpu_job

NAME = "=cmd|\x1b[2J\x1b]0;x\x07\x9b1m\u202e\r\n<img src=x>\"];'); DROP TABLE ops;-- {} %s\\é"
ACTIVE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def check_inert(*arguments, status=0):
    """Some form shows the name, and none lets it act."""
    shown = ""
    for form in (["--wide"], [], ["--csv"], ["--json"]):
        done = run(*arguments, *form)
        printed = done.stdout + done.stderr
        assert done.returncode == status, done.stderr
        assert not ACTIVE.search(printed)
        assert form == ["--json"] or "\u202e" not in printed
        if form == ["--csv"]:
            cells = [cell for row in csv.reader(io.StringIO(done.stdout)) for cell in row]
            assert not any(cell.startswith("=") for cell in cells)
        shown += printed
    assert "DROP" in shown


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The name is a folder's, a host's, a scope's, an op's, a kernel's and a warning's."""
    folder = tmp_path_factory.mktemp("text") / NAME
    trace = Trace()
    for step in range(4):
        trace.step(step, 1000 * step, 1000)
        trace.add("user_annotation", NAME, 1000 * step + 5, 500)
        trace.add("cpu_op", NAME, 1000 * step + 480, 20, args={NAME: NAME})
        trace.launch(1000 * step + 490)
        trace.kernel(NAME, 1000 * step + 600, 300)
    trace.write(folder, NAME)
    program = Program()
    program.add(NAME, "add", "f32 8", program.parameter("f32 8"), scope=NAME)
    space = program.on_gpu({NAME: [5]})
    space.message.warnings.append(NAME)
    space.write(folder, f"{NAME} 2")
    return folder


@pytest.fixture(scope="module")
def specialized(tmp_path_factory):
    """Hosts with what the other analyses read. The name is also a program's and a model's."""
    folder, space = tmp_path_factory.mktemp("specialized"), gpu_job()
    program = Program()
    program.add("op", "add", "f32 8", program.parameter("f32 8"))
    space.hlo(f"{NAME}(7)", program.proto())
    space.kernel("op", 8, 1, launched=1.7, hlo_op="op", hlo_module=NAME, program_id=7)
    space.thread().add("backend_compile", 12, 1)
    space.thread("reader").add(NAME, 13, 1, _ipl_stage_name=NAME)
    state = {"bytes_reserved": 0, "bytes_allocated": 8, "bytes_available": 8, "allocation_bytes": 8}
    space.thread().add("MemoryAllocation", 14, 0, allocator_name=NAME, addr=1, **state)
    for number, host in enumerate([space, multislice(name=NAME), server(NAME), counted()]):
        host.write(folder, f"{NAME} {number}")
    return folder


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    """The name is a process group's."""
    folder = tmp_path_factory.mktemp("hung")
    Job(3, **{NAME: [0, 1]}).call(range(3)).call([0], group=NAME, done=False).write(folder)
    return folder


@pytest.fixture(scope="module")
def layered(tmp_path_factory):
    """The name is that of a stack of layers, less what XLA's names are split at."""
    program, outer = Program(), re.sub(r"[;()\[\]]", "", NAME)
    for layer in range(4):
        scope = f"{outer}_{layer}"
        program.add(f"op.{layer}", "add", "f32 8", program.parameter("f32 8"), scope=scope)
    space = program.on_gpu({f"op.{layer}": [5] for layer in range(4)})
    return space.write(tmp_path_factory.mktemp("layered"))


# No column of `collectives` holds text that a profile chooses.
@pytest.mark.parametrize("analysis", [name for name in plain_analyses() if name != "collectives"])
def test_analyses(folder, specialized, hung, layered, analysis):
    """A caveat shows the name in every answer, so it is looked for in the tables."""
    paths = {"hang": [hung], "layers": [layered]}.get(analysis, [folder, specialized])
    showing = [path for path in paths if "DROP" in str(ask(analysis, path).tables)]
    assert showing
    for path in showing:
        check_inert(analysis, path)


def test_source(tmp_path):
    trace = Trace()
    trace.add("python_function", "model.py(1): forward", 0, 50)
    trace.add("cpu_op", "aten::mm", 5, 30)
    trace.launch(10)
    trace.kernel("gemm", 100, 100)
    (tmp_path / "model.py").write_text(NAME)
    check_inert("source", trace.write(tmp_path), "--source", tmp_path)


def test_diff_hlo_and_errors(folder):
    check_inert("diff", folder, folder)
    check_inert("hlo", folder, "--op", NAME)
    check_inert("ops", folder / "absent", status=1)
    markdown = run("diff", folder, folder, "--markdown").stdout
    assert "DROP" in markdown and not ACTIVE.search(markdown)


def test_json_and_sql_keep_the_name(folder):
    assert NAME in column(ask("kernels", folder).kernels, "kernel")
    query = (
        "SELECT count(*) AS n FROM events JOIN kernels ON name = kernel WHERE device IS NOT NULL"
    )
    assert ask("sql", folder, query).result == [{"n": 4 + 3}]
    check_inert("sql", folder, "SELECT name, arguments FROM events")


def test_graphviz_reads_the_name_as_one_label(folder):
    source = run("hlo", folder, "--op", NAME, "--dot").stdout
    graph = json.loads(subprocess.check_output(["dot", "-Tjson"], input=source, text=True))
    assert sorted("DROP TABLE" in node["label"] for node in graph["objects"]) == [False, True]


def test_a_folded_stack_is_one_line(folder):
    folded = run("export", folder, "--to", "folded").stdout
    assert not ACTIVE.search(folded)
    assert [bool(re.search(r" \d+$", line)) for line in folded.splitlines()] == [True, True]


def test_runs(tmp_path):
    for name in ("a", NAME):
        stored = StoredRun(tmp_path / name, name=NAME, group=NAME, config={NAME: NAME + name})
        stored.process(phase="failed", reason=NAME, host=NAME)
        stored.metrics([{"step": 1, "time": 1, "kind": NAME, "values": {NAME: 1}}])
        stored.capture(NAME, 0, gpu_job().bytes(), world_size=1)
    check_inert("runs", "list", tmp_path)
    for verb in ("show", "metrics", "latest", "urls"):
        check_inert("runs", verb, tmp_path / NAME)
    check_inert("runs", "diff", tmp_path / NAME, tmp_path / "a")
    assert column(ask("runs", "metrics", tmp_path / "a").metrics, "name") == [NAME]


def test_bytes_that_are_not_utf8_and_formulas(tmp_path):
    space = Space()
    space.kernel('=HYPERLINK("x"),\n\\é??', 0, 1)
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(space.bytes().replace(b"??", b"\xff\xfe"))
    shown = '=HYPERLINK("x"),\n\\é\ufffd\ufffd'
    assert ask("kernels", path).kernels[0]["kernel"] == shown
    (row,) = csv.DictReader(io.StringIO(run("kernels", path, "--csv").stdout))
    assert row["kernel"] == "'" + shown
