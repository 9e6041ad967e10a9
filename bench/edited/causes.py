"""The edit that plants each cause. Each also makes a twin, which is the same job without it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from edited.samples import Sample
from edited.step import JOIN, Args, Call, Event, Work, annotation, operator

LOADERS = ["enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", "load_batch"]
COLLECTORS = ["gc", "garbage_collect"]
CHECKPOINTS = ["save_checkpoint", "torch.save"]
# In bytes per microsecond.
LINK, PINNED_COPY, PAGEABLE_COPY = 40e3, 24e3, 9e3


@dataclass(frozen=True)
class Scene:
    """The random choices of one case."""

    sample: Sample
    ranks: int
    steps: int
    culprit: int
    odd_step: int
    place: float
    variant: int  # 0 or 1
    runs_ahead: bool

    @property
    def world(self) -> tuple[int, ...]:
        return tuple(range(self.ranks))

    def runtime(self, name: str) -> Call:
        return Call(Event(self.sample.runtime + name, "cuda_runtime"), 2, 6)

    def copy(self, name: str, size: float, speed: float) -> Call:
        args = {"device": self.sample.device, "stream": self.sample.stream, "bytes": round(size)}
        copy = Work(
            Event(f"Memcpy {name}", "gpu_memcpy", args), self.sample.stream, 2 + size / speed
        )
        return replace(self.runtime("MemcpyAsync"), work=(copy,))

    @property
    def stream_sync(self) -> Call:
        return replace(self.runtime("StreamSynchronize"), wait="stream")

    def group_args(self, members: tuple[int, ...]) -> Args:
        whole = members == self.world
        return {
            "Process Group Name": "0" if whole else str(1 + members[0]),
            "Process Group Description": "default_pg" if whole else "undefined",
            "Process Group Ranks": str(list(members)),
            "Group size": len(members),
        }

    def collective(
        self, kind: str, members: tuple[int, ...], transfer: float, slowdown: float = 1
    ) -> Call:
        """Its size is what a healthy link carries in the time of the transfer."""
        name, stream = kind.replace("_", ""), 60 + len(members) + 10 * members[0]
        floats = round(transfer * LINK / 4)
        args = self.group_args(members) | {"Collective name": name, "dtype": "Float"}
        args |= {"In msg nelems": floats, "Out msg nelems": floats}
        kernel = "AllReduce_Sum_f32_RING_LL" if kind == "all_reduce" else "SendRecv"
        place = {"device": self.sample.device, "stream": stream}
        event = Event(f"ncclDevKernel_{kernel}(ncclDevKernelArgsStorage<4096ul>)", "kernel")
        work = Work(replace(event, args=args | place), stream, transfer * slowdown, members)
        launch = annotation(f"nccl:{kind}", 5, replace(self.runtime("LaunchKernel"), work=(work,)))
        record = Call(Event("record_param_comms", "cpu_op", args), 3, 3, (launch,))
        return operator(f"c10d::{name}{'_' * (kind == 'all_reduce')}", record)

    @cached_property
    def step(self) -> Call:
        """The sample's step, for this many ranks. If it has no collective, it gains a short one."""
        step = self.sample.step
        if not any(work.members for work in step.all_work()):
            reduce = self.collective("all_reduce", self.world, step.compute_time() / 100)
            return step.insert(1, reduce, JOIN) if self.ranks > 1 else step

        def regroup(event: Event) -> Event:
            args = {key: value for key, value in event.args.items() if key != "Rank"}
            known = "Group size" in args
            return replace(event, args=args | self.group_args(self.world)) if known else event

        step = step.edit(lambda call: replace(call, event=regroup(call.event)))
        return step.edit_work(
            lambda w: replace(w, event=regroup(w.event), members=self.world) if w.members else w
        )

    def device_bound(self, times_the_host: float = 2) -> Call:
        """The step of a wider model on a fast network, whose kernels set its pace."""
        step = self.step.scale_compute(
            max(1, times_the_host * self.step.host_time() / self.step.compute_time())
        )
        transfers = sum(work.duration for work in step.all_work() if work.members)
        factor = min(1, step.compute_time() / 25 / max(1, transfers))
        return step.edit_work(
            lambda w: replace(w, duration=w.duration * factor) if w.members else w
        )

    def loop(self, step_of: Callable[[int, int], Call]) -> list[list[Call]]:
        """Takes the step for a rank and a step's number, and ends each with the loop's wait."""
        if self.runs_ahead:
            wait = replace(self.runtime("EventSynchronize"), wait="last step")
        else:
            wait = replace(self.runtime("DeviceSynchronize"), wait="device")
        return [
            [step_of(rank, number).insert(1, wait) for number in range(self.steps)]
            for rank in self.world
        ]

    def everywhere(self, step: Call) -> list[list[Call]]:
        return self.loop(lambda _rank, _number: step)

    def on_culprit(self, late: Call, others: Call) -> list[list[Call]]:
        return self.loop(lambda rank, _: late if rank == self.culprit else others)

    def once(self, odd: Call) -> list[list[Call]]:
        return self.loop(lambda _, number: odd if number == self.odd_step else self.step)


