#pragma once

#include <optional>
#include <span>

#include "trace/trace.h"

namespace stepscope::graph {

// Why a GPU or a stream was idle between its kernels, and how long work was queued. Times are in
// milliseconds. Every field is empty if none of the work has a recorded launch.
struct LaunchTimes {
  std::optional<double> host_wait;
  std::optional<double> kernel_wait;
  std::optional<double> other_wait;
  std::optional<double> median_delay;
  std::optional<double> longest_delay;
  std::optional<double> mean_queue;
  std::optional<int64_t> deepest_queue;
};

// The work is in order of start.
LaunchTimes MeasureLaunches(const Trace& trace, std::span<const EventId> work);

}  // namespace stepscope::graph
