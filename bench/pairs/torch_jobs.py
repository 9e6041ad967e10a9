"""Usage: python -m pairs.torch_jobs PAIRS RANK RANKS PORT"""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from pairs.pair import Pair, median_seconds, read_pairs, run
from planted.plan import Job
from planted.torch_jobs import Profiler, join_ranks

CORES = sorted(os.sched_getaffinity(0))


def apply_block(block: str, parts: Any, x: Any) -> Any:
    if block == "perceptron":
        return parts[1](nn.functional.gelu(parts[0](x)))
    if block == "gated":
        return parts[0](x).sigmoid() * parts[1](x).tanh()
    return parts[1]((parts[0](x) @ x.transpose(1, 2) / 16).softmax(-1) @ x)


def make_training(pair: Pair, fixed: bool, rank: int, rows: int) -> Callable[[], Any]:
    class Model(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.embed = nn.Linear(pair.width, pair.width)
            self.layers = nn.ModuleList(
                nn.ModuleList(nn.Linear(pair.width, pair.width) for _ in range(2))
                for _ in range(pair.layers)
            )

        def forward(self, x: Any) -> Any:
            x = self.embed(x)
            for layer, parts in enumerate(self.layers):
                with torch.profiler.record_function(f"layer_{layer}"):
                    for _ in range(pair.repeats(layer, fixed)):
                        x = x + apply_block(pair.block, parts, x) / 8
            return x

    model = nn.parallel.DistributedDataParallel(Model()) if pair.kind == "straggler" else Model()
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    batch = torch.randn(rows * pair.batches(rank, fixed), 128, pair.width)

    def train() -> Any:
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return train


def with_collective(pair: Pair, rank: int) -> list[Callable[[], Any]]:
    """Returns training followed by an all-reduce, and training beside it.

    Over loopback a transfer is itself work for a core, so it overlaps only if a core is free.
    Rank 0 therefore computes on one core, and the other carries the transfer for both ranks.
    Rank 1 shares that core, so it trains on a very small batch.
    """
    os.sched_setaffinity(0, [CORES[rank]])
    train = make_training(pair, False, rank, 1 if rank else 8)
    probe = torch.zeros(2**20)
    ratio = median_seconds(train) / median_seconds(lambda: torch.distributed.all_reduce(probe))
    length = torch.tensor(round(pair.size * ratio * len(probe)))
    torch.distributed.broadcast(length, 0)
    message = torch.zeros(int(length))

    def blocking() -> None:
        train()
        torch.distributed.all_reduce(message)

    def overlapped() -> None:
        transfer = torch.distributed.all_reduce(message, async_op=True)
        train()
        transfer.wait()

    return [blocking, overlapped]


def make_job(train: Callable[[], Any], rank: int, ranks: int) -> Job:
    annotate, profiler = torch.profiler.record_function, Profiler(rank)
    mark_step, capture = profiler.mark_step, profiler.capture
    return Job(annotate, mark_step, capture, lambda _: train(), lambda _: None, rank, ranks)


def main() -> None:
    rank, ranks, port = map(int, sys.argv[2:])
    pairs = read_pairs(sys.argv[1])
    overlaps = pairs[0].kind == "overlap"
    torch.set_num_threads(1)
    if ranks > 1:
        # Gloo's threads stay on the core on which they were started.
        os.sched_setaffinity(0, [CORES[1 if overlaps else rank]])
    join_ranks(rank, ranks, port)
    for pair in pairs:
        if overlaps:
            sides = with_collective(pair, rank)
        else:
            sides = [make_training(pair, fixed, rank, 3) for fixed in (False, True)]
        run(pair, *(make_job(train, rank, ranks) for train in sides))


if __name__ == "__main__":
    main()
