"""XLA logs every kernel of a CUDA graph under one op. Each must get back to its own."""

import random

import pytest

from support.cuda_graphs import GEMM, layers, recorded
from support.program import ask


def replayed(program, replays, folder):
    space, right = recorded(program, replays)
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
