import random

import pytest

from support.gpu_jobs import job
from support.program import SAMPLES, ask, by, column, needs_samples, pick, refusal, run
from support.xplane import Space

MODEL = {"embed": (2, 1), "block_0/mlp": (10, 5), "block_1/mlp": (10, 5), "head": (8, 4)}


def capture(folder, model=MODEL, steps=6, first_id=0, slowdown=1, jitter=0, gap=0):
    """The model gives each scope's milliseconds and GFLOPs."""
    space, now, draw = Space(), 0, random.Random(str(folder.name))
    for _ in range(steps):
        start = now
        for i, (scope, (ms, gflops)) in enumerate(model.items()):
            ms *= slowdown * (1 + draw.uniform(-jitter, jitter))
            known = {"tf_op": f"jit(step)/{scope}/dot_general:", "flops": gflops * 10**9}
            space.tpu_op(f"fusion.{first_id + i}", now, ms, bytes_accessed=1000, **known)
            now += ms
        space.tpu_run(start, now - start)
        now += gap
    space.write(folder)
    return folder


def blamed(answer):
    return [row["scope"] for row in answer.changes if row["blamed"]]


@pytest.fixture
def before(tmp_path):
    return capture(tmp_path / "before")


def test_length_and_numbering_are_no_change(before, tmp_path):
    answer = ask("diff", before, capture(tmp_path / "after", steps=11, first_id=40))
    assert blamed(answer) == [] and answer.summary[0]["same_work"]
    assert len(answer.ops) == len(MODEL)
    for scope, row in by(answer.changes, "scope").items():
        ms, gflops = MODEL[scope]
        assert pick(row, "before_ms", "after_ms", "after_flops") == pytest.approx(
            (ms, ms, gflops * 1e9)
        )


@pytest.mark.parametrize("slowdown", [1, 1.5])
@pytest.mark.parametrize("change", [(20, 10), (20, 5)], ids=["work", "time"])
def test_one_scope_is_blamed_even_on_a_slower_machine(before, tmp_path, change, slowdown):
    after = capture(tmp_path / "after", MODEL | {"block_1/mlp": change}, slowdown=slowdown)
    answer = ask("diff", before, after)
    assert blamed(answer) == ["block_1/mlp"] == column(answer.changes, "scope")[:1]
    assert blamed(ask("diff", after, before)) == []


def test_a_slower_machine_blames_nothing(before, tmp_path):
    answer = ask("diff", before, capture(tmp_path / "after", slowdown=1.4))
    assert blamed(answer) == []
    assert "the machine changed, and the code did not" in answer.summary[0]["verdict"]


def test_a_small_part_of_what_was_added_is_listed_and_not_blamed(before, tmp_path):
    after = capture(tmp_path / "after", MODEL | {"head": (38, 19), "embed": (3, 2)})
    answer = ask("diff", before, after)
    assert blamed(answer) == ["head"]
    assert column(answer.changes, "scope")[:2] == ["head", "embed"]


def test_what_appeared_and_vanished(before, tmp_path):
    model = {scope.replace("head", "experts"): cost for scope, cost in MODEL.items()}
    answer = ask("diff", before, capture(tmp_path / "after", model))
    ops = by(answer.ops, "scope")
    assert (ops["head"]["status"], ops["experts"]["status"]) == ("vanished", "appeared")


@pytest.mark.parametrize("seed", range(10))
def test_noise_blames_nothing_and_passes_the_gate(tmp_path, seed):
    pair = [capture(tmp_path / f"{side}{seed}", jitter=0.3, steps=12) for side in "ab"]
    assert blamed(ask("diff", *pair, "--fail-above", "5%")) == []


@pytest.mark.parametrize(
    ("after", "option", "status"),
    [
        ({"slowdown": 1.04}, "--fail-above", 0),
        ({"slowdown": 1.06}, "--fail-above", 3),
        ({"gap": 5}, "--fail-above", 3),
        ({"slowdown": 2}, "--fail-on-work", 0),
        ({"model": MODEL | {"head": (8, 5)}}, "--fail-on-work", 3),
    ],
)
def test_gates(before, tmp_path, after, option, status):
    done = run("diff", before, capture(tmp_path / "after", **after), option, "5%")
    assert done.returncode == status
    assert ("failed" if status else "passed") in done.stdout


