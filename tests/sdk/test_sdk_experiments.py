"""Which settings make a job another experiment, and which a restart may change."""

import pytest

from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.config.masking import mask_command
from stepscope.sdk.job.experiment import experiment_digest, hidden_digest


def identity(settings):
    """The digests of a job with this configuration, or with these arguments."""
    is_config = isinstance(settings, dict)
    config = encode_config(settings if is_config else {})
    command = mask_command(["python", "train.py", *([] if is_config else settings.split())])
    return experiment_digest(config, command), hidden_digest(config, command)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"restoration_weight": 1}, {"restoration_weight": 2}),
        ({"restormer": {"dim": 48}}, {"restormer": {"dim": 96}}),
        ({"restore": {"dim": 48}}, {"restore": {"dim": 96}}),
        ({"restore_best_weights": True}, {"restore_best_weights": False}),
        ({"vae": {"ckpt_path": "a.pt"}}, {"vae": {"ckpt_path": "b.pt"}}),
        ({"hub_key": "gpt2"}, {"hub_key": "gpt2-medium"}),
        ({"a": [{"id_token": 5}]}, {"a": [{"id_token": 6}]}),
        ({"data_dir": "data/20240115"}, {"data_dir": "data/20240116"}),
        ({"output_dir": "out/seed1"}, {"output_dir": "out/seed2"}),
        ("restormer.dim=48", "restormer.dim=96"),
        ("--presumed 1", "--presumed 2"),
        ("--token char", "--token word"),
        ("--token=char", "--token=word"),
        ("", "--checkpoint pretrained.pt"),
        ("--output_dir out", "--output_dir out --checkpoint other/last.pt"),
    ],
)
def test_these_are_different_experiments(first, second):
    assert identity(first) != identity(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"trainer": {"resume_from": None}}, {"trainer": {"resume_from": "a.pt"}}),
        (
            {"resume": {"path": None}, "ckpt_path": None},
            {"resume": {"path": "a"}, "ckpt_path": "a"},
        ),
        ({"checkpoint": None}, {"checkpoint": "last.pt"}),
        ({"output_dir": "out/2024-01-15/10-30-00"}, {"output_dir": "out/2024-01-16/08-00-59"}),
        ({"hf_token": "Fake" + "x9Q" * 9}, {"hf_token": "Fake" + "y8R" * 9}),
        # Nothing that is stored may help to guess a password.
        ({"db_password": "fake", "es_pass": "fake"}, {"db_password": "other", "es_pass": "other"}),
        ("--lr 1", "--auto-resume --lr 1 --restore_step=5"),
        ("--output_dir out/20240115_103000", "--output_dir out/20240115_114501"),
        ("--output_dir out", "--output_dir out --checkpoint out/latest.ckpt"),
        ("", "--checkpoint last.pt"),
    ],
)
def test_these_are_one_experiment(first, second):
    assert identity(first) == identity(second)


def test_digests_stay_as_stored_runs_have_them():
    """A run is resumed only if this release computes the digests that an earlier one stored."""
    config = {"lr": 0.1, "hub_key": "gpt2", "output_dir": "out/2024-01-15", "resume": True}
    assert identity(config) == ("ce71ce3dcab7c433", "d3ed929f")
    arguments = "--seed 2 --fast data model.dim=48 --token char"
    assert identity(arguments) == ("dafe284991bb4106", "827a4b5e")
