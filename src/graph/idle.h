#pragma once

#include "base/intervals.h"
#include "graph/dependencies.h"
#include "graph/part.h"

// Why a device is idle. Each pause is put down to what the work that ends it was waiting for.
namespace stepscope::graph {

// What the host was doing, as far as it explains a device's pauses.
struct HostActivity {
  explicit HostActivity(const Trace& trace);

  IntervalSet unrecorded;  // It waits for GPU work that was not recorded.
  IntervalSet waits;       // For that, for input, or for the compiler.
  IntervalSet dispatching;
  IntervalSet staging;  // Some thread gathers data into pinned memory, for a copy to a GPU.
  std::vector<Read> reads;
};

// Divides the idle time that a device's breakdown counts as "other". See the enum Part.
struct Pauses {
  IntervalSet sync;
  IntervalSet gap;
  IntervalSet launch;
  IntervalSet staging;

  std::string_view read;  // The name of the call that causes most of `sync`.
};

// `cycle` is the usual length of a step and its gap, which decides what a short pause is.
Pauses ExplainPauses(const Trace& trace, const HostActivity& host, const Device& device,
                     DisjointSets busy, TimeRange window, Picos cycle);

struct IdleRange {
  TimeRange time;
  Part part;
};

// All of a device's idle time in the window, in order.
std::vector<IdleRange> ListIdleTime(const Trace& trace, const Pauses& pauses, DisjointSets busy,
                                    TimeRange window);

}  // namespace stepscope::graph
