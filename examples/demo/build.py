"""Builds captures.zip, the example that `stepscope demo` shows. Run it after changing this file.

Nothing in it was recorded. It is what PyTorch's profiler would write for a small GPT that four
ranks train with DDP on H100s, with each kernel's time worked out from its FLOPs or its bytes.

`demo` has two faults. One rank reads its batches from a slow disk, and all gradients are reduced in
one bucket after the backward pass. `demo-fixed` has neither.
"""

import json
import math
import random
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RANKS, SLOW_RANK, STEPS = 4, 2, 8
LAYERS, WIDTH, HEADS, ROWS, LENGTH = 8, 2048, 16, 8, 2048
TOKENS, LAYER_WEIGHTS = ROWS * LENGTH, 12 * WIDTH**2
# These rates are for one microsecond, which is the unit of all times here.
PRODUCT_FLOPS, ATTENTION_FLOPS, MEMORY_BYTES, NETWORK_BYTES = 690e6, 520e6, 2.8e6, 45e3
MAIN, AUTOGRAD, COMPUTE, NETWORK = 4100, 4190, 7, 20
GEMM = "nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT"
GPU = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0}


@dataclass
class Op:
    name: str
    shapes: list[list[int]]
    kernel: str
    time: float
    scalars: tuple[str, ...] = ()


def product(rows: int, inner: int, columns: int) -> Op:
    time = 2 * rows * inner * columns / PRODUCT_FLOPS
    return Op("aten::mm", [[rows, inner], [inner, columns]], GEMM, time)


def elementwise(name: str, inputs: int, width: int) -> Op:
    time = 2 * (inputs + 1) * TOKENS * width / MEMORY_BYTES
    kernel = f"vectorized_elementwise_kernel<{name}>"
    return Op(f"aten::{name}", [[TOKENS, width]] * inputs, kernel, time)


def linear(inner: int, columns: int) -> tuple[Op, str, list[Op]]:
    gradients = [product(TOKENS, columns, inner), product(inner, TOKENS, columns)]
    return product(TOKENS, inner, columns), "MmBackward0", gradients


