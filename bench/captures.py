"""Makes the captures that a benchmark judges, and keeps them for judging again with REUSE=1."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from measure import ROOT

TORCH = ROOT / "build" / "torch" / "bin" / "python"


def make_or_reuse(folder: Path, make: Callable[[Path, random.Random], None]) -> int:
    """Returns the seed. It is written last, so captures that were cut short are never reused."""
    if not os.environ.get("REUSE"):
        seed = int(os.environ.get("SEED", random.randrange(10**6)))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder, random.Random(seed))
        (folder / "seed").write_text(str(seed))
    elif not (folder / "seed").exists():
        sys.exit(f"{folder} has no captures to reuse.")
    return int((folder / "seed").read_text())


def run_jobs(
    module: str, processes: int, plans: Sequence[Any], folder: Path, on_gpu: bool = False
) -> None:
    """Gives the plans to each process of a module that captures jobs."""
    needs_torch = module.endswith("torch_jobs") and not on_gpu
    if needs_torch and not TORCH.exists():
        print("PyTorch is left out; `make build/torch` installs it.")
        return
    folder.mkdir(parents=True)
    (folder / "plans").write_text(json.dumps([asdict(plan) for plan in plans]))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [TORCH if needs_torch else sys.executable, "-m", module, folder / "plans"]
    settings = {"JAX_PLATFORMS": "cuda" if on_gpu else "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    settings |= {} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""}
    # Memory that is given back must be faulted in again, which makes the steps' lengths erratic.
    settings |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
    with (folder / "log").open("w") as log:
        jobs = [
            subprocess.Popen(
                [*command, str(rank), str(processes), str(port)],
                cwd=Path(__file__).parent,
                env=os.environ | settings,
                stdout=log,
                stderr=log,
            )
            for rank in range(processes)
        ]
        if any(job.wait() for job in jobs):
            sys.exit(f"A job failed; see {folder / 'log'}")
