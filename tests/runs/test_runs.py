"""`stepscope runs`, `upload` and `capture` on stored runs."""

import json
import random
import shutil
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from support.jobs import captures, phase, series, steps_in, trained, values, wait_for
from support.program import ROOT, ask, by, column, pick, refusal, run, summary
from support.runs import StoredRun
from support.xplane import gpu_job

FIXTURE = ROOT / "tests" / "fixtures" / "run-format-1"


def test_a_run_of_format_1_opens():
    shown = ask("runs", "show", FIXTURE)
    assert pick(shown.run[0], "group", "phase", "step", "captures", "processes") == (
        *("fixtures", "completed"),
        *(7, 2, 2),
    )
    assert column(shown.processes, "attempt") == [2, 2] and list(shown.caveats) == [
        "pauses-unrecorded"
    ]
    config = {row["key"]: row["value"] for row in shown.config}
    assert pick(config, "optimizer.lr", "layers", "api_key") == ("0.001", "2", '"***"')
    losses = series(FIXTURE, "loss", "--process", 1)
    assert [pick(row, "step", "attempt", "superseded") for row in losses] == [
        *((step, 1, step >= 4) for step in range(6)),
        *((step, 2, False) for step in range(4, 8)),
    ]
    assert pick(losses[0], "value") == (1,) and losses[3]["nonfinite"] == "NaN"
    assert steps_in(FIXTURE) == [trained(5, 6)] * 2
    assert steps_in(captures(FIXTURE)["step_1"]["path"]) == [trained(1, 2)] * 2


def test_a_newer_format_is_refused_by_name(tmp_path):
    newer = shutil.copytree(FIXTURE, tmp_path / "newer")
    (newer / "run.json").write_text('{"format": 2, "group": {"now": "an object"}}')
    commands = [("runs", verb) for verb in ("list", "show", "metrics", "latest", "urls")]
    for command in (*commands, ("report",), ("capture",)):
        assert "newer/run.json: is in run format 2" in refusal(*command, newer)
    StoredRun(tmp_path / "older").process()
    listing = ask("runs", "list", tmp_path)
    assert column(listing.runs, "run") == ["older"]
    assert "run format 2" in listing.caveats["run-unreadable"]["message"]


def test_list_by_group_newest_first(tmp_path):
    for created, (name, group) in enumerate([("b", "x"), ("deep/er/a", "y"), ("c", "x")]):
        StoredRun(tmp_path / name, group=group, created=1e9 + created).process(step=created)
    (tmp_path / "notes").mkdir()
    assert [pick(row, "run", "step") for row in ask("runs", "list", tmp_path).runs] == [
        ("c", 2),
        ("a", 1),
        ("b", 0),
    ]
    assert column(ask("runs", "list", tmp_path, "--group", "x").runs, "run") == ["c", "b"]
    assert ask("runs", "list", tmp_path / "notes").runs == []
    assert "no such folder" in refusal("runs", "list", tmp_path / "typo")
    assert "is not a run" in refusal("runs", "show", tmp_path)
    assert "has no option --points" in refusal("runs", "list", tmp_path, "--points", 9, status=2)
    assert "runs takes one of" in refusal("runs", status=2)
    table = run("runs", "list", env={"STEPSCOPE_ROOT": str(tmp_path)}).stdout.splitlines()
    assert [line.split()[:3] for line in table[:2]] == [
        ["run", "group", "phase"],
        ["c", "x", "completed"],
    ]


@pytest.mark.parametrize(
    ("processes", "expected"),
    [
        ([{"phase": "active"}, {}], "active"),
        ([{"phase": "active", "heartbeat": -700}], "lost"),
        ([{"phase": "active", "heartbeat": -700, "terminated": True}], "preempted"),
        ([{"phase": "active"}, {"phase": "active", "heartbeat": -700}], "lost"),
        ([{"phase": "preempted"}, {"phase": "failed"}], "failed"),
        ([{"attempt": 2}, {"phase": "failed", "started": -900, "heartbeat": -800}], "completed"),
    ],
)
def test_phase_from_processes(tmp_path, processes, expected):
    stored = StoredRun(tmp_path)
    for index, process in enumerate(processes):
        times = {k: time.time() + v for k, v in process.items() if k in ("started", "heartbeat")}
        stored.process(index, **process | times)
    assert phase(tmp_path) == expected


