"""Costs and roofs that follow from arithmetic."""

import json
import random
import subprocess

import pytest
from pytest import approx

from support.hlo import Program, packed
from support.kineto import Trace
from support.program import ask, by, column, exactly, pick, refusal, run, summary, total
from support.xplane import Space, message

A100 = {"gpu_device_name": "NVIDIA A100-SXM4-40GB"}
GEMM = {"gemm_backend_config": {"dot_dimension_numbers": {"lhs_contracting_dimensions": ["1"]}}}
SIZE = "bf16 4096 4096"


def only_op(program, tmp_path):
    (op,) = ask("ops", program.on_gpu({"op": [1, 1]}, steps=1).write(tmp_path)).ops
    return op


def test_a_library_gemm_of_two_kernels_counts_once_and_without_its_scratch(tmp_path):
    program = Program()
    program.call(
        "__cublas$lt$matmul", ("bf16 8 32", "s8 4194304"), "bf16 8 16", "bf16 16 32", config=GEMM
    )
    assert pick(only_op(program, tmp_path), "flops", "bytes") == (
        2 * 8 * 16 * 32,
        2 * (128 + 512 + 256),
    )


def test_a_program_that_is_parsed_in_many_batches_keeps_each_ops_operands(tmp_path):
    program = Program()
    for size in range(1, 5001):
        operands = [program.parameter(f"f32 {size}") for _ in range(1 + size % 2)]
        program.add(f"op.{size}", "add", f"f32 {size}", *operands)
    sizes = range(1, 5001, 41)
    path = program.on_gpu({f"op.{size}": [0.01] for size in sizes}, steps=1).write(tmp_path)
    assert {op["op"]: op["bytes"] for op in ask("ops", path).ops} == {
        f"op.{size}": 4 * size * (2 + size % 2) for size in sizes
    }


@pytest.mark.parametrize("kind", ["Forward", "BackwardInput", "BackwardFilter"])
def test_each_direction_of_a_library_convolution_costs_the_same(tmp_path, kind):
    image, kernel, output = "f32 2 3 10", "f32 5 3 3", "f32 2 5 10"
    shapes = {"Forward": (output, image, kernel), "BackwardInput": (image, output, kernel)}
    result, *operands = shapes.get(kind, (kernel, image, output))
    window = message((1, message((1, 3), (2, 1), (3, 1), (4, 1), (5, 1), (6, 1))))
    numbers = message((8, 1), (11, packed(2)), (3, 1), (6, packed(2)), (10, 1), (12, packed(2)))
    program = Program()
    program.call(
        f"__cudnn$conv{kind}", (result, "u8 9"), *operands, fields=[(15, window), (16, numbers)]
    )
    assert only_op(program, tmp_path)["flops"] == 2 * 2 * 3 * 5 * (30 - 2)


@pytest.mark.parametrize(
    ("target", "mask", "products"),
    [
        ("__cudnn$fmhaSoftmax", "NO_MASK", 2),
        ("__cudnn$fmhaSoftmaxBackward", "CAUSAL", 2.5),
        ("te_fused_attn_forward_ffi", 2, 1),
    ],
)
def test_library_attention(tmp_path, target, mask, products):
    config = {
        "intermediate_tensor_shape": {"dimensions": ["2", "4", "128", "128"]},
        "mask_type": mask,
    }
    program = Program()
    stated = "{mask_type = 2 : i64, window_size_left = -1 : i64}" if mask == 2 else config
    program.call(target, "bf16 2 128 4 64", *["bf16 2 128 4 64"] * 3, config=stated)
    assert only_op(program, tmp_path)["flops"] == products * 2 * 2 * 4 * 128 * 128 * 64


def fused():
    program = Program()
    x = program.parameter("f32 100")
    x = program.add("a", "add", "f32 100", x, x, scope="one")
    x = program.add("b", "multiply", "f32 100", x, x, scope="two")
    program.add("c", "subtract", "f32 100", x, x, scope="two")
    program.begin()
    x = program.parameter("f32 100")
    program.add("op", "fusion", "f32 100", x, scope="two", fields=[(11, "kLoop"), (38, packed(1))])
    return program


