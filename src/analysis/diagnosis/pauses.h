#pragma once

#include "base/intervals.h"
#include "trace/trace.h"

namespace stepscope::diagnosis {

// A host call that waits for a value from a device.
struct Read {
  TimeRange time;
  std::string_view name;
};

// What the host was doing, as far as it explains a device's pauses.
struct HostActivity {
  explicit HostActivity(const Trace& trace);

  IntervalSet waits;  // For input, for the compiler, or for GPU work that was not recorded.
  IntervalSet dispatching;
  IntervalSet staging;      // Some thread gathers data into pinned memory, for a copy to a GPU.
  std::vector<Read> reads;  // In order of end.
};

// Divides the idle time that a device's breakdown counts as "other". See the enum Part.
struct Pauses {
  IntervalSet sync;
  IntervalSet gap;
  IntervalSet launch;
  IntervalSet staging;

  std::string_view read;  // The name of the call that causes most of `sync`.
};

Pauses ExplainPauses(const Trace& trace, const HostActivity& host, const Device& device,
                     const IntervalSet& busy, TimeRange window, Picos longest_short_pause);

}  // namespace stepscope::diagnosis
