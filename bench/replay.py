"""Replays each real sample with no change, and compares the step with the measured one."""

import math
import statistics
from pathlib import Path

from measure import SAMPLES, ask, check

REAL = ["jax-cpu", "misjudged", "nsight", "pytorch", "pytorch-models", "serving", "xplane"]
# These were edited by hand, or need NVIDIA's own program to be read.
LEFT_OUT = ["damaged-by-text-edit", "tpu-v6e-added-steps", "raw-report"]


def error_of(sample: Path) -> float:
    """That of the worst kind of step. Having steps but no replay counts as an infinite error."""
    errors = []
    for row in ask("what-if", sample)["prediction"]:
        measured, replayed = row["measured_ms"], row["replayed_ms"]
        errors.append(abs(replayed / measured - 1) if measured and replayed else math.inf)
    return max(errors, default=math.inf)


def replay() -> bool:
    print("\nUnchanged replay against the measured step")
    if not SAMPLES.exists():
        print("Skipped: there is no ../shared/samples.")
        return True
    errors = []
    for sample in sorted(path for group in REAL for path in (SAMPLES / group).glob("*/")):
        steps = [] if sample.name in LEFT_OUT else ask("steps", sample)["steps"]
        if any(step["phase"] == "steady" for step in steps):
            errors.append(error_of(sample))
            print(f"  {errors[-1]:7.2%}  {sample.relative_to(SAMPLES)}")
    print(f"  {len(errors)} samples have steady steps.")
    return all(
        [
            check("% median error of the replay", 100 * statistics.median(errors), 1),
            check("% worst error of the replay", 100 * max(errors), 3),
        ]
    )
