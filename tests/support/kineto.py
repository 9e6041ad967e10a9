"""Writes traces as PyTorch's profiler does. Times are in microseconds."""

import json

START = 5_000_000_000
BASE_NS = 1_800_000_000 * 10**9
PROCESS = 4100


class Trace:
    def __init__(self, rank=None, base_ns=BASE_NS):
        self.events = []
        self.header = {"schemaVersion": 1, "baseTimeNanoseconds": base_ns}
        if rank is not None:
            self.header["distributedInfo"] = {"backend": "nccl", "rank": rank}
        self.launches = 0

    def add(self, category, name, start, duration, pid=PROCESS, tid=PROCESS, args=None):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self.events.append(event | {"ts": START + start, "dur": duration, "args": args or {}})
        return self.events[-1]

    def step(self, number, start, duration):
        return self.add("user_annotation", f"ProfilerStep#{number}", start, duration)

    def launch(self, start, name="cudaLaunchKernel", tid=PROCESS):
        self.launches += 1
        self.add("cuda_runtime", name, start, 5, tid=tid, args={"correlation": self.launches})

    def kernel(self, name, start, duration, stream=7, category="kernel", args=None):
        """It belongs to the latest launch."""
        known = {"device": 0, "stream": stream, "correlation": self.launches}
        if category == "kernel":
            known |= {"registers per thread": 32, "grid": [8, 1, 1], "block": [128, 1, 1]}
        return self.add(category, name, start, duration, 0, stream, known | (args or {}))

    def flow(self, phase, number, start, tid=PROCESS):
        event = {"ph": phase, "id": number, "pid": PROCESS, "tid": tid, "ts": START + start}
        self.events.append(event | {"cat": "fwdbwd", "name": "fwdbwd", "bp": "e"})

    def document(self):
        return self.header | {"traceEvents": self.events}

    def write(self, folder, name="trace"):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name}.json"
        path.write_text(json.dumps(self.document()))
        return path


def torch_job(steps=3, first=0, **header):
    """A 1000 us step has a 20 us copy, 400 us of compute and a 200 us all-reduce, half hidden."""
    trace = Trace(**header)
    for step in range(steps):
        at = 1000 * step
        trace.step(first + step, at, 1000)
        trace.add("python_function", "träin.py(12): run_step", at + 1, 900)
        work = [
            ("aten::copy_", "Memcpy HtoD (Pinned -> Device)", 50, 20, 7, "gpu_memcpy"),
            ("aten::mm", "gemm", 100, 300, 7, "kernel"),
            ("aten::relu", "void relu<float>(float*)", 400, 100, 7, "kernel"),
            ("record_param_comms", "ncclDevKernel_AllReduce_Sum_f32", 400, 200, 20, "kernel"),
        ]
        for i, (operator, kernel, start, duration, stream, category) in enumerate(work):
            trace.add("cpu_op", operator, at + 10 + 20 * i, 15, args={"Input Dims": [[8, 4], []]})
            trace.launch(at + 12 + 20 * i, "cudaMemcpyAsync" if i == 0 else "cudaLaunchKernel")
            trace.kernel(kernel, at + start, duration, stream, category)
    return trace
