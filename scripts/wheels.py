"""Builds dist/: the program's wheel, with its libraries and their licences, and the SDK's."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

WORK = Path("build/wheels")
# Ubuntu 22.04, which many TPU and GPU hosts run.
NEWEST_PLATFORM = f"manylinux_2_35_{platform.machine()}"
COMPILED_IN = ["libarchive-dev", "libcli11-dev", "libprotozero-dev", "robin-map-dev"]
IN_THE_VIEWER = ["preact", "uplot", "@fontsource-variable/inter", "@hpcc-js/wasm-graphviz"]
# What the last of those is compiled from, by Debian's names.
IN_GRAPHVIZ = ["graphviz", "libexpat1"]


def python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def package_of(library: Path) -> str:
    """auditwheel names its copy of libfmt.so.9.1.0 libfmt-0123abcd.so.9.1.0."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    owner = subprocess.check_output(["dpkg-query", "--search", f"*/{original}"], text=True)
    return owner.split(":")[0]


def add_licences(wheel: Path) -> None:
    folder = only(wheel, "*.dist-info") / "licenses" / "third-party"
    folder.mkdir()
    bundled = map(package_of, (wheel / "stepscope.libs").iterdir())
    for package in {*bundled, *COMPILED_IN, *IN_GRAPHVIZ}:
        text = Path("/usr/share/doc", package, "copyright").read_text()
        (folder / f"{package}.txt").write_text(text)
        # Debian keeps the long texts apart.
        for cited in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text):
            if Path(cited).exists():
                shutil.copyfile(cited, folder / f"{Path(cited).name}.txt")
    for package in IN_THE_VIEWER:
        licence = Path("ui/node_modules", package, "LICENSE")
        shutil.copyfile(licence, folder / f"{package.lstrip('@').replace('/', '-')}.txt")


def drop_launcher(wheel: Path) -> None:
    """auditwheel starts the program from a Python script, which is slow, and which pip breaks in a
    path with a space. Libraries under the prefix need none, as their place is known."""
    data = only(wheel, "*.data")
    program = (wheel / "stepscope.scripts" / "stepscope").replace(data / "scripts" / "stepscope")
    (wheel / "stepscope.scripts").rmdir()
    (data / "data" / "lib").mkdir(parents=True)
    (wheel / "stepscope.libs").rename(data / "data" / "lib" / "stepscope")
    # As installed, and as they lie in the wheel, where audits look.
    places = "$ORIGIN/../lib/stepscope:$ORIGIN/../data/lib/stepscope"
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", places, program], check=True)
    program.chmod(0o755)


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    for old in Path("dist").glob("stepscope-*.whl"):
        old.unlink()
    python("build", "--wheel", "--outdir", WORK / "built", "-Cbuild-dir=build/wheel")
    repair = ["repair", "--plat", NEWEST_PLATFORM, "--wheel-dir"]
    python("auditwheel", *repair, WORK / "repaired", only(WORK / "built", "*.whl"))
    python("wheel", "unpack", "--dest", WORK / "unpacked", only(WORK / "repaired", "*.whl"))
    add_licences(only(WORK / "unpacked", "*"))
    drop_launcher(only(WORK / "unpacked", "*"))
    python("build", "--wheel", "--outdir", "dist", "-Cwheel.cmake=false")
    python("wheel", "pack", "--dest-dir", "dist", only(WORK / "unpacked", "*"))


if __name__ == "__main__":
    main()
