"""`inference`, the verdict and `diff` on simulated servers."""

import random

import pytest

from support.program import SAMPLES, ask, by, column, needs_samples, pick, refusal, run
from support.servers import MODEL, Server, sample_kernels


def about(value):
    return pytest.approx(value, rel=0.02)


def test_throughput_and_latency_follow_from_the_steps(tmp_path):
    server = Server().decode(10)
    server.step(prompts=2, tokens=1000, scale=10).decode(10, 34, scale=2)
    server.idle(500_000)
    server.step(prompts=1, tokens=2000, scale=10).decode(10, 1)
    answer = ask("inference", server.write(tmp_path))
    prefill, decode = pick(by(answer.kinds, "kind"), "prefill", "decode")
    assert pick(prefill, "steps", "tokens_per_s", "first_token_ms") == (
        2,
        about(2000 / 0.032),
        about(32),
    )
    assert decode["tokens_per_s"] == about((320 + 340 + 10) / (40 * 0.0032))
    assert decode["overall_tokens_per_s"] == about(670 / (60 * 0.0032))
    assert pick(decode, "token_interval_p99_ms", "idle_ms") == (about(32 + 6.4), about(500))
    assert decode["gap_ms"] < 0.01
    sizes = {row["batch_size"]: row["p50_ms"] for row in answer.latency if row["model"] == "decode"}
    assert sizes == {None: about(3.2), 1: about(3.2), 32: about(3.2), 34: about(6.4)}
    assert "no-requests" not in answer.caveats
    assert "first_token" in run("inference", tmp_path, "--wide").stdout


def test_the_first_token_of_a_prompt_in_unknown_chunks_is_unknown(tmp_path):
    server = Server(engine="sglang").decode(3)
    for _ in range(3):
        server.step(prompts=1, tokens=512, scale=4)
    kinds = ask("inference", server.decode(3, 33).write(tmp_path)).kinds
    assert by(kinds, "kind")["prefill"]["first_token_ms"] is None


@needs_samples
def test_the_roofs_of_real_steps():
    peaks = ["--peak-flops", "1e15", "--peak-bandwidth", "5e12"]
    (decode,) = ask("inference", SAMPLES / "serving/vllm-decode-graph", *peaks).kinds
    assert pick(decode, "roof_bound", "roof_ms") == ("memory", about(decode["bytes"] / 5e9))
    (prefill,) = ask("inference", SAMPLES / "serving/sglang-prefill", *peaks).kinds
    # Qwen3-8B has 6.95 billion weights in its layers.
    assert prefill["flops"] == pytest.approx(2 * 6.95e9 * 15360, rel=0.04)
    assert pick(prefill, "roof_bound", "roof_ms") == ("compute", about(prefill["flops"] / 1e12))


