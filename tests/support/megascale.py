"""Writes a TPU profile with transfers between slices."""

from support.hlo import Program
from support.xplane import Space, message


def multislice(kind="ALL_REDUCE", name="grads"):
    """Twice, 4 MB go among 4 slices: 1.5 ms in the four ops, and 6 ms of other work between."""
    names = {"_xla_host_transfer_rendezvous": name, "_xla_megascale_transfer_type": kind}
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
