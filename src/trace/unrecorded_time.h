#pragma once

#include "base/intervals.h"
#include "trace/trace.h"

namespace stepscope {

// The time in which any device ran recorded work.
IntervalSet BusyOnAnyDevice(const Trace& trace);

// When the host waited for a GPU although no recorded work ran on any. The GPU then ran work that
// the recorder missed, or another process's, and was not idle for the host's sake.
IntervalSet UnrecordedGpuTime(const Trace& trace);

}  // namespace stepscope
