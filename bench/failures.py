"""Memory snapshots and hangs: the speed of reading them, and whether the right rank is named."""

import gzip
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from measure import PROGRAM, ROOT, SAMPLES, WORK, Contender, ask, check, race
from scale import made

FAULTS = ["skipped", "reordered", "mis-sized", "sleeping", "stopped", "killed"]
HARMLESS = ["checkpoint", "none"]


def repeat_history(sample: Path, size: float, path: Path) -> None:
    """The sample releases all that it allocates, so its history can be repeated."""
    content = gzip.decompress(sample.read_bytes())
    snapshot = pickle.loads(content)
    entries = snapshot["device_traces"][0]
    span = entries[-1]["time_us"] - entries[0]["time_us"] + 1
    copies = range(round(size / len(content)))
    snapshot["device_traces"][0] = [
        entry
        | {
            "time_us": entry["time_us"] + copy * span,
            "addr": entry["addr"],
            "frames": list(entry["frames"]),
        }
        for copy in copies
        for entry in entries
    ]
    with path.open("wb") as file:
        pickle.dump(snapshot, file)


def large_snapshot() -> bool:
    sample = SAMPLES / "memory-snapshots" / "inference-context-128.pickle.gz"
    if not sample.exists():
        print(f"Skipped: {sample} is absent.")
        return True
    file = made("large-snapshot.pickle", lambda path: repeat_history(sample, 1e9, path))
    ours = Contender("stepscope report", [PROGRAM, file, "--no-cache", "--json"], 3)
    load = "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"
    peer = Contender("pickle.load", [sys.executable, "-c", load, file], 3)
    race(f"A memory snapshot of {file.stat().st_size / 1e9:.2f} GB", [ours, peer])
    peak = json.loads(ours.output)["tables"]["summary"][0]["peak_bytes"]
    return all(
        [
            check("times pickle.load", ours.median / peer.median, 1 / 5),
            check("share of its memory", ours.peak_mib / peer.peak_mib, 1 / 4),
            check(
                "bytes off the sample's peak",
                abs(peak - ask("report", sample)["summary"][0]["peak_bytes"]),
                0,
            ),
        ]
    )


def write_dumps(folder: Path, ranks: int, late: int) -> None:
    """Groups of eight wait for the late rank, and all other ranks for them."""
    folder.mkdir(exist_ok=True)
    frames = [
        {"filename": f"/job/file{i}.py", "line": i, "name": f"function{i}"} for i in range(20)
    ]
    for rank in range(ranks):
        own = str(1 + rank // 8)
        calls = [(group, number) for number in range(1, 101) for group in (own, "0")]
        calls = calls[: len(calls) - (2 if rank == late else 1 if rank // 8 == late // 8 else 0)]
        entries = [
            {
                "process_group": (group, "default_pg" if group == "0" else "tensor"),
                "collective_seq_id": number,
                "profiling_name": "nccl:all_reduce",
                "input_sizes": [[4096]],
                "input_dtypes": ["Float"],
                "state": "completed",
                "frames": list(frames),
            }
            for group, number in calls
        ]
        entries[-1]["state"] = "completed" if rank == late else "scheduled"
        config = {
            own: {"ranks": str(list(range(rank // 8 * 8, rank // 8 * 8 + 8)))},
            "0": {"ranks": str(list(range(ranks)))},
        }
        (folder / f"trace_{rank}").write_bytes(
            pickle.dumps({"pg_config": config, "entries": entries}, 2)
        )


def many_dumps() -> bool:
    def job(ranks: int) -> Contender:
        write_dumps(folder := WORK / f"dumps-{ranks}", ranks, late=ranks // 3)
        return Contender(f"{ranks} ranks", [PROGRAM, "hang", folder, "--no-cache", "--json"], 3)

    few, many = job(1000), job(10_000)
    race("`hang` on dumps of 200 collectives each", [few, many])
    named = [row["rank"] for row in json.loads(many.output)["tables"]["suspects"]]
    return all(
        [
            check("growth of time for ten times the ranks", many.median / few.median, 15),
            check("growth of memory", many.peak_mib / few.peak_mib, 11),
            check("wrong answers", int(named != [10_000 // 3]), 0),
        ]
    )


def planted_hangs() -> bool:
    python = ROOT / "build" / "torch" / "bin" / "python"
    if not python.exists():
        print("Skipped: it needs `make build/torch`.")
        return True
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    draw, home = random.Random(seed), WORK / "hangs"
    shutil.rmtree(home, ignore_errors=True)
    cases = [
        {
            "folder": str(home / f"{i}-{fault}"),
            "fault": fault,
            "rank": draw.randrange(4),
            "place": draw.randrange(3),
            "size": draw.choice([64, 1024]),
            "after_failing": draw.random() < 0.5,
        }
        for i, fault in enumerate(FAULTS * 7 + HARMLESS * 3)
    ]
    subprocess.run(
        [python, ROOT / "bench/planted/hung_jobs.py", json.dumps(cases)],
        check=True,
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
    )
    right: Counter[tuple[str, str]] = Counter()
    for case in cases:
        truth = [] if case["fault"] in HARMLESS else [case["rank"]]
        for source in ("job", "raw"):
            folder = Path(str(case["folder"])) / source
            has_dumps = source == "raw" or (folder / "failures").exists()
            named = [row["rank"] for row in ask("hang", folder)["suspects"]] if has_dumps else []
            right[source, str(case["fault"])] += named == truth
            if named != truth:
                print(f"  {source} names {named}: {case}")
    print(f"\nPlanted hangs, SEED={seed}\n")
    print("| Fault | Jobs | Right from the run | Right from raw dumps |\n|---|---|---|---|")
    for fault, jobs in Counter(str(case["fault"]) for case in cases).items():
        print(f"| {fault} | {jobs} | {right['job', fault]} | {right['raw', fault]} |")
    return all(
        [
            check(
                "share of hangs missed",
                1 - sum(right["job", fault] for fault in FAULTS) / (7 * len(FAULTS)),
                0.05,
            ),
            check(
                "false alarms",
                sum(3 - right[source, fault] for source in ("job", "raw") for fault in HARMLESS),
                0,
            ),
        ]
    )
