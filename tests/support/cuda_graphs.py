"""Writes XLA programs whose kernels run in CUDA graphs."""

from support.hlo import Program
from support.xplane import Space

GEMM = "nvjet_tst_128x256_64x4"
PRODUCTS = [[GEMM], ["Memset 0", GEMM], [GEMM, "void cublasLt::splitKreduce_kernel<32>()"]]


def layers(count, choose):
    """A program, and its kernels with their ops. Like fusions share the first one's kernel."""
    program, kernels = Program(), []
    body = len(program.computations)
    program.add("tanh", "tanh", "f32 8", program.parameter("f32 8"))
    program.begin()
    value, shared = program.parameter("f32 8"), {}
    for layer in range(count):
        for i in range(choose.randint(0, 2)):
            name = f"custom-call.{layer}{i}"
            value = program.add(name, "custom-call", "f32 8", value, fields=[(28, "__cublas$gemm")])
            kernels += [(kernel, name) for kernel in choose.choice(PRODUCTS)]
        name, result = f"fusion.{layer}", choose.choice(["f32 8", "f32 16"])
        value = program.add(name, "fusion", result, value, fields=[(11, "kLoop"), (38, body)])
        kernels.append((shared.setdefault(result, f"fusion_{layer}"), name))
    return program, kernels


def recorded(program, replays):
    """Takes each replay's graph and kernels. Returns the profile, and each op's time."""
    space, right, now = Space(), {}, 0
    space.hlo("jit_step(7)", program.proto())
    for launch, (graph, kernels) in enumerate(replays, 1):
        space.thread().add("cuGraphLaunch", now, 0.5, correlation_id=launch)
        stats = {"hlo_op": f"command_buffer_{graph}", "hlo_module": "jit_step", "program_id": 7}
        for duration, (kernel, op) in enumerate(kernels, 1):
            details = {"memset_details" if "Memset" in kernel else "kernel_details": "regs:8"}
            space.stream().add(kernel, now + 1, duration, correlation_id=launch, **stats, **details)
            right[op] = right.get(op, 0) + duration
            now += duration + 1
    return space, right