def test_settings_keep_their_order_and_spelling(tmp_path):
    text = '[{"b": 1, "a": [2.0, 1e-07, null, true, {}]}, "é\\u000a\\u007f\\u009b"]'
    StoredRun(tmp_path, config={"nested": json.loads(text)}).process()
    assert column(ask("runs", "show", tmp_path).config, "value") == [text]


def test_wrong_types_and_deep_nesting_read_as_unknown(tmp_path):
    StoredRun(tmp_path, group=5, config=[1, 2]).process(step="4", hardware=3, problems="x")
    shown = ask("runs", "show", tmp_path)
    assert pick(shown.run[0], "group", "step", "problems") == (None, None, 0)
    assert shown.config == [] and column(shown.processes, "device") == [None]
    (tmp_path / "run.json").write_text('{"config": ' + "[" * 10**6 + "]" * 10**6 + "}")
    damage = ask("runs", "show", tmp_path).caveats["run-damaged"]
    assert "run.json: is not valid JSON" in damage["message"]


def test_damage_is_named_and_the_rest_is_read(tmp_path):
    stored = StoredRun(tmp_path).process(0, step=4).process(1)
    (tmp_path / "processes" / "1.json").write_text('{"pha')
    file = stored.metrics({"step": i, "values": {"loss": i * 1e-7}} for i in range(4))
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join([lines[0], "\0\0\n", '{"values": 3}\n', *lines[1:3], lines[3][:-3]]))
    answer = ask("runs", "metrics", tmp_path)
    assert column(answer.metrics, "step") == [0, 1, 2]
    assert answer.caveats["metrics-damaged"]["count"] == 2
    assert "processes/1.json: is not valid JSON" in answer.caveats["run-damaged"]["message"]
    assert "2e-07" in run("runs", "metrics", tmp_path).stdout


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_spikes_ends_and_nan(tmp_path, seed):
    rng = random.Random(seed)
    count, most = rng.randrange(3000, 6000), rng.randrange(50, 300)
    truth = [rng.random() for _ in range(count)]
    spikes = [start + rng.randrange(100) for start in range(100, count - 100, 500)]
    for step in spikes:
        truth[step] = rng.choice([-1e3 - step, 1e3 + step, "NaN"])
    lines = [{"time": i, "step": i, "values": {"loss": v}} for i, v in enumerate(truth)]
    stored = StoredRun(tmp_path).process()
    stored.metrics(lines[:1000], segment="1-9")
    stored.metrics(lines[1000:], segment="1-10")
    rows = series(tmp_path, "loss", "--points", most)
    steps = column(rows, "step")
    assert most / 2 <= len(rows) <= most and steps == sorted(set(steps))
    assert {0, count - 1, *spikes} <= set(steps)
    assert [row["nonfinite"] or row["value"] for row in rows] == [truth[step] for step in steps]
    assert list(values(tmp_path, "loss", "--steps", "998:1001")) == [998, 999, 1000, 1001]


def line(step, kind="train", flags=(), **logged):
    return {"time": step, "step": step, "kind": kind, "values": logged} | dict.fromkeys(flags, True)


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_restart_supersedes_every_metric_from_where_it_began(tmp_path, seed, marked):
    rng = random.Random(seed)
    stored, current, start = StoredRun(tmp_path).process(), {}, 0
    for attempt in range(1, 5):
        end = start + rng.randrange(5, 90)
        current = {key: value for key, value in current.items() if key[1] < start}
        lines = [line(0, parameters=5)]
        for step in range(start, end):
            lines.append(line(step, loss=attempt, **({"step_time": 1} if marked else {})))
            current["loss", step] = attempt
            if step % 25 == 24:
                lines.append(line(step, "eval", accuracy=attempt))
                lines += [line(batch, "eval", **{"eval/step_time": 1}) for batch in range(99)]
                current["accuracy", step] = attempt
        stored.metrics(lines, segment=f"{attempt}-000000")
        start = rng.randrange(start, end)
    for name in ("loss", "accuracy"):
        kept = [row for row in series(tmp_path, name) if not row["superseded"]]
        assert [((name, row["step"]), row["value"]) for row in kept] == [
            item for item in current.items() if item[0][0] == name
        ]
    assert set(column(series(tmp_path, "eval/step_time"), "superseded")) == {False}