@pytest.mark.parametrize("where", ["compute", "after", "between"])
@pytest.mark.parametrize("every", [3, 4, 12])
def test_the_gate_fails_on_stalls_that_leave_the_median_alone(tmp_path, every, where):
    def stall(step):
        return 500 if step % every == 1 else 0

    usual = {"compute": lambda step: 100 + step % 4}
    slowed = {
        "compute": {"compute": lambda step: 100 + step % 4 + stall(step)},
        "after": usual | {"after": lambda step: (stall(step),)},
        "between": usual | {"before": lambda step: (stall(step),)},
    }[where]
    before = job(tmp_path / "before", "kineto", steps=12, **usual)
    after = job(tmp_path / "after", "kineto", steps=12, **slowed)
    done = run("diff", before, after, "--fail-above", "5%")
    assert done.returncode == 3 and "The mean step with its gap went from" in done.stdout
    assert run("diff", after, before, "--fail-above", "5%").returncode == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [([20, 60], [26, 78]), ([40] * 4 + [140], [40] * 4 + [340]), ([40] * 9 + [240], [40, 40, 230])],
)
def test_uneven_steps_excuse_no_large_regression(tmp_path, before, after):
    pair = [
        job(tmp_path / name, "kineto", steps=10, compute=lambda i, ms=ms: ms[i % len(ms)])
        for name, ms in (("before", before), ("after", after))
    ]
    assert run("diff", *pair, "--fail-above", "5%").returncode == 3


def test_steps_that_are_timed_differently_compare_with_their_gaps(tmp_path):
    pair = [job(tmp_path / form, form, before=(50,)) for form in ("xplane", "kineto")]
    assert "timing-differs" in ask("diff", *pair, "--fail-above", "5%").caveats


def test_a_gate_that_cannot_be_checked_does_not_pass(before, tmp_path):
    once = capture(tmp_path / "once", steps=1)
    assert "cannot be checked" in refusal("diff", before, once, "--fail-above", "5%")
    assert "percentage" in refusal("diff", before, before, "--fail-above", "much", status=2)
    assert "two paths" in refusal("diff", before, status=2)


def test_markdown_keeps_names_as_text(before, tmp_path):
    after = capture(tmp_path / "after", MODEL | {"<b>|*x*": (30, 30)})
    done = run("diff", before, after, "--markdown", "--fail-above", "5%")
    assert done.returncode == 3 and done.stdout.startswith("### Stepscope: a gate failed")
    assert "<b>" not in done.stdout and r"\|\*x\*" in done.stdout


@pytest.mark.parametrize("form", ["xplane", "kineto", "nsight"])
def test_kernels_collectives_and_breakdown_in_every_format(tmp_path, form):
    before = job(tmp_path / "before", form, reduce=10)
    answer = ask("diff", before, job(tmp_path / "after", form, steps=5, reduce=40))
    for table in ("kernels", "collectives", "breakdown"):
        assert pick(answer.tables[table][0], "before_ms", "after_ms") == pytest.approx((10, 40))
    assert "communication" in answer.summary[0]["verdict"]


@needs_samples
@pytest.mark.parametrize(
    ("after", "expected"),
    [("regression-wide-mlp", ["layer_1/mlp"]), ("baseline-repeat", []), ("baseline-noisy", [])],
)
def test_real_captures(after, expected):
    cases = SAMPLES / "jax-cpu"
    assert blamed(ask("diff", cases / "baseline", cases / after)) == expected


def test_the_order_of_kernels_changes_no_digit(tmp_path):
    """In floating point, 0.1 + 0.2 + 0.3 is not 0.3 + 0.2 + 0.1."""
    for side, order in {"before": (1, 2, 3), "after": (3, 2, 1)}.items():
        space = Space()
        for at, number in enumerate(order):
            space.kernel(f"fusion_{number}", at, number / 10)
        space.write(tmp_path / side)
    (row,) = ask("diff", tmp_path / "before", tmp_path / "after").kernels
    assert pick(row, "kernel", "change_ms") == ("fusion", 0) and row["before_ms"] == 0.6