def test_a_fusions_cost_goes_to_the_scopes_inside_it(tmp_path):
    path = fused().on_gpu({"op": [2]}, steps=1).write(tmp_path)
    scopes = by(ask("ops", path, "--by", "scope").ops, "scope")
    assert pick(scopes["one"], "flops", "self_ms") == exactly((100, 0))
    assert pick(scopes["two"], "flops", "self_ms") == exactly((200, 2))
    nodes = ask("tree", path).tree
    assert [pick(n, "node", "level", "parent", "flops") for n in nodes] == [
        ("jit_step(7)", "program", None, 300),
        ("loop fusion", "category", 0, 300),
        ("op", "op", 1, 300),
        *((name, "fused", 2, exactly(100)) for name in "abc"),
    ]


def mixed(**plane):
    """On an A100, the product is at half of its roof and the sum at a tenth of its own."""
    program = Program()
    x = program.call("__cublas$gemm", SIZE, SIZE, SIZE, config=GEMM)
    program.add("sum", "add", SIZE, x, x)
    program.add("mystery", "custom-call", SIZE, x, fields=[(28, "my_kernel")])
    return program.on_gpu({"op": [PRODUCT_MS], "sum": [SUM_MS], "mystery": [1]}, **plane)


PRODUCT_MS, SUM_MS = 2 * 2 * 4096**3 / 312e9, 10 * 6 * 4096**2 / 1555e6


def test_the_roofline_ranks_by_saving_and_says_what_it_leaves_out(tmp_path):
    path = mixed(**A100).write(tmp_path)
    answer = ask("roofline", path)
    assert [pick(r, "op", "bound", "efficiency", "step_saving_ms") for r in answer.roofline] == [
        ("sum", "memory", approx(0.1), approx(0.9 * SUM_MS)),
        ("op", "compute", approx(0.5), approx(0.5 * PRODUCT_MS)),
        ("mystery", None, None, None),
    ]
    assert answer.roofline[1]["intensity"] == approx(4096 / 3)
    step_ms, flops = PRODUCT_MS + SUM_MS + 1, 2 * 4096**3 + 4096**2
    assert f"{100 / step_ms:.1f}%" in answer.caveats["cost-unknown"]["message"]
    assert column(answer.steps, "flop_utilization") == approx([flops / step_ms / 312e9] * 3)
    assert pick(summary(path), "step_flops", "flop_utilization") == approx(
        (flops, flops / 10 / 312e9)
    )
    assert column(ask("tree", path, "--depth", 2).tree, "node")[1:] == ["add", "custom-call"]


def test_where_peaks_come_from(tmp_path):
    def roof(*options, **plane):
        rows = by(ask("roofline", mixed(**plane).write(tmp_path), *options).peaks, "precision")
        return pick(rows["16-bit"], "tflop_per_s", "gb_per_s") if rows else None

    assert roof() is None
    assert roof(**A100) == (312, 1555)
    assert roof(gpu_device_name="NVIDIA A10") == (125, 600)
    assert roof(gpu_device_name="NVIDIA RTX A1000") is None
    stated = {
        "core_count": 108,
        "clock_rate": 10**6,
        "compute_cap_major": 8,
        "memory_bandwidth": 10**12,
    }
    assert roof(**A100, **stated) == (312, 1000)
    assert roof("--peak-flops", "2T", "--peak-bandwidth", "5e10", **A100) == (2, 50)
    assert "312T" in refusal("roofline", tmp_path, "--peak-flops", "312", status=2)


