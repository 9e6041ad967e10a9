"""Writes PyTorch's memory snapshots and flight-recorder dumps."""

import json
import pickle

MIB = 1 << 20
TORCH = "/venv/lib/python3.12/site-packages/torch"
NATIVE = {"filename": "CUDACachingAllocator.cpp", "line": 0, "name": "c10::cuda::malloc"}


def stack(*places):
    """Takes "file:line:function", innermost first."""
    parts = (place.split(":") for place in places)
    return [
        NATIVE,
        *({"filename": file, "line": int(line), "name": name} for file, line, name in parts),
    ]


def in_model(line):
    return stack(
        f"{TORCH}/nn/modules/linear.py:125:forward",
        f"/job/model.py:{line}:forward",
        "/job/train.py:20:main",
    )


class Allocator:
    """Gives each block a segment of its own, or the rest of one that `segment` has opened."""

    def __init__(self):
        self.entries, self.marks, self.live, self.spans = [], [], {}, []
        self.next, self.room, self.recording = 1 << 40, 0, True

    def log(self, action, **fields):
        if self.recording:
            self.entries.append(
                {"action": action, "time_us": 10**15 + 10 * len(self.entries), **fields}
            )

    def segment(self, size):
        self.next += self.room
        self.spans.append((self.next, size))
        self.room = size

    def alloc(self, size, frames=()):
        rounded = -(-size // 512) * 512
        if rounded > self.room:
            self.segment(rounded)
        address, self.next, self.room = self.next, self.next + rounded, self.room - rounded
        self.live[address] = (size, rounded, list(frames) if self.recording else [])
        self.log("alloc", addr=address, size=size, frames=list(frames))
        return address

    def free(self, *addresses):
        for address in addresses:
            size, _, frames = self.live.pop(address)
            for action in ("free_requested", "free_completed"):
                self.log(action, addr=address, size=size, frames=frames)

    def mark(self, name, stage):
        self.marks.append(
            {
                "name": name,
                "stage": stage,
                "device": 0,
                "time_us": 10**15 + 10 * len(self.entries) - 5,
            }
        )

    def snapshot(self):
        segments = []
        for start, length in self.spans:
            blocks, at = [], start
            for address in sorted(a for a in self.live if start <= a < start + length):
                size, rounded, frames = self.live[address]
                if address > at:
                    blocks.append({"address": at, "size": address - at, "state": "inactive"})
                blocks.append(
                    {
                        "address": address,
                        "size": rounded,
                        "requested_size": size,
                        "state": "active_allocated",
                        "frames": frames,
                    }
                )
                at = address + rounded
            if blocks and at < start + length:
                blocks.append({"address": at, "size": start + length - at, "state": "inactive"})
            if blocks:
                segments.append(
                    {"device": 0, "address": start, "total_size": length, "blocks": blocks}
                )
        return {
            "segments": segments,
            "device_traces": [self.entries],
            "external_annotations": self.marks,
        }

    def write(self, folder, name="snapshot", protocol=4):
        path = folder / f"{name}.pickle"
        path.write_bytes(pickle.dumps(self.snapshot(), protocol))
        return path


def training(iterations=6, layers=4, leak=0, activation=8 * MIB, shift=0):
    """Each layer has 10 MiB of weights, as much of gradients, and twice that of optimizer state."""
    memory, state = Allocator(), []
    for _ in range(layers):
        memory.alloc(
            10 * MIB, stack(f"{TORCH}/nn/modules/module.py:900:_apply", "/job/train.py:5:main")
        )
    for _ in range(iterations):
        kept = []
        for _ in range(layers):
            scratch = memory.alloc(MIB, in_model(30 + shift))
            kept.append(memory.alloc(activation, in_model(31 + shift)))
            memory.free(scratch)
        if leak:
            memory.alloc(leak, stack("/job/train.py:22:main"))
        gradients = []
        for saved in reversed(kept):
            gradients.append(memory.alloc(10 * MIB))
            memory.free(saved)
        memory.mark("Optimizer.step#Adam.step", "START")
        update = stack(f"{TORCH}/optim/adam.py:170:step", "/job/train.py:24:main")
        state = state or [memory.alloc(20 * MIB, update) for _ in range(layers)]
        memory.free(memory.alloc(MIB, update), *gradients)
        memory.mark("Optimizer.step#Adam.step", "END")
    return memory


class Job:
    """The flight recorders of a job's ranks. Group "0" has them all."""

    def __init__(self, size, **groups):
        self.groups = {"0": list(range(size))} | groups
        self.entries = [[] for _ in range(size)]

    def call(
        self, ranks, group="0", name="all_reduce", size=1024, dtype="Float", done=True, peer=None
    ):
        for rank in ranks:
            own, is_p2p = self.entries[rank], peer is not None
            earlier = [e for e in own if e["process_group"][0] == group]
            count = sum(e["is_p2p"] == is_p2p for e in earlier) + 1
            members = self.groups[group]
            pair = (
                f" {members.index(rank)}{'->' if name == 'send' else '<-'}{members.index(peer)}"
                if is_p2p
                else ""
            )
            own.append(
                {
                    "pg_id": [g for g, ranks in self.groups.items() if rank in ranks].index(group),
                    "process_group": (group, "default_pg" if group == "0" else "undefined"),
                    "collective_seq_id": 0 if is_p2p else count,
                    "p2p_seq_id": count if is_p2p else 0,
                    "profiling_name": f"nccl:{name}{pair}",
                    "is_p2p": is_p2p,
                    "input_sizes": [[size]],
                    "input_dtypes": [dtype],
                    "state": "completed" if done else "scheduled",
                    "retired": done,
                    "frames": stack(
                        f"{TORCH}/distributed/c10d.py:1:{name}", "/job/train.py:40:main"
                    )[1:],
                }
            )
        return self

    def dump(self, rank, only_active=False):
        own = self.entries[rank]
        config = {
            name: {"name": name, "ranks": str(ranks)}
            for name, ranks in self.groups.items()
            if rank in ranks
        }
        status = {
            str(e["pg_id"]): {"last_completed_collective": e["collective_seq_id"]}
            for e in own
            if e["retired"]
        }
        return {
            "version": "2.9",
            "pg_config": config,
            "pg_status": status,
            "entries": [e for e in own if not (only_active and e["retired"])],
        }

    def write(self, folder, form="pickle", without=()):
        for rank in set(range(len(self.entries))) - set(without):
            dump = self.dump(rank, only_active=form == "active")
            content = (
                json.dumps(dump, sort_keys=True).encode()
                if form == "json"
                else pickle.dumps(dump, 2)
            )
            (folder / f"trace_{rank}").write_bytes(content)
        return folder
