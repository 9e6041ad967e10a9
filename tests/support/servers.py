"""Simulates an LLM server's ranks, and writes their traces. Times are in microseconds."""

import gzip
import json

from support.kineto import Trace
from support.program import SAMPLES

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL"
LAYER = [
    ("rms_norm_kernel", 10),
    ("nvjet_qkv", 60),
    ("flash_fwd_kernel", 80),
    ("nvjet_output", 40),
    ("rms_norm_kernel", 10),
    ("nvjet_router", 10),
    ("fused_moe_kernel", 290),
]
LAYERS = 6
# A step of this model takes 3.2 ms.
MODEL = [("embedding_kernel", 20), *LAYER * LAYERS, ("rms_norm_kernel", 10), ("nvjet_logits", 170)]


def sample_kernels(name):
    """The names and durations of the kernels in a real server's step."""
    (path,) = (SAMPLES / "serving" / name).glob("*.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    kernels = sorted((e for e in events if e.get("cat") == "kernel"), key=lambda e: e["ts"])
    return [(kernel["name"], kernel["dur"]) for kernel in kernels]


def marker(engine, prompts, tokens, decodes, cached):
    """Each of the prompts has that many tokens, and each decoding request that many cached."""
    new = prompts * tokens
    if engine == "sglang":
        mode = "MIXED" if prompts and decodes else "EXTEND" if prompts else "DECODE"
        return f"step[{mode} bs={prompts + decodes}{f' toks={new + decodes}' if prompts else ''}]"
    if engine == "trtllm":
        return f"[Executor] _forward_step: {prompts} ctx reqs, {new} ctx tokens, {decodes} gen reqs"
    if cached is None:
        return f"execute_context_{prompts}({new})_generation_{decodes}({decodes})"
    kv = decodes * cached
    return (
        f"execute_{new + decodes}_context_{prompts}(sq{new}sk{new}sqsq{new * tokens}"
        f"sqsk{new * tokens})_generation_{decodes}(sq{decodes}sk{kv}sqsq{decodes}sqsk{kv})"
    )


class Server:
    """Unless a step says otherwise, the host prepares it while the one before it runs."""

    def __init__(self, ranks=1, engine="vllm"):
        self.engine = engine
        self.traces = [Trace(rank=rank) for rank in range(ranks)]
        self.host = 0
        self.free = [0] * ranks
        self.begun = 0

    def wait_for_gpu(self):
        for trace in self.traces:
            trace.add(
                "cuda_runtime", "cudaStreamSynchronize", self.host, max(self.free) - self.host + 5
            )
        self.host = max(self.free) + 6

    def idle(self, time):
        self.wait_for_gpu()
        self.host += time

    def step(
        self,
        kernels=MODEL,
        *,
        decodes=0,
        prompts=0,
        tokens=0,
        cached=1000,
        scale=1,
        graph=None,
        launch=4,
        schedule=0,
        reduce=2,
        slow=None,
    ):
        """`graph` is the size of the graph that it replays, and `slow(rank, kernel)` a factor."""
        if schedule:
            self.wait_for_gpu()
            for trace in self.traces:
                trace.add("user_annotation", "schedule", self.host, schedule)
            self.host += schedule
        elif self.begun > self.host:
            for trace in self.traces:
                trace.add("cuda_runtime", "cudaEventSynchronize", self.host, self.begun - self.host)
            self.host = self.begun
        start = self.host = self.host + 1
        work = []
        for name, duration in kernels:
            if len(self.traces) > 1 and "norm" in name.lower():
                work.append((ALL_REDUCE, reduce))
            work.append((name, duration * scale))
        for i, (name, duration) in enumerate(work):
            if i == 0 or not graph:
                self.host += 6 + (launch if not graph else 0)
                for trace in self.traces:
                    trace.launch(self.host - 5, "cudaGraphLaunch" if graph else "cudaLaunchKernel")
            starts = [max(free, self.host + 3) for free in self.free]
            self.begun = starts[0] if i == 0 else self.begun
            for rank, trace in enumerate(self.traces):
                end = starts[rank] + duration * (slow(rank, name) if slow else 1)
                self.free[rank] = max(starts) + duration if name == ALL_REDUCE else end
                grid = {"grid": [graph or decodes + prompts * tokens, 1, 1]}
                trace.kernel(name, starts[rank], self.free[rank] - starts[rank], args=grid)
        self.host += 2
        for trace in self.traces:
            text = marker(self.engine, prompts, tokens, decodes, cached)
            trace.add("user_annotation", text, start, self.host - start)
        return self

    def decode(self, count, requests=32, kernels=MODEL, **options):
        for _ in range(count):
            self.step(kernels, decodes=requests, **{"graph": requests} | options)
        return self

    def write(self, folder, name="dp0_pp0_tp{0}_dcp0_ep0_rank{0}.1700000000.pt.trace"):
        for rank, trace in enumerate(self.traces):
            trace.write(folder, name.format(rank))
        return folder