@pytest.mark.parametrize(
    ("operator", "shapes", "scalars", "flops"),
    [
        ("bmm", [[3, 4, 5], [3, 5, 6]], [], 2 * 3 * 4 * 5 * 6),
        ("addmm", [[6], [4, 5], [5, 6]], [], 2 * 4 * 5 * 6),
        ("mm", [[], []], [], None),
        ("linear", [[4, 5], [6, 5]], [], None),
        (
            "cudnn_convolution",
            [[2, 8, 9, 9], [6, 4, 3, 3]],
            ["", "", "[1, 1]", "[2, 2]", "[1, 1]"],
            2 * 2 * 6 * 25 * 36,
        ),
        ("cudnn_convolution", [[2, 8, 9, 9], [6, 4, 3, 3]], [], None),
        (
            "_flash_attention_forward",
            [[2, 64, 4, 8]] * 3,
            [""] * 8 + ["True"],
            2 * 2 * 4 * 64 * 64 * 8,
        ),
    ],
)
def test_a_pytorch_operator_with_two_kernels(tmp_path, operator, shapes, scalars, flops):
    trace = Trace()
    recorded = {
        "Input Dims": shapes,
        "Input type": ["c10::BFloat16"] * 3,
        "Concrete Inputs": scalars,
    }
    trace.add("cpu_op", f"aten::{operator}", 0, 50, args=recorded)
    for i in range(2):
        trace.launch(10 + 10 * i)
        trace.kernel(f"kernel_{i}", 100 + 100 * i, 50)
    assert column(ask("ops", trace.write(tmp_path)).ops, "flops") == [flops]


def test_a_tpu_kernel_that_states_no_cost_is_unknown_and_not_free(tmp_path):
    space = Space()
    space.tpu_op("kernel", 0, 3, "custom-call", flops=0, bytes_accessed=0)
    space.tpu_op("fusion", 3, 1, flops=10, bytes_accessed=20)
    path = space.write(tmp_path)
    assert column(ask("ops", path).ops, "flops") == [None, 10]
    assert summary(path)["unknown_cost_fraction"] == 0.75


def test_a_neighbourhood_as_text_and_as_a_graph(tmp_path):
    program = fused()
    x = program.add('q"\\&<b>', "negate", "f32 100", program.count)
    program.add("far", "negate", "f32 100", x)
    path = program.on_gpu({"op": [2]}).write(tmp_path)
    lines = run("hlo", path, "--op", "op", "--depth", 1).stdout.splitlines()
    assert [line.split(" = ")[0] for line in lines] == ["  %p4", "> %op", '  %q"\\&<b>']
    assert lines[1].endswith("// 3 x 2.00 ms")
    dot = run("hlo", path, "--op", "op", "--dot", "--open-fusions").stdout
    graph = json.loads(subprocess.check_output(["dot", "-Tjson"], input=dot, text=True))
    drawn = [
        [op["text"] for op in node["_ldraw_"] if "text" in op]
        for node in graph["objects"]
        if "nodes" not in node
    ]
    assert sorted(texts[0] for texts in drawn) == [
        "a",
        "b",
        "c",
        "far",
        "op",
        "p0",
        "p4",
        'q"\\&<b>',
    ]
    assert ["op", "loop fusion f32[100]", "two", "3 x 2.00 ms"] in drawn
    assert "no op absent" in refusal("hlo", path, "--op", "absent")


def check_other_analyses(path, total_ms):
    """Those that show time still show all of it, and the others still answer."""
    assert total(ask("report", path).top_ops, "self_ms") == total_ms
    roots = [node for node in ask("tree", path, "--by", "scope").tree if node["depth"] == 0]
    assert total(roots, "time_ms") == total_ms
    for analysis, *options in (["memory"], ["hlo"], ["stacks", "--by", "source"]):
        assert run(analysis, path, *options).returncode == 0


def test_cyclic_hlo_costs_only_its_own_details(tmp_path):
    program = Program()
    program.add("op", "fusion", "f32 8", 1, 99, fields=[(38, packed(1))])
    program.add(
        "loop",
        "while",
        "f32 8",
        2,
        config={"known_trip_count": {"n": "3"}},
        fields=[(38, packed(1, 1))],
    )
    path = program.on_gpu({"op": [1], "loop": [2]}).write(tmp_path)
    assert [pick(op, "self_ms", "flops") for op in ask("ops", path).ops] == [(6, None), (3, None)]
    check_other_analyses(path, 9)
    assert run("hlo", path, "--op", "op", "--dot", "--open-fusions").stdout.startswith("digraph")


