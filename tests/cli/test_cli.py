import csv
import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys

import pytest

import stepscope
from support.program import PARTS, PROGRAM, ROOT, ask, column, refusal, run
from support.xplane import gpu_job

PROMISED_COLUMNS = {
    ("report", "summary"): "device_kind hosts devices span_ms steps steps_inferred step_ms",
    ("report", "findings"): "code severity cost_ms subject evidence advice",
    ("steps", "steps"): "host kind step phase duration_ms gap_ms " + " ".join(PARTS),
    ("devices", "devices"): "host device span_ms busy_ms compute_ms communication_ms"
    " exposed_communication_ms clock_offset_ms",
    ("programs", "programs"): "program runs steady_runs total_ms",
    ("ops", "ops"): "program op category scope source count self_ms flops bytes",
    ("kernels", "kernels"): "kernel count total_ms",
}


@pytest.fixture
def profile(tmp_path):
    space = gpu_job(40)
    space.kernel("fusion", 500, 1, hlo_op="fusion", hlo_module="jit_f", program_id=1)
    return space.write(tmp_path)


@pytest.mark.parametrize(("analysis", "table"), PROMISED_COLUMNS)
def test_json_csv_and_help_agree_on_the_promised_columns(profile, analysis, table):
    document = ask(analysis, profile, "--no-cache").document
    assert (document["schema"], document["analysis"]) == (1, analysis)
    rows = document["tables"][table]
    assert set(PROMISED_COLUMNS[analysis, table].split()) <= set(rows[0])
    printed = list(
        csv.DictReader(io.StringIO(run(analysis, profile, "--csv", "--table", table).stdout))
    )
    assert len(printed) == len(rows)
    for row, cells in zip(rows, printed, strict=True):
        for name, value in row.items():
            assert value == (
                cells[name] if isinstance(value, str) else json.loads(cells[name] or "null")
            )
    help_text = run(analysis, "--help").stdout
    assert all(f"\n  {name} " in help_text for name in rows[0])


@pytest.mark.parametrize("analysis", ["steps", "roofline", "memory"])
def test_top_keeps_the_first_steps_of_all_hosts_and_counts_the_rest(tmp_path, analysis):
    for host, steps in (("a", 3), ("b", 6)):
        space = gpu_job(steps)
        for step in range(steps):
            state = {"allocator_name": "GPU_0_bfc", "bytes_allocated": 100 + step}
            space.thread().add("MemoryAllocation", 10 * step + 3, 0, **state)
        space.write(tmp_path, host)
    whole = ask(analysis, tmp_path).steps
    assert len(whole) == 9
    for top in (2, 5):
        assert ask(analysis, tmp_path, "--top", top).steps == whole[:top]
        shown = run(analysis, tmp_path, "--top", top, "--table", "steps").stdout
        assert f"… and {9 - top} more" in shown


def test_only_the_terminal_limits_rows_unasked(profile):
    assert len(ask("steps", profile).steps) == 40
    assert len(ask("steps", profile, "--top", "3").steps) == 3
    assert len(ask("report", profile, "--top", "1").breakdown) == 6
    lines = run("steps", profile).stdout.splitlines()
    assert lines[31].startswith("… and 10 more")
    assert len({len(line) for line in lines[:31]}) == 1


def test_a_bare_path_is_the_report(profile):
    assert run(profile).stdout == run("report", profile).stdout != ""
    assert json.loads(run("--json", profile).stdout) == ask("report", profile).document


def test_demo_works_anywhere(tmp_path):
    done = run("demo", cwd=tmp_path, env={})
    assert done.returncode == 0
    assert "not recorded on GPUs" in done.stdout
    assert column(ask("demo").findings, "code") == ["straggler", "exposed-communication"]
    assert run("demo", "diff").stdout.startswith("The step went from 133 ms to 74.3 ms")


def test_the_demo_is_what_its_script_builds(tmp_path):
    script = shutil.copy(ROOT / "examples" / "demo" / "build.py", tmp_path)
    subprocess.run([sys.executable, script], check=True)
    assert ask("ops", tmp_path / "captures.zip" / "demo").ops == ask("demo", "ops").ops


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "stepscope demo"),
        ("ops", "PATH"),
        ("opz x.pb", "opz"),
        ("ops x.pb --by colour", "colour"),
        ("ops x.pb --top 0", "--top"),
        ("ops x.pb --top many", "many"),
        ("ops x.pb --steps 9:3", "9:3"),
        ("ops x.pb --depth 2", "--depth"),
        ("ops x.pb --json --csv", "--json"),
        ("ops x.pb --table nope", "nope"),
        ("devices x.pb --by scope", "--by"),
    ],
)
def test_wrong_usage_exits_2_before_any_file_is_read(arguments, named):
    assert named in refusal(*arguments.split(), status=2)


def test_version():
    assert run("--version").stdout == f"stepscope {stepscope.__version__}\n"


def test_long_work_shows_progress_on_a_terminal():
    """The input is a pipe that stays open until progress has been seen."""
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [PROGRAM, "/dev/stdin", "--json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as program:
        os.close(terminal)
        assert b"Reading" in os.read(screen, 100)
        printed, _ = program.communicate(gpu_job().bytes())
    os.close(screen)
    assert json.loads(printed)["tables"]["summary"][0]["steps"] == 4


def test_the_reports_ops_have_units():
    assert re.search(r"aten::gelu +\d\.\d\d ms ", run("demo").stdout)


SHELLS = {
    "bash": 'source <(stepscope completion bash); read -ra COMP_WORDS <<< "$1";'
    ' COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _stepscope stepscope; echo "${COMPREPLY[@]}"',
    "zsh": "compdef() {}; compadd() { echo ${(P)2} }; source <(stepscope completion zsh);"
    " words=(${=1}); CURRENT=$#words; _stepscope",
    "fish": "stepscope completion fish | source; complete --do-complete $argv[2]",
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("di", "diagnose diff"),
        ("demo ker", "kernels"),
        ("runs l", "latest list"),
        ("ops x --by s", "scope shape source"),
        ("steps x --table dev", "device_steps"),
        ("export x --to p", "parquet perfetto pgle pprof"),
        ("serve --no", "--no-browser --no-cache --no-capture"),
    ],
)
def test_completion(tmp_path, shell, typed, offered):
    script = [shell, "-c", SHELLS[shell], shell]
    variables = {"PATH": f"{PROGRAM.parent}:/usr/bin", "HOME": str(tmp_path)}
    printed = subprocess.check_output(
        [*script, f"stepscope {typed}"], cwd=tmp_path, env=variables, text=True
    )
    assert sorted(printed.split()) == offered.split()
