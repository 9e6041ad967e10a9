"""XLA logs every kernel of a CUDA graph under one op. Each must get back to its own."""

import random

import pytest

from support.hlo import Program
from support.program import ask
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


def replayed(program, replays, folder):
    """Takes each replay's graph and kernels. Returns the ops' times, and the right ones."""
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
    answer = ask("ops", space.write(folder))
    return {row["op"]: row["self_ms"] for row in answer.ops}, right, answer.caveats


@pytest.mark.parametrize("seed", range(20))
def test_each_op_gets_the_time_of_its_own_kernels(tmp_path, seed):
    choose = random.Random(seed)
    program, kernels = layers(choose.randint(2, 12), choose)
    ends = [i + 1 for i, (_, op) in enumerate(kernels) if op.startswith("fusion")]
    cut = choose.choice(ends)
    graphs = [(1, kernels[:cut]), (2, kernels[cut:])]
    found, right, caveats = replayed(program, graphs * 3, tmp_path)
    assert found == right
    assert [code for code in caveats if "graph" in code] == ["graph-ops-by-order"]


def test_a_replay_that_the_capture_cut(tmp_path):
    program, kernels = layers(8, random.Random(1))
    replays = [(1, kernels[3:]), (1, kernels), (1, kernels[:-2])]
    found, right, _ = replayed(program, replays, tmp_path)
    assert found == right


def test_kernels_that_outnumber_the_calls_are_not_guessed(tmp_path):
    program, kernels = layers(8, random.Random(1))
    at = next(i for i in range(4, len(kernels)) if kernels[i][0] == GEMM)
    kernels.insert(at, kernels[at])
    layer = kernels[at][1][:-1]
    kernels = [(k, "command_buffer_1" if op.startswith(layer) else op) for k, op in kernels]
    found, right, caveats = replayed(program, [(1, kernels)] * 2, tmp_path)
    assert found == right
    assert "graph-ops-unknown" in caveats