@pytest.mark.parametrize("seed", range(20))
def test_mangled_hlo_never_costs_the_times(tmp_path, seed, monkeypatch):
    rng, program = random.Random(seed), fused()
    data = bytearray(program.proto())
    for _ in range(3):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 127, 255])
    monkeypatch.setattr(program, "proto", lambda: bytes(data))
    path = program.on_gpu({"op": [2]}).write(tmp_path)
    assert total(ask("ops", path).ops, "self_ms") == 6
    check_other_analyses(path, 6)


def test_library_attention_in_a_window_or_packed(tmp_path):
    def flops(target, config):
        program = Program()
        program.call(target, "bf16 1 128 1 64", *["bf16 1 128 1 64"] * 3, config=config)
        return only_op(program, tmp_path)["flops"]

    in_window = 4 * 64 * sum(min(position + 1, 16) for position in range(128))
    cudnn = {"intermediate_tensor_shape": {"dimensions": [1, 1, 128, 128]}, "mask_type": "CAUSAL"}
    assert flops("__cudnn$fmhaSoftmax", cudnn | {"sliding_window_length": 16}) == in_window
    assert flops("__cudnn$fmhaSoftmax", cudnn | {"max_seg_per_batch": 4}) is None
    engine = "te_fused_attn_forward_ffi"
    assert flops(engine, "{mask_type = 2 : i64, window_size_left = 15 : i64}") == in_window
    assert flops(engine, "{mask_type = 3 : i64, max_segments_per_seq = 4 : i64}") is None


@pytest.mark.parametrize(
    ("device", "left", "right", "precision", "peak"),
    [
        ("NVIDIA B200", "f4e2m1fn", "f4e2m1fn", "4-bit", 9000),
        ("NVIDIA B200", "f4e2m1fn", "bf16", "16-bit", 2250),
        ("NVIDIA A100", "s8", "s8", "8-bit", 624),
        ("NVIDIA A100", "f8e4m3fn", "f8e4m3fn", "16-bit", 312),
    ],
)
def test_a_product_is_held_against_the_units_that_run_it(
    tmp_path, device, left, right, precision, peak
):
    program, size = Program(), "8192 8192"
    program.call("__cublas$gemm", f"bf16 {size}", f"{left} {size}", f"{right} {size}", config=GEMM)
    path = program.on_gpu({"op": [4]}, gpu_device_name=device).write(tmp_path)
    (row,) = ask("roofline", path).roofline
    assert pick(row, "precision", "efficiency") == (precision, approx(2 * 8192**3 / 4e9 / peak))


@pytest.mark.parametrize(
    ("name", "given", "gotten", "algorithm", "bus"),
    [
        ("allreduce", 1, 1, 1, 2 * 7 / 8),
        ("_allgather_base", 1, 8, 8, 7),
        ("_reduce_scatter_base", 8, 1, 8, 7),
        ("all_to_all", 8, 8, 8, 7),
        ("gather", 1, 8, 8, 7),
        ("scatter", 8, 1, 8, 7),
        ("broadcast", 1, 1, 1, 1),
        ("reduce", 1, 1, 1, 1),
    ],
)
def test_bandwidths_are_those_of_nccl_tests(tmp_path, name, given, gotten, algorithm, bus):
    """The first of eight ranks gives and gets so many megabytes, in a millisecond."""
    trace = Trace()
    trace.launch(0)
    recorded = {"Collective name": name, "dtype": "Byte", "Group size": 8}
    recorded |= {"In msg nelems": given * 10**6, "Out msg nelems": gotten * 10**6}
    trace.kernel("ncclDevKernel_Generic", 10, 1000, args=recorded)
    (row,) = ask("collectives", trace.write(tmp_path)).collectives
    assert pick(row, "algorithm_gb_per_s", "bus_gb_per_s") == approx((algorithm, bus))
