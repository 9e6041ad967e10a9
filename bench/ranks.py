"""The verdict and a prediction for a job of a thousand ranks, whose collectives are in groups."""

import json
from pathlib import Path
from typing import Any

from measure import PROGRAM, WORK, Contender, check, race

STEPS, LAYERS, GROUP = 6, 24, 8
# In microseconds.
PRODUCT, SLOW_PRODUCT, WITHIN_GROUP, ACROSS_GROUPS = 1000, 1500, 40, 900


def trace_of(rank: int, ranks: int, slow: int) -> dict[str, Any]:
    """Each layer ends in an all-reduce among 8 neighbours, and each step in one across groups."""
    events: list[dict[str, Any]] = []

    def add(category: str, name: str, start: int, length: int, **arguments: Any) -> None:
        place = {"pid": 0, "tid": 7} if category == "kernel" else {"pid": 99, "tid": 99}
        times = {"ts": 10**9 + start, "dur": length}
        events.append({"ph": "X", "cat": category, "name": name, "args": arguments} | place | times)

    def kernel(name: str, launched: int, start: int, end: int, **arguments: Any) -> None:
        link = {"correlation": len(events)}
        add("cuda_runtime", "cudaLaunchKernel", launched, 4, **link)
        add("kernel", name, start, end - start, device=0, stream=7, **link, **arguments)

    def all_reduce(group: str, members: range, launched: int, start: int, end: int) -> None:
        about = {"Collective name": "allreduce", "In msg nelems": 2**20, "dtype": "Float"}
        about |= {"Process Group Name": group, "Group size": len(members)}
        kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", launched, start, end, **about)

    first = rank - rank % GROUP
    own = SLOW_PRODUCT if rank == slow else PRODUCT
    layer = (SLOW_PRODUCT if first <= slow < first + GROUP else PRODUCT) + WITHIN_GROUP
    length = 20 + LAYERS * (SLOW_PRODUCT + WITHIN_GROUP) + ACROSS_GROUPS
    for step in range(STEPS):
        begin = step * (length + 10)
        add("user_annotation", f"ProfilerStep#{step}", begin, length + 5)
        for i in range(LAYERS):
            launched, start = begin + 2 + 10 * i, begin + 20 + i * layer
            kernel("gemm", launched, start, start + own)
            neighbours = range(first, first + GROUP)
            all_reduce(f"tp{first}", neighbours, launched + 5, start + own, start + layer)
        peers, arrival = range(rank % GROUP, ranks, GROUP), begin + 20 + LAYERS * layer
        all_reduce(f"dp{peers[0]}", peers, begin + 2 + 10 * LAYERS, arrival, begin + length)
        add("cuda_runtime", "cudaDeviceSynchronize", begin + 300, length - 298)
    return {"distributedInfo": {"rank": rank, "world_size": ranks}, "traceEvents": events}


def write_job(ranks: int, slow: int) -> Path:
    folder = WORK / f"ranks-{ranks}"
    folder.mkdir(exist_ok=True)
    for rank in range(ranks):
        (folder / f"rank{rank}.json").write_text(json.dumps(trace_of(rank, ranks, slow)))
    return folder


def many_ranks() -> bool:
    jobs = {ranks: write_job(ranks, slow=ranks * 2 // 3) for ranks in (256, 1024)}
    answers, growths = [], []
    for question in (["diagnose"], ["what-if", "--fix", "straggler"]):
        few, many = (
            Contender(f"{ranks} ranks", [PROGRAM, *question, path, "--no-cache", "--json"], 3)
            for ranks, path in jobs.items()
        )
        race(" ".join(question), [few, many])
        answers.append(json.loads(many.output)["tables"])
        growths.append(many.median / few.median / 4)
    first, predicted = answers[0]["findings"][0], answers[1]["prediction"][0]["predicted_ms"]
    true = (30 + LAYERS * (PRODUCT + WITHIN_GROUP) + ACROSS_GROUPS) / 1000
    print(f"The first finding is {first['code']}: {first['subject']}")
    print(f"Without it, the step is predicted to take {predicted:.2f} ms, and takes {true:.2f} ms")
    return all(
        [
            check("time a rank at 1,024 over 256", max(growths), 1.3),
            check("stragglers missed", int(first["subject"] != f"rank {1024 * 2 // 3}"), 0),
            check("% error of the prediction", 100 * abs(predicted / true - 1), 5),
        ]
    )
