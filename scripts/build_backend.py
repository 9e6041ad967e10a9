"""scikit-build-core, after building the viewer, which the program embeds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def _check_tools() -> None:
    absent = [tool for tool in ("c++", "npm") if not shutil.which(tool)]
    if not absent:
        return
    packages = Path("scripts/build-packages.txt").read_text().split()
    if "npm" in absent:
        packages += ["nodejs", "npm"]
    sys.exit(
        f"Building stepscope needs {' and '.join(absent)}. Install all that it needs with:\n"
        f"  sudo apt-get install {' '.join(packages)}\n"
        "For the SDK alone, give pip: --config-settings wheel.cmake=false"
    )


def _build_viewer() -> None:
    npm = ["npm", "--prefix", "ui"]
    if not Path("ui/node_modules/.package-lock.json").exists():
        subprocess.run([*npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"], check=True)
    subprocess.run([*npm, "run", "build"], check=True)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if sys.platform == "linux" and (config_settings or {}).get("wheel.cmake") != "false":
        _check_tools()
        # CMake's own default, and not the one that built Python, so that ccache knows the files.
        os.environ.setdefault("CXX", "c++")
        _build_viewer()
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)
