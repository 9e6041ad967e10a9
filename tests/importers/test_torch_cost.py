"""The costs of PyTorch's operators, against arithmetic and against TraceLens."""

import json
import random
import re

import pytest
from pytest import approx

from support.operators import FP4, FP8, H100, Job, tensor, tensors
from support.program import ROOT, SAMPLES, ask, by, column, needs_samples, pick, total

FLOAT, LONG, BYTE = {"kind": "float"}, {"kind": "long int"}, {"kind": "signed char"}
ONE = tensor(kind="float")


def cost(folder, name, *arguments, **options):
    (op,) = ask("ops", Job().call(name, *arguments, **options).write(folder)).ops
    return pick(op, "flops", "bytes")


def starts(sequences):
    return tensor(sequences + 1, kind="int")


X, ROW, INDEX = tensor(8, 32), tensor(32), tensor(5, **LONG)
EIGHT, ITS_WEIGHTS = tensor(8, 32, kind=FP8), tensor(32, 16, kind=FP8)
CASES = {
    "broadcast": (("aten::mul", tensor(8, 1), ROW), 256, 16 + 64 + 512),
    "expanded": (("aten::add", X, tensor(8, 32, strides=[0, 1]), 1), 256, 512 + 64 + 512),
    "promoted": (("aten::mul", X, tensor(32, **FLOAT)), 256, 512 + 128 + 1024),
    "by a number": (("aten::mul", X, tensor(kind="double")), 256, 512 + 8 + 512),
    "in place": (("aten::mul_", X, tensor(32, **FLOAT)), 256, 512 + 128 + 512),
    "with out": (("aten::exp", X, tensor(0, **FLOAT)), 256, 512 + 1024),
    "comparison": (("aten::gt", X, 0), 256, 512 + 256),
    "cast": (("aten::copy_", tensor(8, 32, **FLOAT), X, False), 0, 1024 + 512),
    "fill": (("aten::fill_", X, 0.5), 0, 512),
    "dropout": (("aten::native_dropout", X, 0.1, True), 256, 512 + 512 + 256),
    "sum": (("aten::sum", X, [-1], True, 6), 256, 512 + 8 * 4),
    "sum of all": (("aten::sum", X, None), 256, 512 + 2),
    "max": (("aten::max", X, 0, False), 256, 512 + 32 * 10),
    "softmax to floats": (("aten::_softmax", X, -1, True), 5 * 256, 512 + 1024),
    "layer norm": (("aten::native_layer_norm", X, [32], ROW, ROW, 1e-5), 5 * 256, 1024 + 128),
    "loss": (("aten::nll_loss_forward", X, tensor(8, **LONG), None, 1, -100), 8, 8 * 10),
    "rows of a table": (("aten::index_select", tensor(10**6, 32), 0, INDEX), 0, 40 + 2 * 320),
    "scaled": (
        ("aten::_scaled_mm", EIGHT, ITS_WEIGHTS, ONE, ONE, None, None, 15, False),
        2 * 8 * 32 * 16,
        256 + 512 + 8 + 256,
    ),
    "fp4": (
        ("aten::_scaled_mm", tensor(8, 32, kind=FP4), tensor(32, 16, kind=FP4), *[None] * 4, 15),
        2 * 8 * 64 * 16,
        256 + 512 + 256,
    ),
    "int8": (("aten::_int_mm", tensor(8, 32, **BYTE), tensor(32, 16, **BYTE)), 8192, 768 + 512),
    "experts": (
        ("aten::_grouped_mm", X, tensor(4, 32, 16), starts(3)),
        2 * 8 * 32 * 16,
        512 + 4096 + 16 + 256,
    ),
    "experts' gradients": (
        ("aten::_grouped_mm", X, tensor(32, 16), starts(3)),
        2 * 8 * 32 * 16,
        512 + 1024 + 16 + 4 * 256,
    ),
    "vllm": (("_C::cutlass_scaled_mm", tensor(8, 16), EIGHT, ITS_WEIGHTS, ONE, ONE), 8192, 1032),
    "inductor": (("triton_poi_fused_add_mul_0", X, ROW, X, 256), 2 * 256, 512 + 64 + 512),
    "inductor's reduction": (("triton_red_fused_sum_1", X, tensor(8), 7, 8, 32), 256, 512 + 16),
    "inductor's lookup": (
        ("triton_poi_fused_embedding_2", tensor(8, **LONG), tensor(10**6, 32), X, 256),
        0,
        64 + 512 + 512,
    ),
    "inductor's product": (
        ("triton_tem_fused_mm_3", tensor(2, 4, 32), tensor(16, 32), tensor(8, 16), 1, 1, 1),
        2 * 8 * 32 * 16,
        512 + 1024 + 256,
    ),
    "flex attention": (("triton_tem_fused_flex_attention_0", X, X, X), None, None),
    "indices not recorded": (("aten::index", X, None), None, None),
    "list too long to record": (("aten::_foreach_add_", tensors(), tensors(), 1), None, None),
}


