"""Whether ten times the input takes about ten times the time and memory, for extreme shapes."""

import functools
import json
import subprocess

import extremes
from measure import PROGRAM, Contender, check
from scale import made

USUAL = 10_000


def commands() -> list[list[str]]:
    described = json.loads(subprocess.check_output([PROGRAM, "describe"]))
    names = [row["name"] for row in described["tables"]["analyses"]]
    return [
        *([name, "--json", "--top", "10"] for name in names if name not in ("sql", "diff")),
        ["diff", "--json", "--top", "10"],
        ["export", "--to", "perfetto", "-o", "/dev/null"],
    ]


def measured(command: list[str], form: str, shape: str, count: int) -> Contender:
    write = functools.partial(extremes.write, form=form, shape=shape, count=count)
    paths = [made(f"{shape}-{count}.{form}", write)] * (2 if command[0] == "diff" else 1)
    run = Contender(command[0], [PROGRAM, *command, *paths, "--no-cache"], 1)
    run.run_once()
    return run


def growth() -> bool:
    print(f"\nEvery analysis, on {3 * USUAL:,} and {30 * USUAL:,} events\n")
    print("| Shape | Format | Time | Memory | Worst time | Worst memory |\n" + "|---" * 6 + "|")
    worst_time = worst_memory = 0.0
    for shape in extremes.SHAPES:
        for form in extremes.FORMS:
            small, large = (
                [measured(command, form, shape, count) for command in commands()]
                for count in (USUAL, 10 * USUAL)
            )
            pairs = list(zip(small, large, strict=True))
            time, slowest = max(
                (b.cpu_seconds[0] / max(a.cpu_seconds[0], 0.02), a.name) for a, b in pairs
            )
            memory, largest = max((b.peak_mib / a.peak_mib, a.name) for a, b in pairs)
            print(
                f"| {shape} | {form} | {large[0].median:.2f} s | {large[0].peak_mib:.0f} MiB "
                f"| {time:.1f}, {slowest} | {memory:.1f}, {largest} |",
                flush=True,
            )
            worst_time, worst_memory = max(worst_time, time), max(worst_memory, memory)
    # Sorting and the processor's caches add a little. A square would be 100.
    return all(
        [check("times the time", worst_time, 25), check("times the memory", worst_memory, 12)]
    )
