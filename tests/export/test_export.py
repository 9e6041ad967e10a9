import gzip
import json

import pytest

from support.kineto import torch_job
from support.nsight import jax_archive
from support.program import refusal, run
from support.xplane import fields_of


def export(*arguments):
    done = run("export", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def folded(text):
    return {
        stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in text.splitlines())
    }


def test_pgle_takes_the_slowest_collective_and_the_quickest_compute(tmp_path):
    ranks = [jax_archive(tmp_path, "a", "A"), jax_archive(tmp_path, "b", "A", rank=1, late=200)]
    expected = 'costs { name: "all-reduce-start" cost_us: 300.0 }\n'
    expected += 'costs { name: "dot.1" cost_us: 400.0 }\n'
    assert export(*ranks, "--to", "pgle") == expected
    export(*ranks, "--to", "pgle", "-o", tmp_path / "profiles")
    assert {file.name: file.read_text() for file in (tmp_path / "profiles").iterdir()} == {
        "abc123.pbtxt": expected
    }


def test_pgle_needs_an_xla_program(tmp_path):
    assert "no execution of an XLA program" in refusal(
        "export", torch_job().write(tmp_path), "--to", "pgle"
    )


def test_flame_graphs_hold_steady_exposed_time(tmp_path):
    path = jax_archive(tmp_path, "a", "B")
    assert folded(export(path, "--to", "folded")) == {
        "jit_step;mlp;dot.1": 1_200_000,
        "jit_step;all-reduce-start.2": 600_000,
    }
    assert folded(export(path, "--to", "folded", "--by", "source", "--steps", "10")) == {
        "main (model.py:30);mlp (model.py:12);dot.1": 400_000,
        "(no source);all-reduce-start.2": 200_000,
    }


def test_pytorch_stacks_come_from_python_frames(tmp_path):
    stacks = folded(export(torch_job().write(tmp_path), "--to", "folded", "--by", "source"))
    assert stacks["träin.py(12): run_step;aten::mm"] == 900_000


def test_names_cannot_break_a_folded_line(tmp_path):
    path = torch_job().write(tmp_path)
    path.write_text(path.read_text().replace('"aten::mm"', json.dumps("a;b\nc")))
    assert folded(export(path, "--to", "folded"))["a b c"] == 900_000


def test_pprof_holds_the_same_stacks(tmp_path):
    path = jax_archive(tmp_path, "a", "B")
    export(path, "--to", "pprof", "--by", "source", "-o", tmp_path / "out.pb.gz")
    profile = fields_of(gzip.decompress((tmp_path / "out.pb.gz").read_bytes()))
    strings = [text.decode() for text in profile[6]]
    names = {f[1][0]: strings[f[2][0]] for f in map(fields_of, profile[5])}
    frames = {f[1][0]: names[fields_of(f[4][0])[1][0]] for f in map(fields_of, profile[4])}
    stacks = {
        ";".join(frames[i] for i in reversed(s[1][0])): s[2][0] for s in map(fields_of, profile[2])
    }
    assert strings[0] == ""
    assert stacks == folded(export(path, "--to", "folded", "--by", "source"))


def test_wrong_usage_and_unwritable_output(tmp_path):
    path = torch_job().write(tmp_path)
    assert "--to" in refusal("export", path, status=2)
    assert "folded" in refusal("export", path, "--to", "svg", status=2)
    assert "cannot be written" in refusal(
        "export", path, "--to", "folded", "-o", tmp_path / "no" / "x"
    )


@pytest.mark.parametrize("form", ["html", "perfetto"])
def test_a_page_or_a_timeline_takes_the_whole_capture_and_a_writable_path(form, tmp_path):
    path = torch_job().write(tmp_path)
    assert "whole capture" in refusal("export", path, "--to", form, "--steps", "3", status=2)
    assert "cannot be written" in refusal("export", path, "--to", form, "-o", tmp_path / "a" / "b")
