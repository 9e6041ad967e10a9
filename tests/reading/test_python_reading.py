import json
import subprocess
import sys

import pytest
from pyarrow import parquet

import stepscope
from stepscope.reading import Error, UsageError
from support.gpu_jobs import job
from support.kineto import torch_job
from support.program import PROGRAM, ROOT, ask, refusal, run


@pytest.fixture
def path(tmp_path):
    return torch_job(steps=4).write(tmp_path / "-a földer")


def test_the_methods_are_current():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/python_api.py", PROGRAM])
    assert written == (ROOT / "python/stepscope/reading/commands.py").read_bytes(), "`make docs`"


def test_every_analysis_has_the_programs_answer(path):
    capture = stepscope.open(path)
    for name in {row["name"] for row in ask("describe").analyses} - {"diff", "sql"}:
        result = getattr(capture, name.replace("-", "_"))()
        assert {name: list(table) for name, table in result.tables.items()} == ask(
            name, path
        ).tables
        assert result.to_arrow().to_pylist() == list(result)
        assert list(result.to_pandas().columns) == result.columns


def test_options_tables_and_types(path):
    capture = stepscope.open(path)
    assert (
        list(capture.ops(by="category", top=1)) == ask("ops", path, "--by=category", "--top=1").ops
    )
    report = capture.report()
    assert report[0]["steps"] == 4 and report.findings is report["findings"]
    frame = capture.steps().to_pandas()
    assert frame.gap_ms.isna().tolist() == [False, False, False, True]
    assert frame.dtypes.equals(capture.steps(steps="90:99").to_pandas().dtypes)
    assert capture.sql("-- none\nSELECT name FROM events WHERE 0").to_pandas().columns == ["name"]


def test_a_failed_gate_is_an_answer(tmp_path):
    before = stepscope.open(job(tmp_path / "before"))
    after = job(tmp_path / "after", compute=150)
    assert before.diff(after, fail_above="5%").gate_failed
    assert not before.diff(stepscope.open(after), fail_above=60).gate_failed


def test_errors_have_the_programs_words(path, tmp_path):
    with pytest.raises(Error, match="no such file"):
        stepscope.open(tmp_path / "missing")
    with pytest.raises(UsageError, match="--by takes one of"):
        stepscope.open(path).ops(by="colour")
    path.write_text("")
    with pytest.raises(Error) as raised:
        stepscope.open(path).ops()
    assert f"stepscope: {raised.value}" == refusal("ops", path)


def test_names_stay_text(path):
    result = stepscope.open(path).sql("SELECT '<script>' || char(27) AS '<b>'")
    assert "&lt;script&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert "<script>" in repr(result) and "\x1b" not in repr(result)


def test_the_notebook_runs(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "explore.ipynb", 4)
    resources = {"metadata": {"path": str(ROOT / "examples")}}
    nbclient.NotebookClient(notebook, timeout=120, resources=resources).execute()
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert "<caption>findings</caption>" in shown and "layer_1/mlp" in shown


def test_parquet_holds_the_events_of_sql(path, tmp_path):
    torch_job(steps=2, rank=1).write(path.parent, "other")
    done = run("export", path.parent, "--to", "parquet", "-o", tmp_path / "events.parquet")
    assert done.returncode == 0, done.stderr
    rows = ask("sql", path.parent, "SELECT * FROM events").result
    expected = [{k: v for k, v in row.items() if not k.startswith("shared_")} for row in rows]
    assert parquet.read_table(tmp_path / "events.parquet").to_pylist() == expected
    assert "-o" in refusal("export", path, "--to", "parquet", status=2)
