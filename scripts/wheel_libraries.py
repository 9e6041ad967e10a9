"""Prepares what the wheel's program is built with: a compiler for glibc 2.28, and static libraries.

The libraries are Debian's, so they are the versions that the tests run with. Where Debian has a
static build it is used as it is, and the link fails if it needs a newer glibc. The others are
compiled from Debian's source.
"""

import os
import shutil
import subprocess
from pathlib import Path

GLIBC = "2.28"
GCC = "14"
# For each machine, Debian's name and conda-forge's.
MACHINES = {"x86_64": ("amd64", "linux-64"), "aarch64": ("arm64", "linux-aarch64")}
PREBUILT = [
    *("libarchive-dev", "libboost1.81-dev", "libbrotli-dev", "libcli11-dev", "libhighwayhash-dev"),
    *("liblzma-dev", "libminizip-dev", "libnghttp2-dev", "libprotozero-dev", "libsqlite3-dev"),
    *("libzstd-dev", "nlohmann-json3-dev", "robin-map-dev", "zlib1g-dev"),
]
# Source packages that CMake builds, with their options.
WITH_CMAKE = {
    "fmtlib": ["-DFMT_TEST=OFF", "-DFMT_DOC=OFF"],
    "onetbb": ["-DTBB_TEST=OFF", "-DTBB_STRICT=OFF", "-DTBBMALLOC_BUILD=OFF"],
    "simdjson": ["-DSIMDJSON_DEVELOPER_MODE=OFF"],
}
SOURCES = [*WITH_CMAKE, "cpp-httplib", "libisal"]


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


class Libraries:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.folder = Path("build", f"wheel-{machine}", "libraries").absolute()
        self.compiler = self.folder / "compiler"
        self.prefix = self.folder / "root" / "usr"
        self.downloads = self.folder / "downloads"
        self.toolchain_file = self.folder / "toolchain.cmake"

    def tool(self, name: str) -> Path:
        return self.compiler / "bin" / f"{self.machine}-conda-linux-gnu-{name}"

    def source(self, package: str) -> Path:
        (found,) = self.downloads.glob(f"{package}-*/")
        return found

    def prepare(self) -> None:
        recipe = self.folder / "recipe"
        if recipe.exists() and recipe.read_bytes() == Path(__file__).read_bytes():
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        self._install_compiler()
        self._download()
        for package in self.downloads.glob("*.deb"):
            run("dpkg", "--extract", package, self.prefix.parent)
        for link in self.prefix.glob("lib/*/*.so"):
            link.unlink()
        for name, options in WITH_CMAKE.items():
            self._build_with_cmake(name, options)
        self._build_isal()
        self._install_httplib()
        shutil.copyfile(__file__, recipe)

    def licences(self) -> dict[str, Path]:
        """Debian's copyright file of each library."""
        return {name: self.source(name) / "debian" / "copyright" for name in SOURCES} | {
            name: Path("/usr/share/doc", name, "copyright") for name in PREBUILT
        }

    def _install_compiler(self) -> None:
        target = MACHINES[self.machine][1]
        packages = [f"gxx_impl_{target}={GCC}", f"sysroot_{target}={GLIBC}"]
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        run(*create, "--prefix", self.compiler, *packages)
        self.toolchain_file.write_text(
            f"""\
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR {self.machine})
set(CMAKE_LIBRARY_ARCHITECTURE {self.machine}-linux-gnu)
set(CMAKE_C_COMPILER "{self.tool("gcc")}")
set(CMAKE_CXX_COMPILER "{self.tool("g++")}")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "{self.prefix}/include")
set(CMAKE_CXX_STANDARD_LIBRARIES "-pthread -ldl")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -s")
set(CMAKE_FIND_ROOT_PATH "{self.prefix.parent}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${{kind}} ONLY)
endforeach()
set(ENV{{PKG_CONFIG_LIBDIR}} "{self.prefix}/lib/pkgconfig")
"""
        )

    def _download(self) -> None:
        """With the system's repositories, and an index of its own, so that it needs no root."""
        apt = self.folder / "apt"
        (apt / "lists" / "partial").mkdir(parents=True)
        self.downloads.mkdir()
        listing = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
        places = subprocess.check_output([*listing, "Origin: Debian"], text=True).splitlines()
        lines = {f"{kind} {place}\n" for kind in ("deb", "deb-src") for place in places}
        (apt / "sources.list").write_text("".join(sorted(lines)))
        settings = {
            "Dir::Etc::SourceList": apt / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": apt / "lists",
            "Dir::State::status": os.devnull,
            "Dir::Cache": apt,
            "APT::Architecture": MACHINES[self.machine][0],
            "APT::Architectures": MACHINES[self.machine][0],
        }
        get = ["apt-get", *(f"--option={key}={value}" for key, value in settings.items())]
        for action in (["update"], ["download", *PREBUILT], ["source", *SOURCES]):
            run(*get, *action, cwd=self.downloads)

    def _build_with_cmake(self, name: str, options: list[str]) -> None:
        build = self.folder / "built" / name
        common = [
            "-DCMAKE_BUILD_TYPE=Release",
            "-DBUILD_SHARED_LIBS=OFF",
            "-G",
            "Ninja",
            "-Wno-dev",
        ]
        common += [f"--toolchain={self.toolchain_file}", f"--install-prefix={self.prefix}"]
        run("cmake", "-S", self.source(name), "-B", build, *common, *options)
        run("cmake", "--build", build, "--target", "install")

    def _build_isal(self) -> None:
        source = self.source("libisal")
        settings = [f"host_cpu={self.machine}", f"CC={self.tool('gcc')}", f"AR={self.tool('ar')}"]
        settings += ["units=igzip crc", "DEBUG=", "have_threads=n"]
        run("make", f"--jobs={os.cpu_count()}", "--file=Makefile.unx", "lib", *settings, cwd=source)
        shutil.copyfile(source / "bin" / "isa-l.a", self.prefix / "lib" / "libisal.a")
        shutil.copytree(source / "include", self.prefix / "include" / "isa-l")

    def _install_httplib(self) -> None:
        """As a header alone, which leaves out OpenSSL. The server does not use TLS."""
        shutil.copy(self.source("cpp-httplib") / "httplib.h", self.prefix / "include")
        description = "Name: cpp-httplib\nDescription: HTTP\nVersion: 0\n"
        (self.prefix / "lib" / "pkgconfig" / "cpp-httplib.pc").write_text(description)
