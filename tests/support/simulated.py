"""A plain simulator of ranks with CUDA streams, which writes the traces that they would record.

A step is a list of instructions, which every rank runs. Times are in microseconds. A duration may
be a function of the rank and the step.
"""

from collections import defaultdict

from support.kineto import Trace

NCCL = "ncclDevKernel_AllReduce_Sum_f32"
CALL, LATENCY = 5, 2


class Rank:
    def __init__(self, number, skew, logs_waits):
        self.trace, self.number, self.logs_waits = Trace(number), number, logs_waits
        self.now = skew
        self.skew = skew
        self.free = defaultdict(lambda: skew)  # By stream, when its next work may start.

    def call(self, name):
        self.trace.launch(self.now, name)
        self.now += CALL
        return self.trace.launches

    def launch(self, stream):
        """Returns when the work starts."""
        self.call("cudaLaunchKernel")
        return max(self.now, self.free[stream]) + LATENCY

    def run(self, name, stream, start, end, args=None):
        self.trace.kernel(name, start, end - start, stream, args=args)
        self.free[stream] = end

    def log(self, name, stream, **args):
        if self.logs_waits:
            self.trace.kernel(name, self.now, 0, stream, "cuda_sync", args)

    def wait(self, waiter, stream):
        recorded = self.call("cudaEventRecord")
        self.call("cudaStreamWaitEvent")
        awaited = {"wait_on_stream": stream, "wait_on_cuda_event_record_corr_id": recorded}
        self.log("Stream Wait Event", waiter, **awaited)
        self.free[waiter] = max(self.free[waiter], self.free[stream])

    def sync(self, stream=None):
        start = self.now
        self.call("cudaStreamSynchronize" if stream else "cudaDeviceSynchronize")
        awaited = [self.free[stream]] if stream else self.free.values()
        self.now = max([start, *awaited]) + CALL
        self.trace.events[-1]["dur"] = self.now - start
        self.log("Stream Sync" if stream else "Context Sync", stream or -1)


class Simulation:
    def __init__(self, program, ranks=1, steps=6, factors=None, skew=0, late=0, logs_waits=True):
        """`factors` multiplies the durations of the instructions with those names."""
        self.ranks = [Rank(number, skew * number, logs_waits) for number in range(ranks)]
        self.factors, self.sequence = factors or {}, defaultdict(int)
        self.step = 0
        for rank in self.ranks:
            rank.now += self.length(None, late, rank)
        for self.step in range(steps):
            starts = [rank.now for rank in self.ranks]
            for instruction, *arguments in program:
                getattr(self, instruction)(*arguments)
            for rank, start in zip(self.ranks, starts, strict=True):
                rank.trace.step(self.step, start, rank.now - start)
        self.step_ms = (self.ranks[0].now - starts[0]) / 1000

    def length(self, name, duration, rank):
        own = duration(rank.number, self.step) if callable(duration) else duration
        return own * self.factors.get(name, 1)

    def host(self, name, duration):
        for rank in self.ranks:
            if length := self.length(name, duration, rank):
                rank.trace.add("user_annotation", name, rank.now, length)
                rank.now += length

    def kernel(self, name, duration, stream=7, blocks=8):
        for rank in self.ranks:
            start = rank.launch(stream)
            grid = {"grid": [self.length(None, blocks, rank), 1, 1]}
            rank.run(name, stream, start, start + self.length(name, duration, rank), grid)

    def meet(self, name, duration, stream, group, arguments):
        ranks = [self.ranks[number] for number in group]
        starts = [rank.launch(stream) for rank in ranks]
        last = max(start - rank.skew for rank, start in zip(ranks, starts, strict=True))
        for rank, start, own in zip(ranks, starts, arguments, strict=True):
            end = last + rank.skew + self.length(name, duration, ranks[0])
            rank.run(name, stream, start, end, own | {"In msg nelems": 10**6, "dtype": "Float"})

    def all_reduce(self, duration, stream=7, groups=None):
        for group in groups or [list(range(len(self.ranks)))]:
            self.sequence[str(group)] += 1
            recorded = {"Collective name": "allreduce", "Seq": self.sequence[str(group)]}
            recorded |= {"Process Group Ranks": str(group), "Group size": len(group)}
            self.meet(NCCL, duration, stream, group, [recorded] * len(group))

    def send(self, source, target, duration):
        ends = [
            {"Collective name": "send", "Dst Rank": target},
            {"Collective name": "recv", "Src Rank": source},
        ]
        self.meet("ncclDevKernel_SendRecv", duration, 7, [source, target], ends)

    def on(self, number, instruction, *arguments):
        """Runs an instruction on one rank only."""
        everyone, self.ranks = self.ranks, [self.ranks[number]]
        getattr(self, instruction)(*arguments)
        self.ranks = everyone

    def wait(self, waiter, stream):
        for rank in self.ranks:
            rank.wait(waiter, stream)

    def sync(self, stream=None):
        for rank in self.ranks:
            rank.sync(stream)

    def write(self, folder):
        for rank in self.ranks:
            rank.trace.write(folder, f"rank{rank.number}")
        return folder


def only_on(number, value, elsewhere=0):
    return lambda rank, step: value if rank == number else elsewhere
