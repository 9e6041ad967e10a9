"""Measures how busy the host and the devices are."""

import contextlib
import os
import re
import time
from pathlib import Path

from stepscope.sdk.base import frameworks
from stepscope.sdk.job.hardware import cuda_devices_in_use

Values = dict[str, float]


class SystemMonitor:
    """A source that fails once is taken to be unavailable, and is not asked again."""

    def __init__(self) -> None:
        self._host_ticks = (0, 0)
        self._process_clock = (time.monotonic(), time.process_time())
        self._sources = [
            self._host_cpu,
            self._process_cpu,
            _host_memory,
            _device_memory,
            _gpu_utilization,
            _tpu_utilization,
        ]
        with contextlib.suppress(OSError):
            self._host_cpu()

    def sample(self) -> Values:
        values: Values = {}
        for source in list(self._sources):
            try:
                values |= source()
            except Exception:
                self._sources.remove(source)
        return values

    def _host_cpu(self) -> Values:
        with Path("/proc/stat").open() as stat:
            user, nice, system, idle, iowait, *others = map(int, stat.readline().split()[1:9])
        total, idle = user + nice + system + idle + iowait + sum(others), idle + iowait
        before, self._host_ticks = self._host_ticks, (total, idle)
        if total <= before[0]:
            return {}
        return {"host_cpu_utilization": 100 * max(1 - (idle - before[1]) / (total - before[0]), 0)}

    def _process_cpu(self) -> Values:
        before, now = self._process_clock, (time.monotonic(), time.process_time())
        self._process_clock = now
        return {"process_cpu_cores": (now[1] - before[1]) / max(now[0] - before[0], 1e-6)}


def _host_memory() -> Values:
    sizes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "host_memory_utilization": 100 * (1 - int(sizes["MemAvailable"]) / int(sizes["MemTotal"])),
        "process_memory_bytes": pages * os.sysconf("SC_PAGE_SIZE"),
    }


def _device_memory() -> Values:
    usage = []
    if jax := frameworks.started_jax():
        for index, device in enumerate(jax.local_devices()):
            if (stats := device.memory_stats()) and "bytes_in_use" in stats:
                usage.append((index, stats["bytes_in_use"], stats.get("bytes_limit")))
    if not usage and (cuda := frameworks.started_cuda()):
        usage = [
            (index, cuda.memory_allocated(index), cuda.get_device_properties(index).total_memory)
            for index in cuda_devices_in_use(cuda)
        ]
    values: Values = {}
    for index, used, limit in usage:
        values[f"device_memory_bytes/{index}"] = used
        if limit:
            values[f"device_memory_utilization/{index}"] = 100 * used / limit
    return values


def _gpu_utilization() -> Values:
    if cuda := frameworks.started_cuda():
        return {f"device_utilization/{i}": cuda.utilization(i) for i in cuda_devices_in_use(cuda)}
    jax = frameworks.started_jax()
    if jax is None or jax.default_backend() != "gpu":
        return {}
    import pynvml

    pynvml.nvmlInit()
    try:
        # NVML numbers all of a machine's GPUs, while CUDA numbers only the visible ones.
        visible = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
        values: Values = {}
        for index, device in enumerate(jax.local_devices()):
            name = visible[device.local_hardware_id] if visible else str(device.local_hardware_id)
            if name.isdecimal():
                handle = pynvml.nvmlDeviceGetHandleByIndex(int(name))
            else:
                handle = pynvml.nvmlDeviceGetHandleByUUID(name)
            values[f"device_utilization/{index}"] = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
        return values
    finally:
        pynvml.nvmlShutdown()


def _tpu_utilization() -> Values:
    jax = frameworks.started_jax()
    if jax is None or jax.default_backend() != "tpu":
        return {}
    from libtpu import sdk

    monitor = getattr(sdk, "tpumonitoring", None) or sdk.monitoring
    sources = {"device_utilization": "duty_cycle_pct", "tensorcore_utilization": "tensorcore_util"}
    return {
        f"{name}/{index}": float(value)
        for name, source in sources.items()
        for index, value in enumerate(monitor.get_metric(source).data())
    }