@pytest.mark.parametrize(("call", "flops", "size"), CASES.values(), ids=CASES)
def test_an_operator(tmp_path, call, flops, size):
    assert cost(tmp_path, *call) == (flops, size)


def test_the_type_of_a_list_is_in_its_kernels_name(tmp_path):
    weights, fused = tensors([10, 9], [10]), "multi_tensor_apply_kernel<Metadata<4>, {}, 4> >(int)"
    adam = ["aten::_fused_adamw_", *[weights] * 4, tensors(), tensors([], []), 0.1]
    assert cost(tmp_path, *adam, kernel=fused.format("FusedAdamMathFunctor<float"))[1] == 7 * 400
    kernel = fused.format("BinaryOpListAlphaFunctor<c10::BFloat16")
    assert cost(tmp_path, "aten::_foreach_add_", weights, weights, 1, kernel=kernel) == (100, 600)
    kernel = "void at::native::CatArrayBatchedCopy<at::native::OpaqueType<2u>, unsigned int, 4>()"
    assert cost(tmp_path, "aten::cat", weights, 0, kernel=kernel) == (0, 400)
    assert cost(tmp_path, "aten::cat", weights, 0) == (0, None)


def test_the_size_of_a_long_list_is_in_its_kernels_grids(tmp_path):
    kernel = "multi_tensor_apply_kernel<TensorListMetadata<4>, FusedAdamMathFunctor<float, 4> >()"
    adam, weights = ["aten::_fused_adam_", *[tensors()] * 6, 0.1], (320 + 320 + 60) * 65536
    assert cost(tmp_path, *adam, kernel=kernel, blocks=[320, 320, 60]) == (
        14 * weights,
        28 * weights,
    )
    assert cost(tmp_path, *adam, kernel=kernel, blocks=[0]) == (None, None)
    # A hundred step counters would pass for 52 MB.
    job = Job(H100).call("aten::_foreach_add_", tensors(), 1, kernel=kernel, blocks=[100], us=3)
    assert column(ask("ops", job.write(tmp_path)).ops, "bytes") == [None]


def test_on_a_cpu_nested_operators_count_once(tmp_path):
    job = Job()
    known = {"Input Dims": [[100], [100]], "Input type": ["float", "float"]}
    lists = {"Input Dims": [[[100]], [[100]]], "Input type": ["TensorList"] * 2}
    job.add("cpu_op", "aten::mul", 0, 50, args=known)
    job.add("cpu_op", "aten::copy_", 10, 10, args=known)
    job.add("cpu_op", "aten::_foreach_add_", 100, 50, args=lists)
    job.add("cpu_op", "aten::add_", 110, 30, args=known)
    ops = ask("ops", job.write(tmp_path)).ops
    assert (total(ops, "flops"), total(ops, "bytes")) == (200, 2400)


