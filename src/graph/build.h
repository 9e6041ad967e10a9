#pragma once

#include <functional>
#include <vector>

#include "graph/arrivals.h"
#include "graph/host_graph.h"
#include "graph/idle.h"

namespace stepscope::graph {

// How much of a trace a graph holds.
struct Detail {
  size_t events = 0;  // It takes as many steps as have about this many events, and at least one.
  size_t steps = SIZE_MAX;
  bool names = false;
  // Short Python frames and a runtime's inner events count for what encloses them, unless this
  // function is set and wants their name.
  std::function<bool(std::string_view)> keeps;
};

// The first few of some steps, and the time from their first launch to the next step's start.
struct Window {
  std::vector<StepId> steps;  // Empty if the capture has none, and is one cycle.
  TimeRange time = TimeRange::Nothing();
  size_t cycles = 0;  // Zero if even one has far too many events.
};

Window ChooseWindow(const Trace& trace, const std::vector<StepId>& steps, TimeRange all,
                    const Detail& detail);

struct DeviceTime {
  DeviceId id = kNone;
  std::vector<TimeRange> cycles;  // Where each of the window's cycles lies on this device.
  std::vector<IdleRange> idle;
};

HostGraph BuildGraph(const Trace& trace, const HostActivity& host, const HostArrivals& arrivals,
                     const Window& window, const std::vector<DeviceTime>& devices,
                     const Detail& detail);

}  // namespace stepscope::graph
