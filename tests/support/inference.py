"""Writes a profile of TensorFlow Serving."""

from support.xplane import Space


def server(model="ranker:1"):
    """Each of five batches serves two requests: one waits 3 ms for it and the other 1 ms."""
    space = Space()
    for batch in range(5):
        at, size = 100 * batch + 1, 2 if batch < 4 else 8
        for i, wait in enumerate((3, 1)):
            thread = space.thread(f"request {i}")
            start = at + 3 - wait
            thread.add("BatchingSessionRun", start, wait + 10 + batch, _r=1, model_id=model)
            thread.add("ScheduleWithoutSplit", start, 0.1, _pt=4, _p=batch + 1)
        thread = space.thread("batcher")
        thread.add("ProcessBatch", at + 3, 9, _r=2, _ct=4, _c=batch + 1)
        thread.add(
            "ConcatInputTensors",
            at + 3.1,
            0.5,
            batch_size_after_padding=size,
            padding_amount=size - 2,
        )
        thread.add("cuLaunchKernel", at + 4, 0.1, correlation_id=batch + 1)
        space.stream().add("gemm", at + 5, 4, correlation_id=batch + 1, kernel_details="regs:1")
    return space