@pytest.mark.parametrize("seed", range(3))
def test_senseless_arguments_cost_only_their_costs(tmp_path, seed):
    rng, job = random.Random(seed), Job(H100)
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("torch_cost/*.cc"))
    names = sorted(set(re.findall(r"[\w:]+", " ".join(re.findall(r'"[\w: ]+"', sources)))))
    assert len(names) > 200, "the sources of the cost formulas have moved"
    names += ["triton_poi_fused_add_0", "triton_red_fused_sum_0", "triton_tem_fused_bmm_0"]

    def argument():
        sizes = rng.choices([0, 1, 2, 64, -1, 10**18, 1e308], k=rng.randrange(5))
        kind = rng.choice(["float", "int", FP4, "?"])
        scalar = rng.choice([0, 1, -1, 7, -(2**63), True, False, None])
        return rng.choice([tensor(*sizes, kind=kind)] * 3 + [tensors(sizes), sizes, scalar, scalar])

    for name in names * 5:
        job.call(name, *(argument() for _ in range(rng.randrange(20))))
    rows = ask("roofline", job.write(tmp_path)).roofline
    assert total(rows, "time_ms") == approx(0.1 * 5 * len(names))
    assert all(0 <= (row["efficiency"] or 0) <= 1 and (row["flops"] or 0) >= 0 for row in rows)


def scores(queries, keys, before, after, aligns_ends):
    """Counted one by one."""
    shift = keys - queries if aligns_ends else 0
    if queries == keys and after == 0 and not 0 <= before < keys:
        return queries * keys / 2
    return sum(
        (before < 0 or key >= query + shift - before)
        and (after < 0 or key <= query + shift + after)
        for query in range(queries)
        for key in range(keys)
    )


@pytest.mark.parametrize("seed", range(5))
def test_masks_in_every_backend(tmp_path, seed):
    rng, job, truth = random.Random(seed), Job(), {}
    for number in range(30):
        queries = rng.randint(1, 20)
        keys = rng.choice([queries, rng.randint(1, 20)])
        before, after = (rng.choice([-1, rng.randint(0, 25)]) for _ in range(2))
        causal = rng.random() < 0.5
        # Six heads of queries share two of keys, and values are narrower than keys.
        q, k, v = tensor(3, queries, 6, 16), tensor(3, keys, 2, 16), tensor(3, keys, 2, 8)
        first = [tensor(3, *each.shape[2:0:-1], each.shape[3]) for each in (q, k, v)]
        window, gap = (causal, before, after), [None] * 2
        flash = scores(queries, keys, before, 0 if causal else after, True)
        public = scores(queries, keys, -1, 0 if causal else -1, False)
        from_end = scores(queries, keys, -1, 0 if causal else -1, True)
        lengths = [*gap, queries, keys]
        calls = {
            "aten::_flash_attention_forward": (
                [q, k, v, *lengths, 0.0, causal, False, 0.25, before, after],
                flash,
            ),
            "aten::_flash_attention_backward": (
                [q, q, k, v, q, ONE, *lengths, 0.0, causal, *gap, 0.25, before, after],
                flash,
            ),
            "aten::_efficient_attention_forward": (
                [q, k, v, None, *lengths, 0.0, 2 * causal, True],
                from_end,
            ),
            "aten::_efficient_attention_backward": (
                [q, q, k, v, None, q, *lengths, ONE, 0.0, *gap, int(causal), False],
                public,
            ),
            "aten::_cudnn_attention_forward": ([*first, None, *lengths, True, 0.0, causal], public),
            "flash_attn::_flash_attn_forward": ([q, k, v, 0.0, 0.25, *window, 0.0], flash),
            "flash_attn::_flash_attn_backward": (
                [q, q, k, v, q, ONE, q, k, v, 0.0, 0.25, *window, 0.0, None, False],
                flash,
            ),
            "flash_attn_3::fwd": ([q, k, v, *[None] * 20, 0.25, *window, 0, 0.0, True], flash),
            "aiter::fmha_v3_fwd": ([q, k, v, 0.0, 0.25, *window, True, False, 1], flash),
        }
        for name, (arguments, count) in calls.items():
            job.add("user_annotation", f"{number} {name}", job.host, 10)
            job.call(name, *arguments)
            widths = 3 * 16 + 2 * 8 if name.endswith("backward") else 16 + 8
            truth[f"{number} {name}"] = 2 * 3 * 6 * count * widths
    assert {op["scope"]: op["flops"] for op in ask("ops", job.write(tmp_path)).ops} == truth


