import os
import subprocess
from pathlib import Path

import pytest

from fuzz.seeds import SEEDS
from support.program import ROOT

BUILD = Path(os.environ.get("STEPSCOPE_BUILD", ROOT / "build" / "release"))
FOUND = sorted((ROOT / "tests" / "fuzz" / "found").glob("*/*"))


def replay(target, *files):
    done = subprocess.run(
        [BUILD / "tests" / "fuzz" / "fuzz_replay", *files],
        env=os.environ | {"STEPSCOPE_FUZZ": target},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.slow  # Some seeds are captured with JAX.
@pytest.mark.parametrize("target", SEEDS)
def test_every_seed_gets_past_its_parser(tmp_path, target):
    for number, seed in enumerate(SEEDS[target]()):
        (tmp_path / str(number)).write_bytes(seed)
    assert set(replay(target, *tmp_path.iterdir())) == {"accepted"}


@pytest.mark.parametrize("file", FOUND, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_what_once_failed_is_answered_or_refused(file):
    assert replay(file.parent.name, file) in (["accepted"], ["refused"])