@dataclass
class Planted:
    job: list[list[Call]]
    twin: list[list[Call]]
    subjects: tuple[str, ...] = ()  # The finding's subject must hold one of them, if there are any.


def length(step: Call) -> float:
    return max(step.host_time(), step.compute_time())


def control(scene: Scene, _size: float) -> Planted:
    job = scene.everywhere(scene.step)
    return Planted(job, job)


def input_bound(scene: Scene, size: float) -> Planted:
    name = LOADERS[scene.variant]
    job, twin = (
        scene.everywhere(scene.step.insert(0, annotation(name, wait)))
        for wait in (size * length(scene.step), 10)
    )
    return Planted(job, twin, ("DataLoader", "load_batch"))


def host_gap(scene: Scene, size: float) -> Planted:
    name = COLLECTORS[scene.variant]
    step = scene.step.insert(scene.place, annotation(name, size * length(scene.step)))
    return Planted(scene.everywhere(step), scene.everywhere(scene.step), (name,))


def host_sync(scene: Scene, size: float) -> Planted:
    """The host's work after the read is short enough to hide behind the device, as in the twin."""
    scene, step = replace(scene, runs_ahead=True), scene.device_bound(8)
    step = replace(step, tail=step.tail + min(size, 0.7) * step.compute_time())
    read = scene.copy("DtoH (Device -> Pinned)", 4, PINNED_COPY)
    item = operator("aten::item", operator("aten::_local_scalar_dense", read, scene.stream_sync))
    subjects = ("aten::item", "aten::_local_scalar_dense", "StreamSynchronize")
    return Planted(scene.everywhere(step.insert(1, item)), scene.everywhere(step), subjects)


def slow_step(scene: Scene, size: float) -> Planted:
    name, pause = CHECKPOINTS[scene.variant], size * scene.steps * length(scene.step)
    read = scene.copy("DtoH (Device -> Pageable)", pause / 20 * PAGEABLE_COPY, PAGEABLE_COPY)
    save = annotation(name, pause, operator("aten::copy_", read, scene.stream_sync))
    return Planted(scene.once(scene.step.insert(1, save)), scene.once(scene.step), (name,))


def recompile(scene: Scene, size: float) -> Planted:
    pause = size * scene.steps * length(scene.step)
    backend = annotation("OutputGraph.call_user_compiler (dynamo_timed)", pause * 0.7)
    compiling = annotation("_compile.compile_inner (dynamo_timed)", pause * 0.3, backend)
    return Planted(scene.once(scene.step.insert(scene.place, compiling)), scene.once(scene.step))


def straggler(scene: Scene, late: Call, others: Call) -> Planted:
    job = scene.on_culprit(late, others)
    return Planted(job, scene.everywhere(others), (f"rank {scene.culprit}",))