def test_an_abandoned_attempt_gives_no_last_value_and_no_alarm(tmp_path):
    stored = StoredRun(tmp_path).process()
    abandoned = [line(50, score=7), line(150, score=99, late=1), line(151, loss="NaN")]
    stored.metrics([line(10, loss=2), *abandoned])
    stored.metrics([line(step, loss=1) for step in range(100, 140)], segment="2-000000")
    averages = by(ask("runs", "show", tmp_path).averages, "name")
    assert {name: pick(row, "last", "nonfinite", "left_out") for name, row in averages.items()} == {
        "score": (7, 0, 1),
        "late": (None, 0, 1),
        "loss": (1, 0, 1),
    }


def test_a_profiler_disturbs_only_timings(tmp_path):
    timings = ["step_time", "eval/step_gap", "perf/step_time_seconds", "tokens/s", "mfu{slice=a}"]
    timings += ["train_samples_per_second", "dataTime", "latency_ms", "throughput"]
    others = ["loss", "learning_rate", "grad_norm", "time_loss", "timestep", "items", "tokens"]
    StoredRun(tmp_path).metrics(
        [line(0, flags=["disturbed"], **dict.fromkeys(timings + others, 1))]
    )
    averages = ask("runs", "show", tmp_path).averages
    assert {row["name"] for row in averages if row["left_out"]} == set(timings)
    assert {row["name"] for row in averages if row["mean"] == 1} == set(others)


@pytest.mark.parametrize("seed", range(3))
def test_the_mean_of_a_rate_is_total_work_over_total_time(tmp_path, seed):
    rng = random.Random(seed)
    steps = [(rng.randrange(1, 1000), 10 ** rng.uniform(-4, 0)) for _ in range(200)]
    StoredRun(tmp_path).metrics(
        line(i, flags=["disturbed"] * (i < 20), step_time=seconds, throughput=tokens / seconds)
        for i, (tokens, seconds) in enumerate(steps)
    )
    tokens, seconds = map(sum, zip(*steps[20:], strict=True))
    averages = by(ask("runs", "show", tmp_path).averages, "name")
    assert pick(averages["throughput"], "mean", "rate") == (pytest.approx(tokens / seconds), True)


def test_an_upload_does_not_replace_another_run_of_its_name(tmp_path):
    StoredRun(tmp_path / "here" / "a", created=1, config={"lr": 1}).process()
    StoredRun(tmp_path / "there" / "a", created=2, config={"lr": 2}).process()
    assert "is another run" in refusal("upload", tmp_path / "here" / "a", tmp_path / "there")
    assert ask("runs", "show", tmp_path / "there" / "a").config[0]["value"] == "2"


def test_differences_of_configuration(tmp_path):
    StoredRun(tmp_path / "a", config={"lr": 1, "opt": {"b": [0.9], "same": "x"}, "old": None})
    StoredRun(tmp_path / "b", config={"opt": {"same": "x", "b": [0.95]}, "lr": 1.0})
    paths = (tmp_path / "a", tmp_path / "b")
    assert [pick(r, "key", "run", "type", "value") for r in ask("runs", "diff", *paths).config] == [
        ("lr", "a", "integer", "1"),
        ("lr", "b", "number", "1.0"),
        ("old", "a", "null", "null"),
        ("old", "b", None, None),
        ("opt.b", "a", "list", "[0.9]"),
        ("opt.b", "b", "list", "[0.95]"),
    ]
    assert len(ask("runs", "diff", *paths, "--all").config) == 8


