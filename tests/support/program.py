"""Runs the installed program as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("STEPSCOPE_PROGRAM", Path(sys.executable).parent / "stepscope"))
SAMPLES = ROOT.parent / "shared" / "samples"
PARTS = ["compute_ms", "communication_ms", "copy_ms", "input_ms", "compile_ms", "other_ms"]

needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="../shared/samples is absent")


def sample_folders(group):
    """Test parameters for a group of samples, or one skipped case if the samples are absent."""
    if not SAMPLES.exists():
        return [pytest.param(None, marks=needs_samples)]
    folders = sorted(path for path in (SAMPLES / group).iterdir() if path.is_dir())
    return [pytest.param(folder, id=folder.name) for folder in folders]


def run(*arguments, **options):
    return subprocess.run(
        [PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


class Answer:
    """A command's JSON output, with each table as an attribute."""

    def __init__(self, document):
        self.document = document
        self.tables = document["tables"]
        self.caveats = {caveat["code"]: caveat for caveat in document["caveats"]}

    def __getattr__(self, table):
        return self.tables[table]


def ask(*arguments):
    """Runs a command that must succeed, and returns its answer."""
    done = run(*arguments, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return Answer(json.loads(done.stdout, parse_constant=pytest.fail))


def summary(*arguments):
    (row,) = ask("report", *arguments).summary
    return row


def plain_analyses():
    """The names of the analyses that need one path and nothing else."""
    return sorted({row["name"] for row in ask("describe").analyses} - {"diff", "source", "sql"})


def refusal(*arguments, status=1):
    """Runs a command that must fail, and returns its one line of explanation."""
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    return line


def column(rows, name):
    return [row[name] for row in rows]


def total(rows, name):
    return sum(row[name] or 0 for row in rows)


def by(rows, name):
    keyed = {row[name]: row for row in rows}
    assert len(keyed) == len(rows), f"{name} repeats"
    return keyed


def pick(row, *names):
    return tuple(row[name] for name in names)


def exactly(value):
    """Equal but for the rounding of floating point."""
    return pytest.approx(value, rel=1e-12, abs=1e-9)


def barrier_wait_ps(path):
    """XProf counts a wait at a barrier as idle. One before a device's first op is in no span."""
    first_op = "SELECT min(start_ps) FROM events WHERE device = b.device AND track = 'XLA Ops'"
    query = f"""SELECT sum(duration_ps) AS ps FROM events b
        WHERE name = 'barrier-cores' AND start_ps > ({first_op})"""
    return ask("sql", path, query).result[0]["ps"]
