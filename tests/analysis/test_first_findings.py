"""The first finding of every real sample.

The expectations are model-labelled. Each reason is what the sample's own timeline or planted truth
shows, apart from the rules.
"""

import pytest

from support.program import SAMPLES, ask, needs_samples

pytestmark = needs_samples
GROUPS = ["jax-cpu", "misjudged", "nsight", "pytorch", "pytorch-models", "serving", "xplane"]
UNREADABLE = {"xplane/damaged-by-text-edit", "nsight/raw-report"}

# A verdict in place of a code says that no finding is high.
EXPECTED = {
    "jax-cpu/2proc-healthy": (
        "exposed-communication",
        "Half of a step is an all-reduce that nothing overlaps.",
    ),
    "jax-cpu/2proc-straggler": ("straggler", "A sleep was planted on process 1."),
    "jax-cpu/async-dispatch": ("healthy", "The host runs ahead, and the device is never idle."),
    "jax-cpu/baseline": ("healthy", "Nothing was planted."),
    "jax-cpu/baseline-noisy": ("healthy", "Contention slows every step alike."),
    "jax-cpu/baseline-python-tracer": ("healthy", "Few Python calls lie between the steps."),
    "jax-cpu/baseline-repeat": ("unknown", "Two steps take twice as long on the same work."),
    "jax-cpu/empty": ("unknown", "No op ran."),
    "jax-cpu/host-sync": ("host-sync", "A read of the loss was planted in each step."),
    "jax-cpu/input-bound-annotated": ("input-bound", "A slow, annotated loader was planted."),
    "jax-cpu/input-bound-unannotated": (
        "host-gap",
        "Nothing in the profile says that the wait is a loader.",
    ),
    "jax-cpu/no-step-annotation": ("healthy", "It is the baseline without markers."),
    "jax-cpu/on-demand": ("host-gap", "The device is idle for two thirds of a step, in no range."),
    "jax-cpu/one-slow-step": ("slow-step", "A checkpoint was planted in one step."),
    "jax-cpu/recompile": ("recompile", "The batch has a new shape in each step."),
    "jax-cpu/regression-wide-mlp": ("healthy", "It does more work, and wastes none."),
    "jax-cpu/scan-microbatches": ("healthy", "One program fills each step."),
    "jax-cpu/sharded-4dev": (
        "exposed-communication",
        "The all-reduce takes longer than the compute.",
    ),
    "jax-cpu/single-execution": ("healthy", "The one execution keeps the device busy."),
    "misjudged/compile-backward": ("recompile", "A new shape recompiles for 3.35 s."),
    "misjudged/gate-after": ("host-gap", "Every third step collects garbage, unannotated."),
    "misjudged/gate-before": ("healthy", "It is the same job without the collection."),
    "misjudged/generate": ("launch-bound", "A decode step is hundreds of ops of 4 us."),
    "misjudged/save-once": ("slow-step", "One torch.save takes as long as five steps."),
    "nsight/copies-only": ("host-gap", "Its few copies wait for cudaHostAlloc."),
    "nsight/cuda-a100-2024-5": ("unknown", "It has no steps, and much of it has no device work."),
    "nsight/jax-1gpu-2026": ("host-gap", "The host waits for each step before it sends the next."),
    "nsight/jax-no-nvtx": ("host-gap", "The GPU is idle for nearly the whole capture."),
    "nsight/nccl-2gpu-2026": ("healthy", "Both GPUs are busy for nine tenths of a step."),
    "nsight/pax-fsdp4": ("healthy", "Compute hides nearly all of its collectives."),
    "pytorch/alexnet": ("host-gap", "The GPU waits while convolutions call cudaMalloc."),
    "pytorch/amd-mi250": ("launch-bound", "One launch takes 6.5 ms of a 9 ms step."),
    "pytorch/cpu-only": ("exposed-communication", "Gloo's all-reduce is four fifths of a step."),
    "pytorch/cpu-training": ("input-bound", "Its data_loader takes an eighth of a step."),
    "pytorch/nccl": ("launch-bound", "1,258 short kernels leave the GPU idle for half of a step."),
    "pytorch/triton": ("unknown", "It holds one kernel, and no step."),
    "pytorch/two-ranks": (
        "host-gap",
        "The GPU waits for the backward pass's and Shampoo's host code.",
    ),
    "pytorch-models/h100-qwen": ("unfused-ops", "Half of its time is eager elementwise ops."),
    "pytorch-models/inductor-triton": (
        "low-utilization",
        "Its attention reaches a quarter of its roof.",
    ),
    "pytorch-models/mi300-resnet-checkpointed": (
        "exposed-communication",
        "The all-reduce outlasts compute.",
    ),
    "pytorch-models/norm-layers": (
        "host-gap",
        "A tiny model's Python takes longer than its kernels.",
    ),
    "serving/sglang-prefill": ("healthy", "Large matrix products keep the GPU busy."),
    "serving/vllm-decode-graph": ("healthy", "The host runs ahead, and one graph fills the step."),
    "xplane/amd-mi300x-attention": (
        "slow-step",
        "The host pauses for 20 ms in one of three steps.",
    ),
    "xplane/amd-mi300x-conv-legacy": ("launch-bound", "The GPU is idle during each dispatch."),
    "xplane/amd-mi300x-gemm": ("healthy", "One product fills most of each step."),
    "xplane/nvidia-v100-tf-2hosts": (
        "launch-bound",
        "688 kernels of 22 us have pauses between them.",
    ),
    "xplane/tpu-v6e-4chip": ("copy-bound", "Nearly all of its time is host offloading."),
    "xplane/tpu-v6e-added-steps": ("copy-bound", "It is the same capture."),
}


def test_every_sample_is_listed():
    found = {f"{group}/{path.name}" for group in GROUPS for path in (SAMPLES / group).glob("*/")}
    assert found - UNREADABLE == set(EXPECTED)


@pytest.mark.parametrize("sample", EXPECTED)
def test_the_first_finding(sample):
    expected, reason = EXPECTED[sample]
    answer = ask("diagnose", SAMPLES / sample)
    verdict = answer.summary[0]["verdict"]
    assert (answer.findings[0]["code"] if verdict == "slow" else verdict) == expected, reason