def slow_device(scene: Scene, size: float) -> Planted:
    step = scene.device_bound()
    return straggler(scene, step.scale_compute(1 + size), step)


def larger_batch(step: Call, factor: float, batch_sizes: tuple[int, ...]) -> Call:
    def grow(event: Event) -> Event:
        args = dict(event.args)
        if "grid" in args:
            args["grid"] = [round(args["grid"][0] * factor + 0.5), *args["grid"][1:]]
        if "Input Dims" in args:
            args["Input Dims"] = [
                [round(dims[0] * factor), *dims[1:]] if dims and dims[0] in batch_sizes else dims
                for dims in args["Input Dims"]
            ]
        return replace(event, args=args)

    step = step.edit(lambda call: replace(call, event=grow(call.event))).scale_compute(factor)
    return step.edit_work(lambda w: replace(w, event=grow(w.event)) if w.computes else w)


def more_work(scene: Scene, size: float) -> Planted:
    """The late rank has a larger batch, or runs more layers."""
    step, batch_sizes = scene.device_bound(), scene.sample.source.batch_sizes
    if scene.variant and batch_sizes:
        return straggler(scene, larger_batch(step, 1 + size, batch_sizes), step)
    operators = [replace(op, thread=None) for op in step.operators() if op.only_computes()]
    extra: list[Call] = []
    wanted = size * step.compute_time()
    while wanted > 0:
        extra.append(operators[len(extra) % len(operators)])
        wanted -= extra[-1].compute_time()
    return straggler(scene, step.insert(scene.place, *extra), step)


def slow_host(scene: Scene, size: float) -> Planted:
    name, place = (LOADERS[0], 0) if scene.variant else (COLLECTORS[0], scene.place)
    pause = annotation(name, size * length(scene.step))
    return straggler(scene, scene.step.insert(place, pause), scene.step)


def exposed_communication(scene: Scene, size: float) -> Planted:
    """The all-reduce blocks, and is short enough that the compute after it could hide it."""
    step = scene.device_bound()
    reduce = scene.collective("all_reduce", scene.world, min(size, 0.5) * step.compute_time())
    job = scene.everywhere(step.insert(scene.place / 3, reduce, *[JOIN] * 8))
    return Planted(job, scene.everywhere(step), ("allreduce", "all_reduce", "all-reduce"))


