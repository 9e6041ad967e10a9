"""Usage: python -m planted.torch_jobs PLANS [RANK RANKS PORT]"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from planted.plan import Job, read_plans, run

ON_GPU = torch.cuda.is_available()
WIDTH, ROWS = (4096, 64) if ON_GPU else (256, 16)
PLACE: dict[str, Any] = {"device": "cuda", "dtype": torch.bfloat16} if ON_GPU else {}
MODELS: dict[str, Callable[[], Any]] = {
    "perceptron": lambda: nn.Sequential(
        *(part for _ in range(4) for part in (nn.Linear(WIDTH, WIDTH), nn.GELU()))
    ),
    "attention": lambda: nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, 0, batch_first=True),
    "recurrent": lambda: nn.LSTM(WIDTH, WIDTH // 2, batch_first=True),
    "convolution": lambda: nn.Sequential(nn.Conv1d(128, 256, 3), nn.ReLU(), nn.Conv1d(256, 64, 3)),
}


def graphed(train: Callable[[int], Any]) -> Callable[[int], Any]:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            train(0)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = train(0)

    def replay(_longer: int) -> Any:
        graph.replay()
        return loss

    return replay


class Profiler:
    def __init__(self, rank: int) -> None:
        self.rank = rank

    @contextmanager
    def capture(self, folder: str) -> Iterator[None]:
        torch.compiler.reset()
        Path(folder).mkdir(parents=True, exist_ok=True)
        with torch.profiler.profile(
            schedule=lambda _: torch.profiler.ProfilerAction.RECORD, record_shapes=True
        ) as self.profile:
            yield
        self.profile.export_chrome_trace(f"{folder}/{self.rank}.json")

    @contextmanager
    def mark_step(self, _kind: str, _number: int) -> Iterator[None]:
        yield
        self.profile.step()


def make_job(name: str, graphs: bool, rank: int, ranks: int) -> Job:
    model = MODELS[name]().to(**PLACE)
    if ranks > 1:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    compiled = torch.compile(model, backend="aot_eager", dynamic=False)
    batch = torch.randn(ROWS, 128, WIDTH, **PLACE)

    def train(longer: int) -> Any:
        optimizer.zero_grad()
        if longer:
            output = compiled(torch.ones(8 + longer % 20, 128, WIDTH, **PLACE))
        else:
            output = model(batch)
        loss = (output[0] if isinstance(output, tuple) else output).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    def wait(_loss: Any) -> None:
        if ON_GPU:
            torch.cuda.synchronize()

    annotate, profiler = torch.profiler.record_function, Profiler(rank)
    step = graphed(train) if graphs else train
    return Job(annotate, profiler.mark_step, profiler.capture, step, wait, rank, ranks)


def join_ranks(rank: int, ranks: int, port: int) -> None:
    if ranks > 1:
        address = f"tcp://127.0.0.1:{port}"
        torch.distributed.init_process_group("gloo", address, rank=rank, world_size=ranks)


def main() -> None:
    rank, ranks, port = map(int, sys.argv[2:] or (0, 1, 0))
    torch.set_num_threads(1)
    torch._dynamo.config.recompile_limit = 100
    join_ranks(rank, ranks, port)
    job_of = functools.cache(make_job)
    for plan in read_plans(sys.argv[1]):
        run(plan, job_of(plan.model, plan.graphs, rank, ranks))


if __name__ == "__main__":
    main()
