"""A small job for the tests of restarts, and what its runs hold afterwards."""

from support.jobs import series
from support.program import ask, pick

# This spares a job the helper process that stores its exit status, which is half of its cost.
# The job must then end by `run.finish()` or by an exception.
NO_EXIT_HELPER = "sys.frozen = True"

# It takes its orders from variables, so that its command stays the same.
JOB = """
    option, sys.argv[0] = os.environ.get, "train.py"
    lr, first = float(option("LR", 1)), int(option("FIRST", 0))
    run = stepscope.init(option("NAME", "a") or None, config={"lr": lr})
    for i in range(first, first + 5):
        with run.step(i):
            run.log(loss=lr)
    say(run.name)
    wait_until(lambda: not option("WAIT") or told("go"))
    assert not option("FAIL"), "it diverged"
    run.finish()
"""


def start(jobs, **variables):
    return jobs.start(NO_EXIT_HELPER, JOB, **variables)


def name_of(jobs, **variables):
    (name,) = start(jobs, **variables).end(1 if "FAIL" in variables else 0)
    return name


def losses(jobs):
    """For each run: its learning rate, and each process's losses that are not superseded."""
    found = {}
    for row in ask("runs", "list", jobs.root).runs:
        (rate,) = (r["value"] for r in ask("runs", "show", row["path"]).config if r["key"] == "lr")
        points = [p for p in series(row["path"], "loss") if not p["superseded"]]
        found[row["run"]] = (float(rate), [pick(p, "process", "value") for p in points])
    return found


def whole(rate, processes=1):
    return (rate, [(process, rate) for process in range(processes) for _ in range(5)])
