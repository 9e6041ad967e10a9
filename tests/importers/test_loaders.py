"""Which ranges are waits for input, and which steps they are charged to."""

import pytest

from support.kineto import Trace
from support.program import ask, by, column, pick
from support.xplane import Space

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


class Loop:
    """A PyTorch job on a CPU or a GPU. Times are in milliseconds."""

    def __init__(self, on_gpu=False):
        self.trace, self.now, self.on_gpu = Trace(), 0, on_gpu

    def add(self, category, name, duration):
        self.trace.add(category, name, 1000 * self.now, 1000 * duration)
        self.now += duration

    def compute(self, name, duration):
        if self.on_gpu:
            self.trace.launch(1000 * self.now + 1)
            self.trace.kernel("gemm", 1000 * self.now + 2, 1000 * duration - 2)
        self.add("cpu_op", name, duration)

    def load(self, duration, name=LOADER, category="user_annotation"):
        self.trace.add("cpu_op", "aten::stack", 1000 * self.now + 1, 500 * duration)
        self.add(category, name, duration)

    def train(self):
        self.compute("aten::mm", 4)
        self.compute("autograd::engine::evaluate_function: MmBackward0", 6)

    def run(self, body, folder, steps=8):
        for step in range(steps):
            start = self.now
            body(step)
            self.trace.step(step, 1000 * start, 1000 * (self.now - start))
        return ask("report", self.trace.write(folder))


@pytest.mark.parametrize(
    ("category", "name"),
    [
        ("user_annotation", "enumerate(DataPipe)#MapperIterDataPipe"),
        ("cpu_op", "enumerate(DataPipe)#MapperIterDataPipe"),
        ("user_annotation", "Mapper(datapipe=Batcher, fn=normalize_step)"),
        ("user_annotation", "[pl][profile][_TrainingEpochLoop].train_dataloader_next"),
        ("user_annotation", "[DALI][Executor] Outputs"),
        ("user_annotation", "ThreadPrefetchDatasetIterator.__next__"),
        ("python_function", "accelerate/data_loader.py(560): __iter__"),
        ("python_function", "transformers/trainer.py(5100): get_batch_samples"),
        ("python_function", "datasets/iterable_dataset.py(2300): __iter__"),
        ("python_function", "lightning/pytorch/loops/fetchers.py(120): __next__"),
        ("python_function", "nvidia/dali/plugin/pytorch/__init__.py(230): __next__"),
        ("python_function", "grain/_src/python/dataset/transformations/map.py(9): __next__"),
        ("python_function", "torchdata/nodes/base_node.py(80): __next__"),
    ],
)
def test_libraries_loaders_are_found(tmp_path, category, name):
    loop = Loop()
    report = loop.run(lambda _: (loop.load(5, name, category), loop.train()), tmp_path)
    assert pick(report.findings[0], "code", "subject") == ("input-bound", name)
    assert report.findings[0]["cost_ms"] == pytest.approx(5)


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("name", [LOADER, "[pl][profile][_EvaluationLoop].val_next"])
def test_an_evaluation_inside_a_step_is_not_trainings_input(tmp_path, name, on_gpu):
    loop = Loop(on_gpu)

    def body(step):
        loop.load(0.1)
        loop.train()
        for _ in range(4 if step == 3 else 0):
            loop.load(30, name)
            loop.compute("aten::mm", 2)

    report = loop.run(body, tmp_path)
    assert by(report.breakdown, "part")["input"]["step_ms"] == pytest.approx(0.1)
    (finding,) = report.findings
    assert pick(finding, "code", "subject", "step") == ("slow-step", "evaluation", 3)
    assert finding["cost_ms"] == pytest.approx(4 * 32 / 8, rel=0.1)


def test_an_evaluation_after_every_step_is_not_trainings_input(tmp_path):
    loop = Loop(on_gpu=True)
    report = loop.run(
        lambda _: (loop.load(0.1), loop.train(), loop.load(30), loop.compute("aten::mm", 2)),
        tmp_path,
    )
    assert [pick(f, "code", "subject") for f in report.findings] == [("host-gap", "evaluation")]


def test_a_second_loader_in_every_step_is_trainings(tmp_path):
    loop = Loop()
    report = loop.run(
        lambda _: (loop.load(5), loop.compute("aten::mm", 2), loop.load(1), loop.train()), tmp_path
    )
    assert pick(report.findings[0], "code", "cost_ms") == ("input-bound", pytest.approx(6))


def test_a_job_that_only_evaluates_waits_for_its_own_loader(tmp_path):
    loop = Loop()
    report = loop.run(lambda _: (loop.load(5, "val_loader"), loop.compute("aten::mm", 4)), tmp_path)
    assert pick(report.findings[0], "code", "cost_ms") == ("input-bound", pytest.approx(5))


@pytest.mark.parametrize("slow", ["train", "eval"])
def test_a_wait_between_kinds_of_step_is_for_the_one_that_follows(tmp_path, slow):
    space, now = Space(), 0
    for number in range(6):
        for kind, length in (("train", 50), ("eval", 5)):
            if kind == slow:
                space.thread().add("load_batch", now, 20)
                now += 20
            space.step(number, now, length, kind)
            space.cpu_op("dot", now, length, run=now)
            now += length
    path = space.write(tmp_path)
    for kind in ("train", "eval"):
        findings = ask("diagnose", path, "--kind", kind).findings
        assert column(findings, "code") == (["input-bound"] if kind == slow else [])
