"""`record`, `combine` and raw reports, with a stand-in for nsys."""

import subprocess
import zipfile

import pytest

from support.nsight import SECRET, jax_archive
from support.program import PROGRAM, ROOT, ask, column, pick, refusal, run, summary
from support.record import Shell

KILLED = ["sh", "-c", "kill -TERM $$"]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path / "a folder")


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def check_recorded_job(path):
    assert pick(summary(path), "steps", "step_ms") == (4, 0.6)
    assert ask("ops", path).ops[0]["source"] == "model.py:12"
    assert column(ask("collectives", path).collectives, "message_bytes") == [4e6]


def test_the_archive_has_events_hlo_and_sources_but_no_environment(shell):
    source = shell.folder / "model.py"
    source.write_text("the model")
    done = shell.run("record", "-o", "run", "--", "sh", "-c", "echo out; exit 7")
    assert (done.returncode, done.stdout) == (7, "out\n")
    members = contents(shell.folder / "run.zip")
    assert members[f"sources{source}"] == b"the model"
    assert not any(SECRET.encode() in data for data in members.values())
    check_recorded_job(shell.folder / "run.zip")
    assert {path.name for path in shell.folder.iterdir()} == {"bin", "calls", "model.py", "run.zip"}


def test_an_archive_of_format_1_still_opens():
    check_recorded_job(ROOT / "tests" / "fixtures" / "record-format-1.zip")


def test_a_newer_format_is_refused_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.writestr("stepscope.csv", "key,value\nformat,99\n")
    assert "format 99" in refusal(tmp_path / "new.zip")


def test_the_report_is_kept_only_when_asked(shell):
    shell.run("record", "-o", "run.zip", "--keep-report", "true")
    assert SECRET.encode() in contents(shell.folder / "run.zip")["report.nsys-rep"]


@pytest.mark.parametrize(
    "given", [["-t", "cuda"], ["--trace=cuda"], ["--trace", "cuda"], ["-tcuda"]]
)
def test_a_default_gives_way_to_any_spelling(shell, given):
    shell.run("record", *given, "--", "true", XLA_FLAGS="--xla_other=1")
    call = shell.calls()[0]
    assert call["words"][:-2] == ["profile", "--cuda-graph-trace=node", "--cpuctxsw=none", *given]
    assert call["flags"].startswith("--xla_other=1 --xla_dump_to=")
    assert call["flags"].endswith("--xla_dump_hlo_as_proto=true")


def test_the_users_dump_folder_is_used_and_kept(shell):
    shell.run("record", "-o", "run", "true", XLA_FLAGS="--xla_dump_to=mine")
    check_recorded_job(shell.folder / "run.zip")
    assert len(list((shell.folder / "mine").iterdir())) == 1


def test_variables_in_the_name(shell):
    shell.run("record", "--output=r%q{N}-%%q{N}.nsys-rep", "true", N="3")
    assert shell.archives() == ["r3-%q{N}.zip"]
    done = shell.run("record", "-o", "r%q{UNSET}", "true")
    assert done.returncode == 2 and "UNSET" in done.stderr


def test_overwriting_is_refused_before_the_run(shell):
    (shell.folder / "run.zip").write_text("precious")
    for keep in ([], ["--force-overwrite=false"]):
        done = shell.run("record", "-o", "run", *keep, "--", "touch", "ran")
        assert done.returncode == 1 and "exists" in done.stderr
    assert not (shell.folder / "ran").exists()
    for force in (["-f"], ["-f", "true"]):
        assert shell.run("record", "-o", "run", *force, "--", "true").returncode == 0
    check_recorded_job(shell.folder / "run.zip")


@pytest.mark.parametrize("choice", [["--ranks", "0,2-3"], ["--nsys-jax-condition", "$RANK != 1"]])
def test_other_ranks_run_unprofiled_and_keep_their_status(shell, choice):
    for rank in "12":
        done = shell.run(
            "record", "-o", "r%q{RANK}", *choice, "--", "sh", "-c", "exit 5", RANK=rank
        )
        assert done.returncode == 5
    assert shell.archives() == ["r2.zip"]


@pytest.mark.parametrize(
    ("options", "capture_range", "status"),
    [
        (["-c", "nvtx"], "ended", 0),
        (["--capture-range=nvtx"], "open", 143),
        (["-c", "nvtx", "--capture-range-end=stop"], "ended", 143),
        (["-c", "nvtx", "--kill=sigkill"], "ended", 143),
        ([], "ended", 143),
    ],
)
def test_only_the_end_of_a_capture_range_is_no_kill(shell, options, capture_range, status):
    assert shell.run("record", *options, "--", *KILLED, RANGE=capture_range).returncode == status
    assert len(shell.archives()) == 1


