"""The steps, folders and CUDA graphs of LLM servers."""

import gzip
import json
import shutil

import pytest

from support.kineto import Trace
from support.nsight import Export
from support.program import SAMPLES, ask, by, column, needs_samples, pick, total
from support.servers import LAYERS, Server

BATCH = ("kind", "requests", "tokens", "kv_tokens")
MARKERS = {
    "execute_context_2(6144)_generation_3(3)": ("mixed", 5, 6147, None),
    "execute_context_0(0)_generation_8(24)": ("decode", 8, 24, None),
    "execute_64_context_0(sq0sk0sqsq0sqsk0)_generation_64(sq64sk131072sqsq64sqsk131072)": (
        "decode",
        64,
        64,
        131072,
    ),
    "execute_9_context_1(sq9sk109sqsq81sqsk981)_generation_0(sq0sk0sqsq0sqsk0)": (
        "prefill",
        1,
        9,
        109,
    ),
    "gpu_model_runner: forward": ("forward", None, None, None),
    "step[DECODE bs=64]": ("decode", 64, 64, None),
    "step[DECODE bs=4 g_sq=4 g_sk=900]": ("decode", 4, 4, 900),
    "step[EXTEND bs=2 toks=14721]": ("prefill", 2, 14721, None),
    "step[MIXED bs=2]": ("mixed", 2, None, None),
    "[Executor] _forward_step 65: 1 ctx reqs, 0 gen reqs": ("prefill", 1, None, None),
    "[Executor] _forward_step: 0 ctx reqs, 7 gen reqs": ("decode", 7, 7, None),
    "[Executor] _forward_step 3: 1 ctx reqs, 900 ctx tokens, 2 gen reqs": ("mixed", 3, 902, None),
}


@pytest.mark.parametrize("text", MARKERS)
@pytest.mark.parametrize("recorder", ["kineto", "nsight"])
def test_a_marker_gives_its_batch_and_is_timed_by_its_work(tmp_path, text, recorder):
    made = Trace() if recorder == "kineto" else Export()
    made.add("user_annotation", text, 0, 100) if recorder == "kineto" else made.range(text, 0, 100)
    made.launch(10, "cudaGraphLaunch")
    made.kernel("gemm", 500, 2000)
    made.kernel("flash_fwd", 2500, 1000)
    (step,) = ask("steps", made.write(tmp_path)).steps
    assert pick(step, *BATCH, "duration_ms") == (*MARKERS[text], 3)


def test_a_front_end_and_an_older_window_are_no_ranks(tmp_path):
    Server(2).decode(4).write(tmp_path / "vllm")
    front = Trace()
    front.add("python_function", "async_llm.py(10): output_handler", 0, 5000)
    front.write(tmp_path / "vllm", "node_4242.async_llm.1700000000.pt.trace")
    answer = ask("report", tmp_path / "vllm")
    assert (answer.summary[0]["hosts"], "not-a-rank" in answer.caveats) == (2, True)

    Server(2, "sglang").decode(3).write(tmp_path / "sglang", "1700000000.5-TP-{}.trace")
    Server(2, "sglang").decode(5).write(tmp_path / "sglang", "1700000900.1-TP-{}.trace")
    assert pick(ask("report", tmp_path / "sglang").summary[0], "hosts", "steps") == (2, 5)


