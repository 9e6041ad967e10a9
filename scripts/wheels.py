"""Builds dist/: the program's wheel for each machine that is named, and the SDK's wheel."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from wheel_libraries import GLIBC, MACHINES, Libraries

IN_THE_VIEWER = ["preact", "uplot", "@fontsource-variable/inter", "@hpcc-js/wasm-graphviz"]
# What the last of those is compiled from, and the compiler's own libraries, by Debian's names.
ALSO_INSIDE = ["graphviz", "libexpat1", "libstdc++6"]


def python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def add_licences(wheel: Path, libraries: Libraries) -> None:
    folder = only(wheel, "*.dist-info") / "licenses" / "third-party"
    folder.mkdir()
    others = {name: Path("/usr/share/doc", name, "copyright") for name in ALSO_INSIDE}
    for package, file in (libraries.licences() | others).items():
        text = file.read_text()
        (folder / f"{package}.txt").write_text(text)
        # Debian keeps the long texts apart.
        for cited in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text):
            if Path(cited).exists():
                shutil.copyfile(cited, folder / f"{Path(cited).name}.txt")
    for package in IN_THE_VIEWER:
        licence = Path("ui/node_modules", package, "LICENSE")
        shutil.copyfile(licence, folder / f"{package.lstrip('@').replace('/', '-')}.txt")


def build_program_wheel(machine: str) -> None:
    libraries = Libraries(machine)
    libraries.prepare()
    work = libraries.folder.parent / "packing"
    shutil.rmtree(work, ignore_errors=True)
    settings = [
        f"-Cbuild-dir={libraries.folder.parent / 'program'}",
        f"-Ccmake.define.CMAKE_TOOLCHAIN_FILE={libraries.toolchain_file}",
        f"-Cwheel.tags=py3-none-manylinux_{GLIBC.replace('.', '_')}_{machine}",
    ]
    python("build", "--wheel", "--outdir", work, *settings)
    python("wheel", "unpack", "--dest", work / "unpacked", only(work, "*.whl"))
    add_licences(only(work / "unpacked", "*"), libraries)
    python("wheel", "pack", "--dest-dir", "dist", only(work / "unpacked", "*"))


def main() -> None:
    machines = sys.argv[1:] or [platform.machine()]
    if unknown := set(machines) - set(MACHINES):
        sys.exit(f"There is no wheel for {', '.join(unknown)}; choose from {', '.join(MACHINES)}.")
    if not shutil.which("micromamba"):
        sys.exit("The wheel's compiler comes from conda-forge. Install micromamba to get it.")
    for tag in (*machines, "any"):
        for old in Path("dist").glob(f"stepscope-*{tag}.whl"):
            old.unlink()
    python("build", "--wheel", "--outdir", "dist", "-Cwheel.cmake=false")
    for machine in machines:
        build_program_wheel(machine)


if __name__ == "__main__":
    main()
