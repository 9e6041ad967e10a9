"""Writes a TPU profile with performance counters."""

from support.xplane import Space

TCS = "VF_CHIP_TC_TCS_TC_MISC_TCS_STATS_TCS_STATS_COUNTERS_UNPRIVILEGED_COUNT_"
COUNTS = {
    "CYCLES": 1000,
    "MXU_BUSY_1": 200,
    "MXU_BUSY_2": 300,
    "VECTOR_ALU_INSTRUCTION_0": 900,
    "VECTOR_ALU_INSTRUCTION_3": 100,
}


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
