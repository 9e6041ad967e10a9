"""The stages of an input pipeline, and how long a step waits for each."""

from support.kineto import Trace
from support.program import ask, by, pick
from support.xplane import Space, gpu_job


def test_a_step_waits_only_for_what_holds_the_device_up(tmp_path):
    space = Space()
    for step in range(4):
        at = 10 * step
        space.step(step, at, 10)
        space.thread().add("IteratorGetNext:IteratorGetNext", at, 3)
        space.thread().add("Iterator::Prefetch", at + 0.5, 2)
        space.thread("reader").add("decode", at + 1, 8, _ipl_stage_name="decode")
        space.kernel("MemcpyH2D", at + 3, 2, launched=at + 3, stream=2, memcpy_details="size:8")
        space.kernel("gemm", at + 4, 6, launched=at + 3.5)
    stages = by(ask("input", space.write(tmp_path), "--steps", "0:2").stages, "stage")
    assert {name: pick(s, "kind", "self_ms", "wait_ms") for name, s in stages.items()} == {
        "IteratorGetNext:IteratorGetNext": ("loader", 3, 3),
        "Iterator::Prefetch": ("stage", 6, 2),
        "decode": ("stage", 24, 2),
        "MemcpyH2D": ("host-to-device", 6, 1),
    }
    assert {stage["count"] for stage in stages.values()} == {3}
    assert {stage["count"] for stage in ask("input", space.write(tmp_path)).stages} == {4}


def test_a_dataloader_and_an_infeed(tmp_path):
    trace, space = Trace(), Space()
    for step in range(3):
        trace.step(step, 1000 * step, 1000)
        trace.add(
            "user_annotation",
            "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
            1000 * step,
            250,
        )
        trace.add("cpu_op", "aten::mm", 1000 * step + 300, 700)
        space.tpu_run(4 * step, 4)
        space.tpu_op("infeed", 4 * step, 1, "infeed")
        space.tpu_op("fusion", 4 * step + 1, 3)
    for path, kind in ((trace.write(tmp_path), "loader"), (space.write(tmp_path), "infeed")):
        assert [pick(s, "kind", "wait_share") for s in ask("input", path).stages] == [(kind, 0.25)]


def test_a_device_outside_the_steps_waits_for_no_batch(tmp_path):
    space = gpu_job()
    for step in range(4):
        space.thread().add("load_batch", 10 * step + 4, 4)
    space.kernel("MemcpyH2D", 50, 1, device=1, memcpy_details="size:8")
    stages = by(ask("input", space.write(tmp_path)).stages, "stage")
    assert stages["load_batch"]["wait_ms"] == 0
