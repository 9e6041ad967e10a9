"""Runs Gloo jobs of four processes, each with one planted fault. It needs PyTorch.

The argument is a JSON list of cases. A case's folder gets the SDK's run, and in `raw` the flight
recorder's own dumps, which are taken while the ranks wait or after their collectives have failed.
"""

import datetime
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.codecache  # A dump with stacks would import it in every process.
from torch import distributed

import stepscope

RANKS, FAULTY_STEP, STEPS = 4, 6, 10
# These are in seconds.
STALL, TIMEOUT, PATIENCE, CHECKPOINT = 1.5, 4, 7, 3
AT_ONCE = 4


def save_checkpoint() -> None:
    time.sleep(CHECKPOINT)


def train(case: dict[str, Any], rank: int, run: Any) -> None:
    limit = datetime.timedelta(seconds=TIMEOUT)
    pair = [distributed.new_group(ranks, timeout=limit) for ranks in ([0, 1], [2, 3])][rank // 2]
    for step in range(STEPS):
        fault = case["fault"] if (step, rank) == (FAULTY_STEP, case["rank"]) else None
        calls: list[Callable[[int], object]] = [
            lambda size: distributed.all_reduce(torch.ones(size), group=pair),
            lambda size: distributed.all_reduce(torch.ones(4 * size)),
            lambda size: distributed.all_gather(
                [torch.ones(size) for _ in range(RANKS)], torch.ones(size)
            ),
        ]
        place = case["place"]
        if fault == "reordered":
            calls[place - 1], calls[place] = calls[place], calls[place - 1]
        with run.step(step):
            time.sleep(0.05)
            for i, call in enumerate(calls):
                here = fault if i == place else None
                if here == "sleeping":
                    time.sleep(100)
                elif here in ("stopped", "killed"):
                    os.kill(os.getpid(), signal.SIGSTOP if here == "stopped" else signal.SIGKILL)
                elif here == "checkpoint":
                    save_checkpoint()
                if here != "skipped":
                    call(case["size"] if here == "mis-sized" else 256)


def work(case: dict[str, Any], rank: int) -> None:
    folder = Path(case["folder"])
    os.dup2(os.open(folder / f"{rank}.log", os.O_CREAT | os.O_WRONLY), 2)
    distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(seconds=60), RANKS, rank
    )
    distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=TIMEOUT))

    def dump() -> None:
        (folder / f"raw/trace_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())

    timer = threading.Timer(TIMEOUT + 1.5 if case["after_failing"] else TIMEOUT - 1, dump)
    timer.start()
    with stepscope.init("job", root=folder, stall_timeout=STALL) as run:
        try:
            train(case, rank, run)
        finally:
            if timer.is_alive() or case["fault"] == "checkpoint":
                timer.cancel()
                dump()


def start(case: dict[str, Any]) -> list[int]:
    (Path(case["folder"]) / "raw").mkdir(parents=True)
    children = []
    for rank in range(RANKS):
        if (child := os.fork()) == 0:
            try:
                work(case, rank)
            except Exception as error:
                print(error, file=sys.stderr)
            os._exit(0)
        children.append(child)
    return children


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    cases = json.loads(sys.argv[1])
    for first in range(0, len(cases), AT_ONCE):
        started = [child for case in cases[first : first + AT_ONCE] for child in start(case)]
        time.sleep(PATIENCE)
        for pid in started:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