def attention() -> tuple[Op, str, list[Op]]:
    name, heads = "aten::_scaled_dot_product_flash_attention", [ROWS, HEADS, LENGTH, WIDTH // HEADS]
    time = 2 * TOKENS * LENGTH * WIDTH / ATTENTION_FLOPS
    forward = Op(name, [heads] * 3, "flash_fwd_kernel", time, ("0.", "True"))
    rest = ("", "", "", "", "", "0.", "True")
    backward = Op(f"{name}_backward", [heads] * 5, "flash_bwd_kernel", 2.5 * time, rest)
    return forward, "ScaledDotProductFlashAttentionBackward0", [backward]


GELU = (
    elementwise("gelu", 1, 4 * WIDTH),
    "GeluBackward0",
    [elementwise("gelu_backward", 2, 4 * WIDTH)],
)
BLOCK = {
    "Attention": [linear(WIDTH, 3 * WIDTH), attention(), linear(WIDTH, WIDTH)],
    "MLP": [linear(WIDTH, 4 * WIDTH), GELU, linear(4 * WIDTH, WIDTH)],
}


class Rank:
    """One process, with a clock for the host and one for each stream."""

    def __init__(self, number: int) -> None:
        self.number, self.noise = number, random.Random(number)
        self.events: list[dict[str, Any]] = []
        self.now, self.thread = 0.0, MAIN
        self.free = {COMPUTE: 0.0, NETWORK: 0.0}
        self.tape: list[list[tuple[int, str, list[Op]]]] = []

    def add(self, category: str, name: str, start: float, **fields: Any) -> dict[str, Any]:
        usual = {"ph": "X", "cat": category, "name": name, "pid": MAIN, "tid": self.thread}
        self.events.append(usual | {"ts": round(5e9 + start, 3)} | fields)
        return self.events[-1]

    @contextmanager
    def span(self, category: str, name: str, **arguments: Any) -> Iterator[None]:
        start, event = self.now, self.add(category, name, self.now, args=arguments)
        self.now += 3
        yield
        self.now += 3
        event["dur"] = round(self.now - start, 3)

    def launch(self, kernel: str, stream: int, time: float, after: float = 0) -> dict[str, Any]:
        known = {"correlation": len(self.events)}
        with self.span("cuda_runtime", "cudaLaunchKernel", **known):
            start = max(self.free[stream] + 1, self.now + 8, after)
        self.free[stream] = start + time
        shape = {"grid": [132, 1, 1], "block": [384, 1, 1], "device": 0, "stream": stream}
        return self.add(
            "kernel", kernel, start, dur=round(time, 3), pid=0, tid=stream, args=known | shape
        )

    def run(self, op: Op) -> None:
        arguments = {
            "Input Dims": op.shapes + [[]] * len(op.scalars),
            "Input type": ["c10::BFloat16"] * len(op.shapes) + ["Scalar"] * len(op.scalars),
            "Concrete Inputs": [""] * len(op.shapes) + list(op.scalars),
        }
        with self.span("cpu_op", op.name, **arguments):
            self.launch(op.kernel, COMPUTE, op.time * self.noise.gauss(1, 0.01))

    def forward(self, load: float) -> None:
        with self.span(
            "user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
        ):
            self.now += load * self.noise.gauss(1, 0.05)
        with self.span("user_annotation", "DistributedDataParallel.forward"):
            for layer in range(LAYERS):
                self.tape.append([])
                with self.span("python_function", f"nn.Module: Block_{layer}"):
                    for module in BLOCK:
                        self.run_module(module, layer)

    def run_module(self, module: str, layer: int) -> None:
        with self.span("python_function", f"nn.Module: {module}_{layer}"):
            for op, node, gradients in BLOCK[module]:
                flow = len(self.events)
                self.add("fwdbwd", "fwdbwd", self.now, ph="s", id=flow)
                self.run(op)
                self.tape[-1].append((flow, node, gradients))

    def backward_layer(self) -> None:
        self.thread = AUTOGRAD
        for flow, node, gradients in reversed(self.tape.pop()):
            outer = f"autograd::engine::evaluate_function: {node}"
            with self.span("cpu_op", outer), self.span("cpu_op", node):
                self.add("fwdbwd", "fwdbwd", self.now - 3, ph="f", id=flow, bp="e")
                for op in gradients:
                    self.run(op)

    def reduce(self, weights: int) -> dict[str, Any]:
        """Starts an all-reduce. Its length is not known until every rank has."""
        about = {"Collective name": "allreduce", "In msg nelems": weights, "dtype": "BFloat16"}
        about |= {"Out msg nelems": weights, "Group size": RANKS, "Process Group Name": "0"}
        with self.span("cpu_op", "record_param_comms", **about):
            name = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
            kernel = self.launch(name, NETWORK, 0, after=self.free[COMPUTE] + 2)
        kernel["args"] |= about
        return kernel

    def update(self) -> None:
        self.thread = MAIN
        self.free[COMPUTE] = self.free[NETWORK]
        with self.span("user_annotation", "Optimizer.step#AdamW.step"):
            weights = [[LAYERS * LAYER_WEIGHTS]]
            time = 14 * LAYERS * LAYER_WEIGHTS / MEMORY_BYTES
            self.run(Op("aten::_fused_adamw_", weights * 4, "multi_tensor_apply_kernel", time))
        with self.span("cpu_op", "aten::item"), self.span("cuda_runtime", "cudaStreamSynchronize"):
            self.now = self.free[COMPUTE]


def all_reduce(ranks: list[Rank], weights: int) -> None:
    kernels = [rank.reduce(weights) for rank in ranks]
    sent = 2 * weights * 2 * (RANKS - 1) / RANKS
    end = max(rank.free[NETWORK] for rank in ranks) + sent / NETWORK_BYTES
    for rank, kernel in zip(ranks, kernels, strict=True):
        kernel["dur"], rank.free[NETWORK] = round(end - rank.free[NETWORK], 3), end


def train(fixed: bool) -> list[Rank]:
    ranks = [Rank(number) for number in range(RANKS)]
    for step in range(100, 100 + STEPS):
        starts = [rank.now for rank in ranks]
        for rank in ranks:
            rank.now += 5
            rank.forward(load=34_000 if rank.number == SLOW_RANK and not fixed else 150)
        for _ in range(LAYERS):
            for rank in ranks:
                rank.backward_layer()
            if fixed:
                all_reduce(ranks, LAYER_WEIGHTS)
        if not fixed:
            all_reduce(ranks, LAYERS * LAYER_WEIGHTS)
        for rank, start in zip(ranks, starts, strict=True):
            rank.update()
            rank.add(
                "user_annotation", f"ProfilerStep#{step}", start, dur=math.ceil(rank.now - start)
            )
            rank.now += 10
    return ranks


def main() -> None:
    with zipfile.ZipFile(Path(__file__).with_name("captures.zip"), "w") as archive:
        for name, fixed in (("demo", False), ("demo-fixed", True)):
            for rank in train(fixed):
                trace = {
                    "schemaVersion": 1,
                    "deviceProperties": [GPU | {"numSms": 132}],
                    "distributedInfo": {
                        "backend": "nccl",
                        "rank": rank.number,
                        "world_size": RANKS,
                    },
                    "baseTimeNanoseconds": 1_790_000_000 * 10**9,
                    "traceEvents": rank.events,
                }
                member = zipfile.ZipInfo(f"{name}/rank{rank.number}.json")
                archive.writestr(member, json.dumps(trace), zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()
