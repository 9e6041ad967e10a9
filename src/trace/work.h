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

// The times in which a thread records a CUDA or HIP graph, in order.
std::vector<TimeRange> GraphRecordings(const Trace& trace);

// Calls visit(item, range) for every stretch of an item's time that no child of it covers. A
// compilation inside an operator is not work, and is not visited. Items outside [first, end) are
// ignored.
template <typename Visit>
void ForEachSelfRange(const Trace& trace, const Work& work, Visit visit, size_t first = 0,
                      size_t end = SIZE_MAX) {
  end = std::min(end, work.size());
  const auto time_of = [&](size_t item) { return trace.events.time(work.event[item]); };
  if (work.parent.empty()) {
    for (size_t item = first; item < end; ++item) visit(item, time_of(item));
    return;
  }
  Column<Picos> reached(end - first);
  for (size_t item = first; item < end; ++item) {
    const TimeRange time = time_of(item);
    reached[item - first] = time.start;
    const uint32_t parent = work.parent[item];
    if (parent == kNone || parent < first) continue;
    const TimeRange before =
        TimeRange{reached[parent - first], time.start}.ClippedTo(time_of(parent));
    if (before.duration() > 0) visit(parent, before);
    reached[parent - first] = std::max(reached[parent - first], time.end);
  }
  for (size_t item = first; item < end; ++item) {
    const TimeRange rest{reached[item - first], time_of(item).end};
    const bool compiles = work.parent[item] != kNone &&
                          trace.label(work.event[item]).role == Role::kCompile &&
                          trace.label(work.event[work.parent[item]]).role == Role::kOperator;
    if (rest.exists() && !compiles) visit(item, rest);
  }
}

}  // namespace stepscope
