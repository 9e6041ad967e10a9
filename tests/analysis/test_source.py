"""The source lines around ops."""

import zipfile

import pytest

from support.kineto import Trace
from support.nsight import jax_archive
from support.program import ask, column, pick, refusal, run

CODE = "".join(f"line {number}\n" if number > 3 else "\n" for number in range(1, 31))


def job(folder, file="/cluster/job/models/net.py"):
    """Line 10 makes 600 us of work, and line 12 makes 100 us."""
    trace = Trace()
    for i, (line, operator, time) in enumerate(((10, "aten::mm", 600), (12, "aten::relu", 100))):
        trace.add("python_function", f"{file}({line}): forward", 100 * i, 50)
        trace.add("cpu_op", operator, 100 * i + 5, 30)
        trace.launch(100 * i + 10)
        trace.kernel(operator[6:], 1000 * (i + 1), time)
    return trace.write(folder / "logs")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())


@pytest.mark.parametrize("code", [CODE, "\ufeff" + CODE.replace("\n", "\r\n"), CODE.rstrip()])
def test_the_lines_around_an_op_come_from_the_longest_matching_path(tmp_path, code):
    write(tmp_path / "src" / "models" / "net.py", code)
    write(tmp_path / "src" / "net.py", "another file\n" * 30)
    arguments = ("source", job(tmp_path), "--source", tmp_path / "src", "--op", "aten::relu")
    assert [
        pick(row, "text", "self_ms", "chosen") for row in ask(*arguments, "--around", "2").lines
    ] == [
        ("line 10", 0.6, False),
        ("line 11", None, False),
        ("line 12", 0.1, True),
        ("line 13", None, False),
        ("line 14", None, False),
    ]
    assert column(ask(*arguments, "--around", "99").lines, "text") == [
        line or None for line in CODE.splitlines()
    ]
    assert ">    12    100 us | line 12\n" in run(*arguments).stdout


def test_without_an_op_the_costliest_places_come_first(tmp_path):
    write(tmp_path / "net.py", CODE)
    rows = ask("source", job(tmp_path), "--source", tmp_path, "--around", "0").lines
    assert column(rows, "line") == [10, 12]


def test_a_profile_cannot_name_a_file_outside_the_folder(tmp_path):
    write(tmp_path / "secret.py", CODE)
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "link.py").symlink_to(tmp_path / "secret.py")
    for file in (tmp_path / "secret.py", "../secret.py", "link.py"):
        for options in ((), ("--source", tmp_path / "src")):
            answer = ask("source", job(tmp_path, file), *options)
            assert answer.lines == [] and "--source" in answer.caveats["source-missing"]["message"]


def test_it_says_why_there_are_no_lines(tmp_path):
    write(tmp_path / "net.py", "a shorter version\n")
    path = job(tmp_path)
    assert (
        "no line 12"
        in ask("source", path, "--source", tmp_path).caveats["source-missing"]["message"]
    )
    assert "no-source" in ask("source", path, "--op", "aten::add").caveats
    assert "no such folder" in refusal("source", path, "--source", tmp_path / "absent")


def test_an_archives_own_copy_is_preferred(tmp_path):
    path = jax_archive(tmp_path, "rank0", "B")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("sources/model.py", CODE)
    write(tmp_path / "src" / "model.py", "edited since\n" * 30)
    for options in ((), ("--source", tmp_path / "src")):
        answer = ask("source", path, "--op", "dot.1", "--around", "0", *options)
        assert column(answer.lines, "text") == ["line 12"]