@pytest.mark.parametrize("zipped", [0, 1, 2])
def test_two_stages_of_a_rank_are_one_host(tmp_path, zipped):
    Server(2, "sglang").step(prompts=1, tokens=900, scale=9).write(
        tmp_path, "17.5-TP-{}-EXTEND.trace"
    )
    later = Server(2, "sglang")
    later.host = 5_000_000
    for trace in later.traces:
        trace.launches = 1000
    later.decode(4).write(tmp_path, "17.5-TP-{}-DECODE.trace")
    for path in sorted(tmp_path.glob("*.json"))[: [0, 1, 4][zipped]]:
        path.with_suffix(".json.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    answer = ask("report", tmp_path)
    assert pick(answer.summary[0], "hosts", "verdict") == (2, "healthy")
    assert {row["kind"]: row["steps"] for row in answer.kinds} == {"prefill": 1, "decode": 4}
    assert not {"ranks-repeated", "json-concatenated"} & set(answer.caveats)


def test_without_a_recording_kernels_have_a_category_and_a_layer(tmp_path):
    ops = ask("ops", Server().decode(3).write(tmp_path)).ops
    found = {pick(op, "op", "category", "scope") for op in ops}
    for layer in range(LAYERS):
        assert ("flash_fwd_kernel", "attention", f"layer_{layer}/attention") in found
        assert ("fused_moe_kernel", "dot", f"layer_{layer}/experts") in found
        assert ("rms_norm_kernel", "normalization", f"layer_{layer}/norm") in found
    assert ("nvjet_logits", "dot", None) in found


def record(trace, size, pieces, at=0):
    """Each piece is a graph of one product, whose width is 64 times its number."""
    trace.add("user_annotation", f"capture_{size}_PIECEWISE", at, 100 * pieces)
    for piece in range(pieces):
        start = at + 100 * piece
        trace.add("cuda_runtime", "cudaStreamBeginCapture", start + 1, 1)
        trace.add("python_function", f"nn.Module: Block_{piece}", start + 5, 50)
        shapes = {
            "Input Dims": [[size, 128], [128, 64 * (piece + 1)]],
            "Input type": ["c10::BFloat16"] * 2,
        }
        trace.add("cpu_op", "aten::mm", start + 10, 30, args=shapes)
        trace.launch(start + 15)
        trace.add("cuda_runtime", "cudaStreamEndCapture", start + 90, 1)
    return trace


def replay(trace, requests, pieces, at):
    trace.add("user_annotation", f"execute_context_0(0)_generation_{requests}({requests})", at, 900)
    for piece in range(pieces):
        trace.launch(at + 10 + 200 * piece, "cudaGraphLaunch")
        trace.kernel("nvjet_gemm", at + 20 + 200 * piece, 190)
    return trace


@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize("where", ["files", "one file", "same trace"])
def test_a_replay_takes_the_smallest_graph_that_holds_its_batch(tmp_path, pieces, where):
    served, folder = Trace(), tmp_path / "capture_traces"
    recorded = served if where == "same trace" else Trace()
    for i, size in enumerate([32, 16, 8]):
        if where == "files":
            record(Trace(), size, pieces).write(folder, f"graph_capture_rank_0.{i}.pt.trace")
        else:
            record(recorded, size, pieces, 1000 * i)
    if where == "one file":
        recorded.write(folder, "graph_capture_rank_0.0.pt.trace")
    for i, requests in enumerate([9, 16, 5]):
        replay(served, requests, pieces, 10_000 + 1000 * i)
    served.write(tmp_path, "dp0_pp0_tp0_dcp0_ep0_rank0.1.pt.trace")
    ops = ask("ops", tmp_path).ops
    assert {pick(op, "op", "scope", "count", "flops") for op in ops} == {
        ("aten::mm", f"Block_{piece}", 3, 2 * (16 + 16 + 8) * 128 * 64 * (piece + 1))
        for piece in range(pieces)
    }


def test_a_recording_of_another_model_is_not_used_and_a_new_one_is(tmp_path):
    served = replay(Trace(), 8, 1, 0)
    served.kernel("one_more", 300, 10)
    path = served.write(tmp_path)
    record(Trace(), 8, 1).write(tmp_path / "capture_traces", "graph_capture_rank_0.1.pt.trace")
    answer = ask("ops", path)
    assert set(column(answer.ops, "op")) == {"nvjet_gemm", "one_more"}
    assert "graphs-unmatched" in answer.caveats


def expected_of(name):
    return json.loads((SAMPLES / "serving" / name / "expected.json").read_text())


@needs_samples
@pytest.mark.parametrize("name", ["vllm-decode-graph", "sglang-prefill"])
def test_a_real_servers_step(name):
    expected, folder = expected_of(name), SAMPLES / "serving" / name
    (step,) = ask("steps", folder).steps
    assert {key: step[key] for key in BATCH} == expected["batch"]
    assert step["duration_ms"] == pytest.approx(expected["kernel_ms"], rel=0.01)
    assert column(ask("layers", folder).layers, "layer") == list(range(expected["layers"]))
    assert total(ask("kernels", folder).kernels, "count") == expected["kernels"]


@needs_samples
def test_a_real_graphs_operators_agree_with_tracelens():
    expected = expected_of("vllm-decode-graph")
    ops = by(ask("ops", SAMPLES / "serving/vllm-decode-graph", "--by", "name").ops, "op")
    for truth in expected["ops"]:
        assert ops[truth["op"]]["count"] == truth["count"], truth["op"]
        assert ops[truth["op"]]["self_ms"] == pytest.approx(truth["kernel_ms"], rel=0.02), truth[
            "op"
        ]
    costs = by(expected["costs"], "op")
    for name in ["aten::addmm", "aten::mm", "vllm::unified_attention_with_output"]:
        assert pick(ops[name], "flops", "bytes") == pytest.approx(
            pick(costs[name], "flops", "bytes"), rel=0.01
        )
    experts = [row for name, row in costs.items() if "moe" in name]
    for figure in ["flops", "bytes"]:
        assert ops["vllm::moe_forward"][figure] == pytest.approx(total(experts, figure), rel=0.15)


@needs_samples
def test_a_real_graph_has_the_same_layers_without_its_recording(tmp_path):
    folder = SAMPLES / "serving/vllm-decode-graph"
    shutil.copy(folder / "graph_execution.json.gz", tmp_path)
    for part in ["self_ms", "attention_ms", "experts_ms", "norm_ms"]:
        known = column(ask("layers", folder).layers, part)
        assert column(ask("layers", tmp_path).layers, part) == pytest.approx(known, abs=0.015)


@needs_samples
def test_the_steps_of_the_misread_server_and_of_generate():
    steps = ask("steps", SAMPLES / "misread/vllm-steps.json").steps
    one_round = [("prefill", 30), ("decode", 10), ("decode", 10), ("decode", 10)]
    assert [pick(step, "kind", "duration_ms") for step in steps] == one_round * 2
    kinds = ask("report", SAMPLES / "misjudged/generate").kinds
    assert [pick(row, "kind", "steps", "tokens") for row in kinds] == [
        ("prefill", 1, 512),
        ("decode", 15, 1),
    ]
