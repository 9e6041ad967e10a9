"""Writes the same GPU job in any of the three formats."""

from support.kineto import Trace
from support.nsight import Export
from support.xplane import Space

NCCL = "ncclDevKernel_AllReduce_Sum_f32"


class Job:
    """A GPU job, written step by step in any format. Times are in milliseconds."""

    def __init__(self, form="xplane", rank=0, skew=0):
        self.form, self.rank, self.now = form, rank, 10 + skew
        self.file = {"xplane": Space, "kineto": lambda: Trace(rank), "nsight": Export}[form]()

    def range(self, name, start, duration):
        if self.form == "xplane":
            self.file.thread().add(name, start, duration)
        elif self.form == "kineto":
            self.file.add("user_annotation", name, 1000 * start, 1000 * duration)
        else:
            self.file.range(name, round(1000 * start), round(1000 * duration))

    def mark(self, number, start):
        duration = self.now - start
        if self.form == "xplane":
            self.file.step(number, start, duration)
        else:
            name = f"ProfilerStep#{number}" if self.form == "kineto" else f"step {number}"
            self.range(name, start, duration)

    def kernel(self, name, duration, launched):
        if self.form == "xplane":
            self.file.kernel(name, self.now, duration, launched=launched)
        else:
            self.file.launch(round(1000 * launched))
            self.file.kernel(name, round(1000 * self.now), round(1000 * duration))
        self.now += duration

    def wait(self, start):
        name, duration = "cudaStreamSynchronize", self.now - start
        if self.form == "xplane":
            self.file.thread().add(name, start, duration)
        elif self.form == "kineto":
            self.file.add("cuda_runtime", name, 1000 * start, 1000 * duration)
        else:
            call = {"nameId": self.file.string(name), "globalTid": self.file.thread()}
            times = round(1000 * start), round(1000 * duration)
            self.file.add("CUPTI_ACTIVITY_KIND_RUNTIME", *times, correlationId=None, **call)

    def stall(self, duration, name=None):
        if name:
            self.range(name, self.now, duration)
        self.now += duration

    def step(self, number, compute=100, reduce=0, before=(0,), after=(0,)):
        start = self.now
        self.stall(*before)
        launched = self.now + 0.01
        self.now += 0.05
        self.kernel("gemm", compute, launched)
        if reduce:
            self.kernel(NCCL, reduce, launched + 0.02)
        self.wait(launched + 0.03)
        self.stall(*after)
        self.mark(number, start)

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        self.file.write(folder, f"rank {self.rank}")
        return folder


def job(folder, form="xplane", steps=8, rank=0, skew=0, **each):
    made = Job(form, rank, skew)
    for step in range(steps):
        made.step(step, **{k: v(step) if callable(v) else v for k, v in each.items()})
    return made.write(folder)
