"""Runs the benchmarks named as arguments, or all of them. Exits 1 if a target is missed."""

import sys
from collections.abc import Callable

import failures
import goodput
import reading
import scale
import sdk
import viewer
from accuracy import accuracy
from accuracy_edited import accuracy_edited
from growth import growth
from measure import WORK
from predictions import predictions
from ranks import many_ranks
from replay import replay

BENCHMARKS: dict[str, Callable[[], bool]] = {
    "large-xplane": reading.large_xplane,
    "small-xplane": reading.small_xplane,
    "many-questions": reading.many_questions,
    "large-json": reading.large_json,
    "json-stacks": reading.json_with_stacks,
    "nsys-jax": reading.nsys_jax_archives,
    "varied": scale.varied_inputs,
    "deep": scale.deep_model,
    "huge": scale.huge_file,
    "billion": scale.billion_events,
    "nsight-report": scale.nsight_report,
    "nsight": scale.large_nsight,
    "hosts": scale.many_hosts,
    "ranks": many_ranks,
    "growth": growth,
    "accuracy": lambda: all([accuracy(), accuracy_edited()]),
    "replay": replay,
    "predictions": predictions,
    "snapshot": failures.large_snapshot,
    "dumps": failures.many_dumps,
    "hangs": failures.planted_hangs,
    "viewer-start": viewer.viewer_start,
    "viewer-zoom": viewer.viewer_zoom,
    "viewer-zoom-tenfold": viewer.viewer_zoom_tenfold,
    "viewer-users": viewer.viewer_users,
    "goodput": goodput.goodput,
    "pauses": goodput.pauses,
    "always-on": sdk.always_on,
    "step-and-log": sdk.step_and_log,
    "sampling": sdk.sampling,
    "capture-pause": sdk.capture_pause,
    "step-times": sdk.step_times,
    "kill-loss": sdk.kill_loss,
    "masking": sdk.masking,
    "many-runs": sdk.many_runs,
    "many-points": sdk.many_points,
}
# These run only when they are named: one needs a GPU, and the others are parts of "accuracy".
BY_NAME: dict[str, Callable[[], bool]] = {
    "accuracy-gpu": lambda: accuracy(on_gpu=True),
    "accuracy-jobs": accuracy,
    "accuracy-edited": accuracy_edited,
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(BENCHMARKS)
    known = BENCHMARKS | BY_NAME
    if unknown := set(names) - set(known):
        sys.exit(f"No benchmark {', '.join(unknown)}; there are: {', '.join(known)}")
    WORK.mkdir(parents=True, exist_ok=True)
    results = [known[name]() for name in names]
    sys.exit(0 if all(results) else 1)
