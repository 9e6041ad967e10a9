"""Reading real profiles, repeated to size, beside the tools that users have."""

import gzip
import json
import shutil
import statistics
import sys
from pathlib import Path

import zstandard

from inputs import repeat_kineto, repeat_xplane
from measure import (
    PROGRAM,
    RELEASE,
    ROOT,
    SAMPLES,
    WORK,
    Contender,
    check,
    install_peer,
    race,
    released_program,
)

XPROF = "xprof==2.24.4"
HTA = "HolisticTraceAnalysis==0.5.0"
XPROF_RS = "xprof-rs==0.1.3"


def report(path: Path, runs: int = 11, name: str = "stepscope report") -> Contender:
    return Contender(name, [PROGRAM, "report", path, "--no-cache", "--json"], runs)


def released(path: Path, runs: int = 11) -> Contender:
    command: list[str | Path] = [released_program(), "report", path, "--no-cache", "--json"]
    return Contender(f"{RELEASE} report", command, runs)


def describe(path: Path, ours: Contender) -> None:
    summary = json.loads(ours.output)["tables"]["summary"][0]
    print(
        f"{path.stat().st_size / 1e6:.1f} MB, {summary['events']:,} events, "
        f"{summary['steps']:,} steps of {summary['step_ms']:.3f} ms"
    )


def xplane_original() -> tuple[str, bytes]:
    sample = SAMPLES / "xplane" / "tpu-v6e-4chip" / "host0.xplane.pb"
    if sample.exists():
        return sample.parent.name, sample.read_bytes()
    print(f"{sample} is absent, so the example profile stands in for it.")
    return "demo", zstandard.decompress((ROOT / "examples" / "demo.xplane.pb.zst").read_bytes())


# The least that 200 MiB cost any program: two processes touch each page once, in huge pages.
TOUCH_MEMORY = """import mmap, os
child = os.fork()
memory = mmap.mmap(-1, 100 << 20, flags=mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_HUGEPAGE)
memory[::4096] = bytes(len(memory) // 4096)
child and os.wait()"""


def large_xplane() -> bool:
    copies = 222
    name, original = xplane_original()
    session = WORK / f"{name}-x{copies}" / "plugins" / "profile" / "session"
    file = session / "host0.xplane.pb"
    if not file.exists():
        session.mkdir(parents=True, exist_ok=True)
        repeat_xplane(original, copies, file)

    def remove_caches() -> None:
        for other in session.iterdir():
            if other != file:
                other.unlink()

    md5sum, ours = Contender("md5sum", ["md5sum", file], 11), report(file)
    peers = [
        Contender(
            f"{package} get_overview",
            [install_peer(package) / package.split("==")[0], "get_overview", session],
            runs,
            remove_caches,
        )
        for package, runs in ((XPROF_RS, 11), (XPROF, 1))
    ]
    cache = WORK / "cache"
    first, again, other = (
        Contender(name, [PROGRAM, "report", file, "--json"], 11, before, cache)
        for name, before in (
            ("the same, with an empty cache", lambda: shutil.rmtree(cache, ignore_errors=True)),
            ("stepscope report, again", lambda: None),
            ("the same, from the cached trace", lambda: shutil.rmtree(cache / "stepscope/answers")),
        )
    )
    title = f"Cold report on {name}, repeated {copies} times"
    touch = Contender("touching 200 MiB", [sys.executable, "-S", "-c", TOUCH_MEMORY], 11)
    paused = [md5sum, ours, released(file), touch, *peers]
    race(f"{title}, after a pause", paused, pause=2.5, shuffled=True)
    describe(file, ours)
    busy = Contender("md5sum", md5sum.command, 11)
    race(f"{title}, with no pause", [busy, report(file), released(file)], shuffled=True)
    race(f"{title}, with a cache", [first, again, other])
    return all(
        [
            check("times md5sum", ours.median / md5sum.median, 1.3),
            check("peak MiB", ours.peak_mib, 200),
            check("times xprof-rs", ours.median / peers[0].median, 1 / 4),
            check("again, times md5sum", again.median / busy.median, 0.3),
        ]
    )


