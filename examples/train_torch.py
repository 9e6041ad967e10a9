"""Trains a small network with PyTorch and profiles a few steps.

python examples/train_torch.py logs/ --loader-ms 15
stepscope logs/
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn, profiler

WIDTH = 256
BATCH = 128

Step = Callable[[torch.Tensor], None]


def batches(delay_ms: float, device: str) -> Iterator[torch.Tensor]:
    while True:
        time.sleep(delay_ms / 1000)
        yield torch.randn(BATCH, WIDTH).to(device)


def as_cuda_graph(step: Step, slot: torch.Tensor) -> Step:
    """A graph reads the memory that it was recorded with, so each batch is copied to `slot`."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step(slot)  # Libraries initialize on their first call, which a graph cannot record.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(slot)

    def replay(batch: torch.Tensor) -> None:
        slot.copy_(batch)
        graph.replay()

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small network and profile it.")
    parser.add_argument("logdir", type=Path, help="where the profile goes")
    parser.add_argument("--steps", type=int, default=4, help="steps to profile")
    parser.add_argument("--loader-ms", type=float, default=0, help="make the loader this slow")
    parser.add_argument("--cuda-graph", action="store_true", help="replay each step as a graph")
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
    model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = batches(args.loader_ms, device)
    warmup_steps = 2

    def train_step(batch: torch.Tensor) -> None:
        loss = nn.functional.mse_loss(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    step = as_cuda_graph(train_step, next(loader)) if args.cuda_graph else train_step
    with profiler.profile(
        schedule=profiler.schedule(wait=0, warmup=warmup_steps, active=args.steps, repeat=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(args.logdir), "laptop"),
        record_shapes=True,
        with_stack=True,
    ) as session:
        for _ in range(warmup_steps + args.steps):
            with profiler.record_function("load_batch"):
                batch = next(loader)
            step(batch)
            session.step()
    print(session.key_averages().table(sort_by="self_cpu_time_total", row_limit=8))


if __name__ == "__main__":
    main()
