#pragma once

#include <functional>
#include <vector>

#include "base/intervals.h"
#include "trace/trace.h"

namespace stepscope {

inline bool IsDeviceWork(const Label& label) {
  return label.role == Role::kOp || label.role == Role::kKernel || label.role == Role::kTransfer;
}

// Collects the events that pass all the given tests, nested as they are on their tracks. Their
// steps are left as kNone.
Work GatherWork(const Trace& trace, const std::function<bool(const Track&)>& wants_track,
                const std::function<bool(const Label&)>& wants_label,
                const std::function<bool(EventId)>& wants_event = nullptr);

// The events, and the time, in which a device waited for other workers.
std::vector<EventId> BarriersOf(const Trace& trace, DeviceId device);
IntervalSet TimeAtBarriers(const Trace& trace, DeviceId device);

// Calls visit(item, range) for every stretch of an item's time that no child of it covers. A
// compilation inside an operator is not work, and is not visited.
template <typename Visit>
void ForEachSelfRange(const Trace& trace, const Work& work, Visit visit) {
  const auto time_of = [&](size_t item) { return trace.events.time(work.event[item]); };
  if (work.parent.empty()) {
    for (size_t item = 0; item < work.size(); ++item) visit(item, time_of(item));
    return;
  }
  Column<Picos> reached(work.size());
  for (size_t item = 0; item < work.size(); ++item) {
    const TimeRange time = time_of(item);
    reached[item] = time.start;
    const uint32_t parent = work.parent[item];
    if (parent == kNone) continue;
    const TimeRange before = TimeRange{reached[parent], time.start}.ClippedTo(time_of(parent));
    if (before.duration() > 0) visit(parent, before);
    reached[parent] = std::max(reached[parent], time.end);
  }
  for (size_t item = 0; item < work.size(); ++item) {
    const TimeRange rest{reached[item], time_of(item).end};
    const bool compiles = work.parent[item] != kNone &&
                          trace.label(work.event[item]).role == Role::kCompile &&
                          trace.label(work.event[work.parent[item]]).role == Role::kOperator;
    if (rest.exists() && !compiles) visit(item, rest);
  }
}

}  // namespace stepscope