def test_a_schedulers_signal_is_passed_on_and_the_run_is_kept(shell):
    command = [
        PROGRAM,
        "record",
        "-c",
        "nvtx",
        "--",
        "sh",
        "-c",
        "sleep 0.2; echo up; exec sleep 60",
    ]
    with subprocess.Popen(command, cwd=shell.folder, env=shell.env, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
        assert job.wait(30) == 143
    assert len(shell.archives()) == 1


def test_what_went_wrong_is_said(shell):
    done = shell.run("record", "-c", "nvtx", "--", "true", RANGE="never")
    assert done.returncode == 1 and "never started" in done.stderr
    assert "dumped no HLO" in shell.run("record", "true", NO_DUMP="1").stderr
    done = shell.run("record", "-o", "lost", "true", EXPORT_FAILS="1")
    assert done.returncode == 1 and "Cannot read the report" in done.stderr
    assert (shell.folder / "lost.nsys-rep").exists()
    done = shell.run("record", "-o", "raw", "-c", "nvtx", "--", "true", NO_IMPORTER="1")
    assert done.returncode == 1 and "never started" not in done.stderr
    assert (shell.folder / "raw.qdstrm").exists()
    assert "none on PATH" in shell.run("record", "true", PATH="").stderr
    assert shell.run("record", "-o", "x").returncode == 2


def test_a_raw_report_is_exported_once(shell):
    report = shell.folder / "run.nsys-rep"
    report.write_text("NVIDIA Tegra Profiler Report one")
    assert "nsys export --type sqlite" in shell.run(report, PATH="").stderr
    outputs = [shell.run("steps", report, *more).stdout for more in ([], [], ["--no-cache"])]
    assert "train_step" in outputs[0] and len(set(outputs)) == 1
    assert len(shell.calls()) == 2
    report.write_text("NVIDIA Tegra Profiler Report two")
    shell.run(report)
    assert len(shell.calls()) == 3


def combine(output, *arguments):
    done = run("combine", "-o", output, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.slow
def test_combining_changes_no_answer_and_stores_copies_once(tmp_path):
    a = jax_archive(tmp_path, "a", "B")
    b = jax_archive(tmp_path, "b", "B", rank=1, skew=300, late=100)
    assert "Note" not in combine(tmp_path / "both", a, b)
    members = contents(tmp_path / "both.zip")
    assert sum("dump/" in name for name in members) == 1
    assert not any(SECRET.encode() in data for data in members.values())
    assert "copy of an earlier" in combine(tmp_path / "again", tmp_path / "both.zip", a)
    for analysis in ("steps", "devices", "ops", "collectives"):
        for path in (tmp_path / "both.zip", tmp_path / "again.zip", tmp_path):
            assert ask(analysis, path).tables == ask(analysis, a, b).tables
    assert "exists" in refusal("combine", "-o", tmp_path / "both", a)
    combine(tmp_path / "both", a, b, "-f", "--keep-nsys-rep", "first", "--keep-environment")
    assert {"a.nsys-rep/a", "system-metadata.parquet"} <= set(contents(tmp_path / "both.zip"))


def test_equal_names_in_two_folders_stay_apart(tmp_path):
    for rank in (0, 1):
        (tmp_path / str(rank)).mkdir()
        jax_archive(tmp_path / str(rank), "run", "A", rank=rank, skew=rank)
    combine(tmp_path / "both", *sorted(tmp_path.glob("*/run.zip")))
    assert column(ask("devices", tmp_path / "both.zip").devices, "host") == ["run", "run-2"]


def test_missing_ranks_and_other_jobs_are_said(shell):
    for rank, start in ((0, 10**18), (2, 10**18 + 3600 * 10**9)):
        shell.run(
            "record", "-o", f"r{rank}", "true", RANK=str(rank), WORLD_SIZE="4", START=str(start)
        )
    said = combine(shell.folder / "all", shell.folder / "r0.zip", shell.folder / "r2.zip")
    assert "at least 4: 1, 3." in said and "different times" in said
    twice = [jax_archive(shell.folder, name, "A", skew=skew) for name, skew in (("a", 0), ("b", 9))]
    assert "both are rank 0" in combine(shell.folder / "twice", *twice)
