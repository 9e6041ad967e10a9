"""Plants causes in the timelines of real GPU profiles, and counts the right verdicts."""

import json
import random
import statistics
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from captures import make_or_reuse
from edited.causes import CAUSES, CONTROL, Cause, Scene
from edited.samples import SOURCES, read_sample
from edited.timeline import lay_out
from measure import SAMPLES, WORK, ask, check

CASES = CAUSES * 7 + [CONTROL] * 50
COST_TOLERANCE = 0.25
CLEARLY_LARGER = 1.5
COMPUTING = ("slow-device", "more-work")
UNLISTED = 0.05  # The share of a step that a sample's own fault can cost without being a finding.

Finding = dict[str, Any]


@dataclass
class Truth:
    sample: str
    name: str
    code: str
    why: str | None
    subjects: tuple[str, ...]
    step_ms: float
    cost_ms: float  # How much longer a step is than the twin's.
    scene: str


def make_case(folder: Path, cause: Cause, seed: int) -> None:
    choose = random.Random(seed)
    source = choose.choice([s for s in SOURCES if not (s.graph and cause.needs_launches)])
    sample = read_sample(source)
    communicates = any(work.members for work in sample.step.all_work())
    ranks, steps = max(choose.choice(cause.ranks), 1 + communicates), choose.randint(6, 8)
    scene = Scene(
        sample,
        ranks,
        steps,
        culprit=choose.randrange(ranks),
        odd_step=choose.randrange(2, steps - 2),
        place=choose.uniform(0.1, 0.9),
        variant=choose.randrange(2),
        # A wait for the whole device would be a fault that the control's sample lacks.
        runs_ahead=cause == CONTROL or choose.random() < 0.5,
    )
    logs_syncs = sample.runtime == "cuda" and sample.logs_waits and choose.random() < 0.5
    size = 2 ** choose.uniform(-1.5, 1)
    # A queue of work hides some of a pause, so the cause grows until it costs a fifth of the step.
    for attempt in range(8):
        planted = cause.plant(scene, size * 1.5**attempt)
        job = lay_out(sample, planted.job, seed, logs_syncs, writes=cause == CONTROL)
        if cause == CONTROL:
            twin = job
            break
        twin = lay_out(sample, planted.twin, seed, logs_syncs, writes=False)
        if twin.step_ms < 0.8 * job.step_ms:
            job = lay_out(sample, planted.job, seed, logs_syncs, writes=True)
            lay_out(sample, planted.twin, seed, logs_syncs, writes=True).save(folder / "twin")
            break
    else:
        # The sample's own faults hide this cause, so another is drawn.
        return make_case(folder, cause, choose.randrange(10**9))
    job.save(folder / "job")
    choices = {key: value for key, value in vars(scene).items() if key not in ("sample", "step")}
    truth = Truth(
        str(Path(source.file).parent),
        cause.name,
        cause.code,
        cause.why,
        planted.subjects,
        job.step_ms,
        job.step_ms - twin.step_ms,
        str(choices | {"logs_syncs": logs_syncs}),
    )
    (folder / "truth").write_text(json.dumps(asdict(truth)))


def make_cases(home: Path, choose: random.Random) -> None:
    folders = [home / str(number) for number in range(len(CASES))]
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(make_case, folders, CASES, [choose.randrange(10**9) for _ in CASES]))


@cache
def own_codes(sample: str) -> set[str]:
    return {finding["code"] for finding in ask("diagnose", SAMPLES / sample)["findings"]}


def fault_in(findings: list[Finding], truth: Truth, folder: Path) -> str | None:
    """Says what is wrong with a verdict. The twin's findings are the sample's own faults."""
    if truth.code == CONTROL.code:
        new = {f["code"] for f in findings if f["severity"] == "high"} - own_codes(truth.sample)
        return "false alarm" if new else None
    named = [f for f in findings if f["code"] == truth.code]
    if not named:
        return "not found"
    named = [f for f in named if any(name in f["subject"] for name in truth.subjects or [""])]
    if not named:
        return "wrong subject"
    found = named[0]
    if truth.why and found.get("cause") != truth.why:
        return "wrong cause"
    own = ask("diagnose", folder / "twin")["findings"]
    same = sum(f["cost_ms"] for f in own if f["code"] == truth.code)
    most = truth.cost_ms + max(same, UNLISTED * (truth.step_ms - truth.cost_ms))
    if not (1 - COST_TOLERANCE) * truth.cost_ms <= found["cost_ms"] <= (1 + COST_TOLERANCE) * most:
        return "wrong cost"
    # A straggler that computes for longer also has more to gain from the sample's own faults.
    growth = truth.step_ms / (truth.step_ms - truth.cost_ms) if truth.why in COMPUTING else 1
    largest = truth.cost_ms > CLEARLY_LARGER * growth * max((f["cost_ms"] for f in own), default=0)
    return "not first" if largest and found is not findings[0] else None


def judge(folder: Path) -> tuple[Truth, list[Finding], str | None]:
    truth = Truth(**json.loads((folder / "truth").read_text()))
    tables = ask("diagnose", folder / "job")
    if not tables:
        return truth, [], "no answer"
    return truth, tables["findings"], fault_in(tables["findings"], truth, folder)


def accuracy_edited() -> bool:
    if not SAMPLES.exists():
        print("\nCauses planted in GPU profiles are skipped: there is no ../shared/samples.")
        return True
    home = WORK / "edited"
    seed = make_or_reuse(home, make_cases)
    print(f"\nThe verdict on causes planted in real GPU profiles (SEED={seed})")
    folders = sorted(home.glob("*/"), key=lambda folder: int(folder.name))
    tried, right = Counter[str](), Counter[str]()
    errors = []
    with ThreadPoolExecutor(2) as pool:
        for folder, (truth, findings, fault) in zip(folders, pool.map(judge, folders), strict=True):
            tried[truth.name] += 1
            right[truth.name] += not fault
            if fault:
                said = [
                    (f["code"], f["severity"], f["subject"][:30], round(f["cost_ms"], 1))
                    for f in findings[:4]
                ]
                print(f"  {folder}: {fault}. {truth.name} in {truth.sample} costs", end=" ")
                print(f"{truth.cost_ms:.1f} of {truth.step_ms:.1f} ms, but the findings are {said}")
            elif truth.code != CONTROL.code:
                cost = next(f["cost_ms"] for f in findings if f["code"] == truth.code)
                errors.append(abs(cost / truth.cost_ms - 1))
    for name in sorted(tried):
        print(f"  {name:24} {right[name]} of {tried[name]}")
    if errors:
        print(f"  Cost: median error {statistics.median(errors):.1%}")
    alarms = 1 - right.pop(CONTROL.name) / tried.pop(CONTROL.name)
    return all(
        [
            check("% wrong verdicts", 100 * (1 - right.total() / tried.total()), 5),
            check("% false alarms", 100 * alarms, 2),
        ]
    )
