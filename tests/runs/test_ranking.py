"""Ranking a sweep, and exporting its metrics to TensorBoard."""

import math

import pytest

from support.program import ask, column, pick, refusal, run
from support.runs import StoredRun


def line(step, kind="train", **values):
    return {"time": 1e9 + step, "step": step, "kind": kind, "values": values}


@pytest.fixture
def sweep(tmp_path):
    losses = {"a": [3, 1, 2], "b": [3, 2, 1.5], "c": [3, 0.5, "NaN"], "d": []}
    for i, (name, values) in enumerate(losses.items()):
        config = {"optimizer": {"rate": 10**-i, "name": "adam" if i % 2 else "sgd"}}
        stored = StoredRun(tmp_path / name, config=config).process()
        stored.metrics([line(step, loss=loss) for step, loss in enumerate(values)])
    return tmp_path


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--sort", "loss"], "bacd"),
        (["--sort", "loss", "--descending"], "abcd"),
        (["--sort", "min:loss"], "cabd"),
        (["--sort", "optimizer.name,optimizer.rate"], "dbca"),
        (["--where", "loss < 1.8"], "b"),
        (["--where", "optimizer.rate>=1e-2", "--where", "optimizer.name=s*"], "ac"),
        (["--where", "config.optimizer.name!=sgd", "--where", "phase=completed"], "bd"),
    ],
)
def test_a_sweep_is_filtered_and_sorted(sweep, options, names):
    assert "".join(column(ask("runs", "list", sweep, *options).runs, "run")) == names


def test_chosen_values_become_columns(sweep):
    names = "optimizer.rate", "optimizer.name", "loss", "mean:loss"
    rows = ask("runs", "list", sweep, "--show", ",".join(names)).runs
    assert [pick(row, *names) for row in rows[::2]] == [(1, "sgd", 2, 2), (0.01, "sgd", None, 1.75)]
    assert "0.001" in run("runs", "list", sweep, "--show", "optimizer.rate").stdout


def test_a_misspelt_name_or_test_is_refused(sweep):
    assert "named 'los'" in refusal("runs", "list", sweep, "--sort", "los")
    assert "takes a test" in refusal("runs", "list", sweep, "--where", "loss", status=2)


@pytest.mark.slow
def test_tensorboard_reads_the_exported_metrics(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    stored = StoredRun(tmp_path / "job").process()
    stored.metrics([line(step, loss=9) for step in range(4)])
    resumed = [line(2, loss=0.5), line(3, loss="NaN"), line(3, "eval", loss=0.25)]
    stored.metrics(resumed, segment="2-000000")
    stored.metrics([line(0, "system", process_cpu_cores=2)], process=1)
    for _ in range(2):
        assert (
            run("export", stored.path, "--to", "tensorboard", "-o", tmp_path / "logs").returncode
            == 0
        )

    def scalars(folder):
        events = EventAccumulator(str(folder)).Reload()
        return {
            tag: [(each.step, each.wall_time - 1e9, each.value) for each in events.Scalars(tag)]
            for tag in events.Tags()["scalars"]
        }

    loss = [(0, 0, 9), (1, 1, 9), (2, 2, 0.5), (3, 3, pytest.approx(math.nan, nan_ok=True))]
    assert scalars(tmp_path / "logs") == {"loss": loss, "eval/loss": [(3, 3, 0.25)]}
    assert scalars(tmp_path / "logs/process-1") == {"system/process_cpu_cores": [(0, 0, 2)]}