def small_xplane() -> bool:
    name, original = xplane_original()
    file = WORK / f"{name}.xplane.pb"
    file.write_bytes(original)
    ours = report(file, 21)
    race(f"Cold report on {name}", [Contender("md5sum", ["md5sum", file], 21), ours])
    describe(file, ours)
    return check("milliseconds", ours.median * 1000, 100)


def large_json() -> bool:
    copies = 31
    sample = SAMPLES / "pytorch" / "nccl" / "trace0.json.gz"
    if not sample.exists():
        print(f"Skipped: {sample} is absent.")
        return True
    file = WORK / f"nccl-x{copies}" / "trace0.json"
    packed = WORK / f"nccl-x{copies}.json.gz"
    if not packed.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(repeat_kineto(gzip.decompress(sample.read_bytes()).decode(), copies))
        packed.write_bytes(gzip.compress(file.read_bytes(), compresslevel=6))

    md5sum, ours, old = Contender("md5sum", ["md5sum", file], 11), report(file), released(file)
    breakdown = (
        "import sys; from hta.trace_analysis import TraceAnalysis;"
        "print(TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False))"
    )
    peer = Contender(
        HTA, [install_peer(HTA, "pandas<3") / "python", "-c", breakdown, file.parent], 1
    )
    gzipped = report(packed, name="stepscope report, gzipped")
    race(f"Cold report on nccl, repeated {copies} times", [md5sum, ours, old, gzipped, peer])
    describe(file, ours)
    return all(
        [
            check(f"times {RELEASE}", ours.median / old.median, 1 / 1.3),
            check("peak MiB", ours.peak_mib, 300),
        ]
    )


def json_with_stacks() -> bool:
    copies = 9
    sample = next((SAMPLES / "serving" / "vllm-decode-graph").glob("capture_traces/*.gz"), None)
    if sample is None:
        print(f"Skipped: {SAMPLES} is absent.")
        return True
    file = WORK / f"vllm-x{copies}.json"
    file.write_text(repeat_kineto(gzip.decompress(sample.read_bytes()).decode(), copies))
    ours, old = report(file), released(file)
    title = f"Cold report on a trace with Python stacks and shapes, repeated {copies} times"
    race(title, [Contender("md5sum", ["md5sum", file], 11), ours, old])
    describe(file, ours)
    return check(f"times {RELEASE}", ours.median / old.median, 1 / 1.3)


def nsys_jax_archives() -> bool:
    folder = SAMPLES / "nsight" / "pax-fsdp4"
    if not folder.exists():
        print(f"Skipped: {folder} is absent.")
        return True
    ours = report(folder)
    race("Cold report on the four pax-fsdp4 archives", [ours])
    return check("CPU seconds, the companion's included", statistics.median(ours.cpu_seconds), 2)


def many_questions() -> bool:
    name, original = xplane_original()
    file = WORK / f"{name}-questions.xplane.pb"
    repeat_xplane(original, 222, file)
    asking = f"import stepscope; capture = stepscope.open({str(file)!r}); capture.report()"
    others = ["steps", "devices", "programs", "ops", "collectives", "compile", "roofline", "tree"]
    others += ["layers", "stacks", "ranges", "input", "memory", "diagnose"]
    calls = [f"{each}(top=30)" for each in others]
    calls += [f"ops(by={by!r})" for by in ("scope", "category", "source", "name", "framework-op")]
    more = "".join(f"; capture.{call}" for call in calls)
    one = Contender("one question", [sys.executable, "-c", asking], 5)
    twenty = Contender("twenty questions", [sys.executable, "-c", asking + more], 5)
    race("Questions from Python on one capture", [one, twenty])
    return check("times as long", twenty.median / one.median, 2)
