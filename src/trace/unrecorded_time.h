#pragma once

#include "base/intervals.h"
#include "trace/trace.h"

namespace stepscope {

// The time in which any device ran recorded work. A device's pauses of up to `bridged` count too.
IntervalSet BusyOnAnyDevice(const Trace& trace, Picos bridged = 0);

// The time in which the host waited for a GPU although no recorded work ran on any. The GPU was
// then running work that the recorder missed, or another process's work, so the host is not to
// blame.
IntervalSet UnrecordedGpuTime(const Trace& trace);

}  // namespace stepscope
