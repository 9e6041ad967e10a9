"""Profiles for the tools that no public capture covers."""

from support.hlo import Program
from support.xplane import Space, message

TCS = "VF_CHIP_TC_TCS_TC_MISC_TCS_STATS_TCS_STATS_COUNTERS_UNPRIVILEGED_COUNT_"
COUNTS = {
    "CYCLES": 1000,
    "MXU_BUSY_1": 200,
    "MXU_BUSY_2": 300,
    "VECTOR_ALU_INSTRUCTION_0": 900,
    "VECTOR_ALU_INSTRUCTION_3": 100,
}


def multislice(kind="ALL_REDUCE"):
    """Twice, 4 MB go among 4 slices: 1.5 ms in the four ops, and 6 ms of other work between."""
    names = {"_xla_host_transfer_rendezvous": "grads", "_xla_megascale_transfer_type": kind}
    attributes = message(*((1, message((1, key), (2, value))) for key, value in names.items()))
    program, data = Program(), "f32 1000000"
    x, token = program.parameter(data), program.add("token", "after-all", "token")
    for channel, (opcode, inputs, result) in enumerate(
        [("send", (x, token), "token"), ("recv", (token,), (data, "token"))], 1
    ):
        shared = [(26, channel), (47, 1)]
        start = program.add(
            opcode, opcode, (data, "u32", "token"), *inputs, fields=[*shared, (68, attributes)]
        )
        program.add(f"{opcode}-done", f"{opcode}-done", result, start, fields=shared)
    space = Space()
    space.plane("/device:TPU:0", device_type_string="TPU v6 Lite")
    space.hlo("jit_step(7)", program.proto())
    groups = message((2, message(*[(1, message((1, i))) for i in range(4)])))
    for at in (1, 21):
        space.tpu_run(at, 8)
        space.tpu_op("send", at, 0.1, "host send", dcn_collective_info=groups)
        space.tpu_op("recv", at + 0.1, 0.1, "host recv")
        space.tpu_op("fusion", at + 0.2, 6)
        space.tpu_op("send-done", at + 6.2, 0.3, "host send-done")
        space.tpu_op("recv-done", at + 6.5, 1, "host recv-done")
    for entry in space.plane("/device:TPU:0").message.event_metadata:
        entry.value.display_name = entry.value.name.split(" = ")[0].lstrip("%")
    space.thread("megascale").add("MegaScale: Communication Transport Receive", 1, 1)
    return space


def server():
    """Each of five batches serves two requests: one waits 3 ms for it and the other 1 ms."""
    space = Space()
    for batch in range(5):
        at, size = 100 * batch + 1, 2 if batch < 4 else 8
        for i, wait in enumerate((3, 1)):
            thread = space.thread(f"request {i}")
            start = at + 3 - wait
            thread.add("BatchingSessionRun", start, wait + 10 + batch, _r=1, model_id="ranker:1")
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


def counted(ids=None):
    space = Space()
    space.plane("/device:TPU:0", device_type_string="TPU v6 Lite", device_id=0, global_chip_id=0)
    space.tpu_op("fusion", 0, 1)
    for name, value in COUNTS.items():
        stats = {"performance_counter_id": ids[name]} if ids else {}
        space.tpu("counters_0").add(
            TCS + name,
            0,
            1,
            counter_value=value,
            performance_counter_description=name.lower(),
            **stats,
        )
    return space
