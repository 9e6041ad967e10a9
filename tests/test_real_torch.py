"""`make test-torch` runs these with a real PyTorch."""

import json
import os
import subprocess

import pytest

from support.program import ROOT, ask, total

PYTHON = os.environ.get("TORCH_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="needs PyTorch: `make test-torch`")


def test_flops_equal_pytorchs_counter(tmp_path):
    script = ROOT / "tests" / "support" / "torch_programs.py"
    truth = json.loads(subprocess.check_output([PYTHON, script, tmp_path]))
    assert {
        name: total(ask("ops", tmp_path / f"{name}.json").ops, "flops") for name in truth
    } == truth