def slow_link(scene: Scene, size: float) -> Planted:
    """Each pair of ranks all-reduces the same sizes, and one pair's link is slow."""
    step, places = scene.device_bound(), (0.2, 0.4, 0.6, 0.8)

    def step_of(rank: int, slowdown: float) -> Call:
        pair, own = (rank // 2 * 2, rank // 2 * 2 + 1), step
        slowdown = slowdown if scene.culprit in pair else 1
        for place in places:
            reduce = scene.collective("all_reduce", pair, step.compute_time() / 50, slowdown)
            own = own.insert(place, reduce, *[JOIN] * 8)
        return own

    slow = [step_of(rank, 1 + size * 50 / len(places)) for rank in scene.world]
    healthy = [step_of(rank, 1) for rank in scene.world]
    return Planted(scene.loop(lambda r, _: slow[r]), scene.loop(lambda r, _: healthy[r]))


def copy_bound(scene: Scene, size: float) -> Planted:
    step = scene.device_bound()
    memory, speed = ("Pinned", PINNED_COPY) if scene.variant else ("Pageable", PAGEABLE_COPY)

    def job(duration: float) -> list[list[Call]]:
        copy = scene.copy(f"HtoD ({memory} -> Device)", duration * speed, speed)
        calls = [copy] if scene.variant else [copy, scene.stream_sync]
        to = operator("aten::to", operator("aten::_to_copy", operator("aten::copy_", *calls)))
        return scene.everywhere(step.insert(0, to))

    return Planted(job(size * step.compute_time()), job(0), ("HtoD", "aten::copy_", "aten::to"))


def launch_bound(scene: Scene, size: float) -> Planted:
    """The batch is so small that kernels are shorter than their launches, which have no pauses."""

    def host(change: Callable[[float], float], step: Call) -> Call:
        return step.edit(lambda call: replace(call, lead=change(call.lead), tail=change(call.tail)))

    def only_launches(call: Call) -> Call:
        kept = (c for c in call.children if any(inner.work or inner.wait for inner in c.walk()))
        return replace(call, children=tuple(kept))

    step = host(lambda time: min(time, 30), scene.step.edit(only_launches))
    factor = step.host_time() / (1 + size) / sum(work.duration for work in step.all_work())
    step = step.edit_work(lambda w: replace(w, duration=max(1.5, w.duration * factor)))
    return Planted(scene.everywhere(step), scene.everywhere(host(lambda time: time / 20, step)))


def pipeline_bubble(scene: Scene, size: float) -> Planted:
    """GPipe's schedule, whose bubble is the stages less one, over the micro-batches."""
    step = scene.step
    operators = [replace(op, thread=None) for op in step.operators() if op.only_computes()]
    operators = [op for op in operators if op.compute_time()]
    busiest = max(range(len(operators)), key=lambda i: operators[i].compute_time())
    middle = min(max(busiest, 12), len(operators) - 12)
    forward = annotation("forward", 5, *operators[max(0, middle - 12) : middle])
    backward = annotation("backward", 5, *operators[middle : middle + 12])
    stage_time = (4 + 4 * scene.place) * max(forward.host_time(), backward.host_time())
    forward, backward = (
        part.scale_compute(max(1, share * stage_time / max(1, part.compute_time())))
        for part, share in ((forward, 1), (backward, 2))
    )
    batches = min(6, max(2, round((scene.ranks - 1) / size)))

    def stage(rank: int, linked: bool) -> Call:
        def transfer(kind: str, peer: int) -> list[Call]:
            if not linked or peer not in scene.world:
                return []
            return [scene.collective(kind, (min(rank, peer), max(rank, peer)), 25), JOIN]

        calls: list[Call] = []
        for part, way in (forward, 1), (backward, -1):
            calls += [*transfer("recv", rank - way), part, *transfer("send", rank + way)] * batches
        return replace(step, children=tuple(calls), tail=10)

    stages, apart = ([stage(rank, linked) for rank in scene.world] for linked in (True, False))
    return Planted(scene.loop(lambda r, _: stages[r]), scene.loop(lambda r, _: apart[r]))


@dataclass(frozen=True)
class Cause:
    code: str
    plant: Callable[[Scene, float], Planted]  # Takes about the cost, in healthy steps.
    ranks: tuple[int, ...] = (1, 2)
    why: str | None = None  # A straggler's `cause`.
    needs_launches: bool = False  # A step that is one graph does not suit it.

    @property
    def name(self) -> str:
        return f"{self.code}: {self.why}" if self.why else self.code


CONTROL = Cause("control", control, (1, 2, 4))
CAUSES = [
    Cause("input-bound", input_bound),
    Cause("host-gap", host_gap),
    Cause("host-sync", host_sync),
    Cause("slow-step", slow_step),
    Cause("recompile", recompile),
    Cause("straggler", slow_device, (2, 3, 4), "slow-device"),
    Cause("straggler", more_work, (2, 3, 4), "more-work", needs_launches=True),
    Cause("straggler", slow_host, (2, 3, 4), "host"),
    Cause("exposed-communication", exposed_communication, (2,), needs_launches=True),
    Cause("slow-link", slow_link, (4,), needs_launches=True),
    Cause("copy-bound", copy_bound),
    Cause("launch-bound", launch_bound, needs_launches=True),
    Cause("pipeline-bubble", pipeline_bubble, (2, 3, 4), needs_launches=True),
]
