"""`make test-wheels`. Each wheel runs on glibc 2.28, and answers as the tested build does."""

import os
import platform
import subprocess
import sys
import zipfile

import pytest

from support.program import PROGRAM, ROOT, SAMPLES, needs_samples, run
from support.xplane import gpu_job
from xspace_schema import XSpace

pytestmark = pytest.mark.skipif(
    not os.environ.get("WITH_WHEELS"), reason="`make test-wheels` runs it"
)

ANALYSES = [
    "report",
    "steps",
    "ops",
    "kernels",
    "collectives",
    "roofline",
    "memory",
    "what-if",
    "hang",
]
OWN_PROFILES = [
    ROOT / "examples" / "demo.xplane.pb.zst",
    ROOT / "examples" / "demo" / "captures.zip",
    *(
        ROOT / "tests" / "fixtures" / name
        for name in ("record-format-1.zip", "riegeli", "run-format-1", "torch-cpu")
    ),
]
REAL_PROFILES = [path for path in sorted(SAMPLES.glob("*/*")) if path.is_dir()] or [
    pytest.param(SAMPLES, marks=needs_samples)
]


@pytest.fixture(scope="module", params=["x86_64", "aarch64"])
def machine(request):
    return request.param


@pytest.fixture(scope="module")
def wheel(machine):
    (path,) = (ROOT / "dist").glob(f"stepscope-*-py3-none-manylinux_2_28_{machine}.whl")
    return path


@pytest.fixture(scope="module")
def command(machine, wheel, tmp_path_factory):
    """Starts the wheel's program with the C library that came with its compiler."""
    folder = tmp_path_factory.mktemp(machine)
    zipfile.ZipFile(wheel).extractall(folder)
    (program,) = folder.glob("*.data/scripts/stepscope")
    program.chmod(0o755)
    (libraries,) = (ROOT / "build" / f"wheel-{machine}").glob("libraries/compiler/*/sysroot/lib64")
    emulator = [] if machine == platform.machine() else [f"qemu-{machine}"]
    return [*emulator, libraries / "ld-2.28.so", "--library-path", libraries, program]


@pytest.mark.parametrize("path", OWN_PROFILES + REAL_PROFILES, ids=lambda path: path.name)
def test_the_answers_are_the_same(command, path):
    # The companion, which reads Parquet, is beside the tested build.
    variables = os.environ | {"PATH": str(PROGRAM.parent) + os.pathsep + os.environ["PATH"]}
    for analysis in ANALYSES:
        arguments = [analysis, path, "--json", "--no-cache"]
        ours = run(*arguments)
        theirs = subprocess.run(
            [*command, *arguments], capture_output=True, text=True, env=variables
        )
        assert (theirs.returncode, theirs.stderr) == (ours.returncode, ours.stderr)
        assert theirs.stdout.split(",") == ours.stdout.split(","), analysis


def test_damage_that_is_found_while_labelling_is_an_error(command, tmp_path):
    path = gpu_job().write(tmp_path)
    space = XSpace.FromString(path.read_bytes())
    for plane in space.planes:
        for entry in plane.event_metadata:
            entry.value.stats.add(metadata_id=1, str_value="marker")
    # The text now claims to be longer than its stat.
    path.write_bytes(space.SerializeToString().replace(b"\x06marker", b"\x7fmarker"))
    done = subprocess.run(
        [*command, path, "--no-cache"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1 and "is damaged near byte" in done.stderr


def test_the_wheel_needs_only_its_platform(machine, wheel):
    audit = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    tag = audit.split('"')[1]
    assert tag.startswith("manylinux_2_") and tag.endswith(machine)
    assert int(tag.split("_")[2]) <= 28


def test_the_wheel_carries_its_licences(wheel):
    licences = " ".join(name for name in zipfile.ZipFile(wheel).namelist() if "third-party" in name)
    for name in ("sqlite", "tbb", "httplib", "isal", "cli11", "preact", "graphviz", "Apache-2.0"):
        assert name in licences