def packed(folder, lengths, causal=False):
    rows, longest, lists = tensor(sum(lengths), 4, 64), max(lengths), [starts(len(lengths))] * 2
    common = [rows, rows, rows, *lists, longest, longest, 0.0]
    flops, _ = cost(folder, "aten::_flash_attention_forward", *common, causal, False)
    library = cost(folder, "flash_attn::_flash_attn_varlen_forward", *common, 0.1, causal, -1, -1)
    assert library[0] == flops
    return flops


def test_packed_sequences(tmp_path):
    assert packed(tmp_path, [512] * 128) == 128 * 4 * 4 * 512 * 512 * 64
    assert packed(tmp_path, [512] * 128, causal=True) == 128 * 2 * 4 * 512 * 512 * 64
    assert packed(tmp_path, [4000] + [10] * 400) is None


@pytest.mark.parametrize("seed", range(10))
def test_packed_sequences_are_near_the_truth_or_unknown(tmp_path, seed):
    rng = random.Random(seed)
    lengths = [rng.randint(1000 - 100 * seed, 1000) for _ in range(rng.randint(2, 30))]
    truth = approx(sum(4 * 4 * 64 * length**2 for length in lengths), rel=0.125)
    assert packed(tmp_path, lengths) in ([truth] if seed < 3 else [truth, None])


def test_a_paged_cache_counts_only_where_its_use_is_known(tmp_path):
    def vllm(tokens, longest_query, longest_key):
        cache, used, pages = tensor(9000, 16, 2, 64), starts(7), tensor(8, 512, kind="int")
        arguments = [tensor(tokens, 4, 64), cache, cache, *[None] * 4, starts(8), *[None] * 3, used]
        arguments += [longest_query, longest_key, pages, *[None] * 8, 0.1, True, -1, -1, 0.0]
        return cost(tmp_path, "_vllm_fa3_C::fwd", *arguments)

    assert vllm(800, 100, 100) == (8 * 2 * 4 * 100 * 100 * 64, 800 * 2 * 64 * (4 + 4 + 2 + 2))
    assert vllm(8, 1, 3000) == (None, None)


def test_attention_with_no_recorded_mask_is_unknown(tmp_path):
    assert cost(tmp_path, "aten::_flash_attention_forward", *[tensor(2, 64, 4, 8)] * 3)[0] is None


def test_each_precision_has_its_own_roof(tmp_path):
    job = Job("NVIDIA B200")
    for kind, depth in [(FP4, 4096), (FP8, 8192)]:
        left, right = tensor(8192, depth, kind=kind), tensor(depth, 8192, kind=kind)
        job.call("aten::_scaled_mm", left, right, *[None] * 4, 15, us=2 * 8192**3 / 4000e6)
    rows = by(ask("roofline", job.write(tmp_path)).roofline, "precision")
    assert rows["4-bit"]["efficiency"] == approx(4000 / 9000)
    assert rows["8-bit"]["efficiency"] == approx(4000 / 4500)
    tree = ask("tree", job.write(tmp_path))
    assert set(column(tree.tree, "flop_utilization")) == {None}
    assert "above-16-bit-peak" in tree.caveats


def test_a_copy_over_a_link_has_no_roof(tmp_path):
    job, big = Job(H100), tensor(2**26)
    job.call("aten::copy_", big, big, us=5000, kernel="Memcpy HtoD", category="gpu_memcpy")
    (row,) = ask("roofline", job.write(tmp_path)).roofline
    assert pick(row, "bound", "efficiency") == ("transfer", None)