def half_written_run(path):
    """Only `whole` is complete, and it has 3 steps on each of 2 hosts."""
    stored = StoredRun(path).process(0).process(1)
    newer = gpu_job(5).bytes()
    for index in (0, 1):
        stored.capture("whole", index, gpu_job(3).bytes(), started=1)
    stored.capture("one-silent", 0, newer, started=2)
    stored.capture("one-recording", 0, newer, started=3)
    stored.capture("one-recording", 1, started=3)
    stored.capture("one-cut", 0, newer, started=4)
    stored.capture("one-cut", 1, newer, started=4, bytes=len(newer) + 1)
    stored.capture("one-refused", 0, newer, started=5)
    stored.capture("one-refused", 1, started=5, state="refused", reason="it overlaps")
    gpu_job(5).write(path / "plugins" / "profile" / "copying")
    (path / "plugins" / "profile" / "copying" / ".incomplete-1").touch()
    return path


def test_only_a_capture_with_every_file_is_complete(tmp_path):
    folder = half_written_run(tmp_path / "my run&1")
    found = captures(folder)
    assert {name: row["state"] for name, row in found.items()} == {
        **dict.fromkeys(["one-silent", "one-recording", "one-cut", "copying"], "incomplete"),
        **{"one-refused": "partial", "whole": "complete"},
    }
    assert ask("runs", "list", tmp_path).runs[0]["captures"] == 1
    for path in (folder, tmp_path, folder / "plugins" / "profile"):
        assert pick(summary(path), "hosts", "steps") == (2, 3)
        assert run("runs", "latest", path).stdout == found["whole"]["path"] + "\n"
    named = ask("report", found["one-silent"]["path"])
    assert "no whole file from process 1" in named.caveats["capture-incomplete"]["message"]

    page, capture = ask("runs", "urls", folder, "--viewer", "http://viewer:1/").urls
    assert urlsplit(page["url"])[:3] == ("http", "viewer:1", "/")
    assert parse_qs(urlsplit(page["url"]).query) == {"run": [str(folder)]}
    assert parse_qs(urlsplit(capture["url"]).query) == {"path": [found["whole"]["path"]]}

    shutil.rmtree(found["whole"]["path"])
    assert "has no complete capture" in refusal("runs", "latest", folder)
    assert "capture-incomplete" in ask("report", folder).caveats


def test_upload_between_folders(tmp_path):
    logs, copy = tmp_path / "logs", tmp_path / "copy"
    for steps, name in ((2, "2026_01_01_00_00_00"), (3, "2026_01_02_00_00_00")):
        file = gpu_job(steps).write(logs / "plugins" / "profile" / name)
    assert column(ask("upload", logs, copy).uploads, "copied") == [1, 1]
    assert column(ask("upload", logs, copy).uploads, "copied") == [0, 0]
    assert summary(copy)["steps"] == 3
    file.write_bytes(gpu_job(4).bytes())
    assert "exists with other content" in refusal("upload", file, copy)
    ask("upload", file.parent, copy, "-f")
    assert summary(copy)["steps"] == 4

    source = half_written_run(tmp_path / "a")
    ask("upload", source, tmp_path / "root")
    states = [
        {name: row["state"] for name, row in captures(folder).items()}
        for folder in (source, tmp_path / "root" / "a")
    ]
    assert states[0] == states[1]


def test_a_request_for_steps_that_have_passed_is_made_again(tmp_path):
    pace = {"train": {"step": 100, "steps_per_second": 10}}
    stored = StoredRun(tmp_path)
    for index in (0, 1):
        stored.process(index, phase="active", kind="train", kinds=pace, poll_interval=0.25)
    requests = []

    def answer():
        for name, retry in (("mine", True), ("mine_try2", False)):
            wait_for((file := tmp_path / "requests" / f"{name}.json").exists)
            requests.append(json.loads(file.read_text()))
            stored.capture(name, 0, b"x")
            if retry:
                stored.capture(name, 1, state="refused", retry=True)
            else:
                stored.capture(name, 1, b"x")

    thread = threading.Thread(target=answer)
    thread.start()
    (capture,) = ask("capture", tmp_path, "--steps", 2, "--name", "mine").captures
    thread.join()
    assert pick(capture, "capture", "state") == ("mine_try2", "complete")
    assert 110 < requests[0]["first_step"] < requests[1]["first_step"]
    assert "name is up to" in refusal("capture", tmp_path, "--name", "../x", status=2)