def serve(folder, cause, decode, prefill, ranks, steps, engine="vllm"):
    """Batches grow and shrink, and short prompts arrive now and then."""
    draw = random.Random(steps)
    usual = sum(duration for _, duration in decode)
    reduces = sum("norm" in name.lower() for name, _ in decode)
    options = {
        "scheduler": {"schedule": usual / 2},
        "eager": {"graph": None, "launch": 2 * usual / len(decode)},
        "all-reduce": {"reduce": usual / 2 / reduces},
        "experts": {
            "slow": lambda rank, name: 1.7 if rank == 1 and ("moe" in name or "ogs" in name) else 1
        },
        "slow-gpu": {"slow": lambda rank, name: 1.5 if rank == 1 else 1},
    }.get(cause, {})
    server = Server(ranks, engine)
    for step in range(steps):
        requests = [64, 128, 256, 256][step * 4 // steps] - draw.randrange(4)
        size = 1 << (requests - 1).bit_length()
        if cause == "padding" and step % 10:
            requests = size // 2 + 2
        if step % 40 == 20:
            length = (40 if cause == "stall" else 1.2) * usual
            server.step(
                prefill, prompts=1, tokens=900, launch=0, scale=length / sum(d for _, d in prefill)
            )
        scale = (size / 128) ** 0.7 * draw.uniform(0.98, 1.02)
        server.step(
            decode, decodes=requests, cached=1000 + step, scale=scale, **{"graph": size} | options
        )
    return ask("diagnose", server.write(folder))


CAUSES = {
    "scheduler": ("host-gap", "--async-scheduling"),
    "eager": ("launch-bound", "--enforce-eager"),
    "padding": ("graph-padding", "--cudagraph-capture-sizes"),
    "stall": ("prefill-stall", "--max-num-batched-tokens"),
    "all-reduce": ("exposed-communication", "--tensor-parallel-size"),
    "experts": ("straggler", "--enable-eplb"),
    "slow-gpu": ("straggler", "temperature"),
}


def check(answer, cause):
    if cause is None:
        assert (answer.summary[0]["verdict"], answer.findings) == ("healthy", [])
        return
    code, advice = CAUSES[cause]
    first = answer.findings[0]
    assert pick(first, "code", "severity") == (code, "high")
    assert advice in first["advice"]
    assert code != "straggler" or first["subject"] == "rank 1"
    assert "slow-step" not in column(answer.findings, "code")


@pytest.mark.parametrize("cause", [None, *CAUSES])
def test_a_planted_cause_is_the_first_finding(tmp_path, cause):
    check(serve(tmp_path, cause, MODEL, MODEL, ranks=3, steps=80), cause)


@needs_samples
@pytest.mark.slow
@pytest.mark.parametrize("cause", [None, *CAUSES])
def test_a_cause_planted_among_real_steps_is_the_first_finding(tmp_path, cause):
    decode, prefill = sample_kernels("vllm-decode-graph"), sample_kernels("sglang-prefill")
    check(serve(tmp_path, cause, decode, prefill, ranks=3, steps=200), cause)


@pytest.mark.parametrize(
    ("engine", "word"),
    [("sglang", "--disable-overlap-schedule"), ("trtllm", "disable_overlap_scheduler")],
)
def test_advice_is_in_the_engines_terms(tmp_path, engine, word):
    (finding,) = ask(
        "diagnose", Server(1, engine).decode(9, schedule=2000).write(tmp_path)
    ).findings
    assert (finding["subject"], finding["cost_ms"]) == ("schedule", about(2))
    assert word in finding["advice"]


@pytest.mark.parametrize("cached", [1000, None])
def test_a_larger_batch_is_no_slow_step(tmp_path, cached):
    server = Server().decode(20, 8, cached=cached).decode(2, 256, scale=6, cached=cached)
    assert ask("diagnose", server.decode(20, 8, cached=cached).write(tmp_path)).findings == []


def test_a_slow_step_among_its_like_is_found(tmp_path):
    server = Server().decode(10, 8).decode(10, 256, scale=3).decode(1, 8, scale=5).decode(5, 8)
    (finding,) = ask("diagnose", server.write(tmp_path)).findings
    assert pick(finding, "code", "step", "cost_ms") == ("slow-step", 20, about(12.8 / 26))


def test_prompts_that_nobody_waits_behind_are_no_stall(tmp_path):
    server = Server()
    for _ in range(4):
        server.step(prompts=8, tokens=1000, scale=50).decode(10, 8)
        server.idle(900_000)
    answer = ask("diagnose", server.write(tmp_path))
    assert (answer.summary[0]["verdict"], answer.findings) == ("healthy", [])


def test_diff_compares_batches_of_one_kind_and_size(tmp_path):
    def capture(name, small, large, prefill=5):
        server = Server().decode(small, 8).decode(large, 128, scale=3)
        for _ in range(4):
            server.step(prompts=1, tokens=500, scale=prefill)
        return server.write(tmp_path / name)

    quiet, busy = capture("quiet", 40, 5), capture("busy", 5, 40)
    (same,) = ask("diff", quiet, busy, "--fail-above", "2%").summary
    assert abs(same["change"]) < 0.001
    slower = capture("slower", 40, 5, prefill=6)
    assert run("diff", quiet, slower, "--fail-above", "5%").returncode == 3
    (changed,) = ask("diff", quiet, slower).summary
    assert changed["change"] == about(0.2)
    assert "prefill steps of about 500 tokens" in changed["verdict"]

    other = Server().decode(9, 40).write(tmp_path / "other")
    answer = ask("diff", quiet, other)
    assert (answer.summary[0]["change"], "batches-differ" in answer.caveats) == (None, True)
    assert "kind and size" in refusal("diff", quiet, other, "--fail-above", "5%")


@pytest.mark.parametrize(
    ("name", "code"), [("garbage_collect", "host-gap"), ("load_batch", "input-bound"), (None, None)]
)
def test_a_pause_between_prefills_is_idle_only_if_nothing_explains_it(tmp_path, name, code):
    server = Server()
    for _ in range(8):
        server.step(prompts=2, tokens=1000, scale=10).idle(50_000)
        if name:
            server.traces[0].add("user_annotation", name, server.host - 50_000, 50_000)
    answer = ask("diagnose", server.write(tmp_path))
    costs = {row["code"]: row["cost_ms"] for row in answer.findings if row["severity"] == "high"}
    assert costs == ({code: pytest.approx(50, rel=0.15)} if code else {})


def test_two_markers_around_one_step_are_one_step_however_far_apart_they_start(tmp_path):
    server = Server(engine="sglang")
    for _ in range(4):
        start = server.host
        server.idle(20_000)
        server.step(prompts=2, tokens=1000, scale=10)
        outer = "execute_context_2(2000)_generation_0(0)"
        server.traces[0].add("user_annotation", outer, start, server.host - start + 1)
        server.host += 2
    answer = ask("steps", server.write(tmp_path))
    assert column(answer.steps, "kind") == ["prefill"] * 4
    assert "durations-clipped" not in str(answer.document)