WITH_SHAPES = [
    "pytorch-models/h100-qwen",
    "pytorch-models/inductor-triton",
    "pytorch-models/mi300-resnet-checkpointed",
    "pytorch-models/norm-layers",
    "pytorch/amd-mi250",
    "pytorch/triton",
    "serving/sglang-prefill",
]


def costed_share(path, but=()):
    ops = ask("ops", path).ops
    ops = [op for op in ops if op["category"] not in ("kernel", "collective")]
    ops = [op for op in ops if not any(word in op["op"] for word in but)]
    known = [op for op in ops if None not in pick(op, "flops", "bytes")]
    return total(known, "self_ms") / total(ops, "self_ms")


@needs_samples
@pytest.mark.parametrize("sample", WITH_SHAPES)
def test_nearly_all_of_a_samples_time_has_a_cost(sample):
    assert costed_share(SAMPLES / sample) > 0.99
    rows = ask("roofline", SAMPLES / sample).roofline
    assert all((row["efficiency"] or 0) <= 1 for row in rows)


@needs_samples
def test_an_old_trace_of_embedding_tables():
    """It records no scalars, so not the width of FBGEMM's tables, and no shapes in lists."""
    unrecorded = ["CppNode", "split_embedding", "bounds_check", "aten::cat"]
    assert costed_share(SAMPLES / "pytorch/two-ranks", but=unrecorded) > 0.99


# Our FLOPs and bytes over TraceLens's, where they differ by more than 1%.
DIFFERENCES = {
    # A copy does no arithmetic. Those in norm-layers read one row for eight, by a stride
    # of zero.
    ("h100-qwen", "aten::copy_"): (0, 1),
    ("norm-layers", "aten::copy_"): (0, 9 / 16),
    # TraceLens takes a sum's result for one element.
    ("norm-layers", "aten::sum"): (1, 144 / 129),
    # Half of these calls have a weight and a bias, each an eighth of the input's size. TraceLens
    # counts six tensors of that size in every call. Backward, we leave out their gradients.
    ("norm-layers", "aten::native_layer_norm"): (5 / 5.75, 2.125 / 2.75),
    ("norm-layers", "aten::native_layer_norm_backward"): (1, 0.943),
    # It counts two tensors here, but the input, its gradient and the result's make three.
    ("norm-layers", "aten::miopen_batch_norm_backward"): (9 / 4, 3 / 2),
}
# TraceLens also lists these, around the operators that launch the kernels.
WRAPPERS = {f"aten::{name}_norm" for name in ("batch", "instance", "layer", "group")}
LAUNCHERS = {"aten::_scaled_dot_product_flash_attention": "aten::_flash_attention_forward"}


@needs_samples
@pytest.mark.parametrize("sample", ["h100-qwen", "norm-layers"])
def test_against_tracelens(sample):
    folder = SAMPLES / "pytorch-models" / sample
    ours = by(ask("ops", folder, "--by", "name").ops, "op")
    for theirs in json.loads((folder / "expected.json").read_text())["costs"]:
        name = theirs["op"]
        if name in WRAPPERS or (sample, name) == ("norm-layers", "aten::add"):  # Run on the host.
            assert name not in ours
            continue
        op = ours[LAUNCHERS.get(name, name)]
        ratios = (op["flops"] / theirs["flops"], op["bytes"] / theirs["bytes"])
        assert op["count"] == theirs["count"]
        assert ratios == approx(DIFFERENCES.get((sample, name), (1, 1)), rel=0.01), name


@needs_samples
def test_misread_attention():
    folder = SAMPLES / "misread"
    assert column(ask("ops", folder / "packed-attention.json").ops, "flops") == [137438953472]
    (row,) = ask("roofline", folder / "sliding-window.json").roofline
    assert (row["flops"] / row["count"], row["efficiency"]) == approx((0.54e12, 0.37), rel=0.02)
