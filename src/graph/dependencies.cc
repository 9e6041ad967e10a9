#include "graph/dependencies.h"

#include <algorithm>

namespace stepscope::graph {
namespace {

// A copy to the host blocks the host if its call lasts until the copy is done, or if one of the
// next few calls waits for the device.
std::optional<Read> BlockingCopy(const Trace& trace, EventId copy) {
  constexpr EventId kNearbyCalls = 4;
  const EventId call = trace.events.cause[copy];
  // A read on another thread, such as a logger's, does not delay the steps.
  if (call == kNone || !trace.tracks[trace.TrackOf(call)].drives) return std::nullopt;
  Read read{trace.events.time(call), trace.label(call).name};
  const EventId end = std::min(trace.tracks[trace.TrackOf(call)].end, call + 1 + kNearbyCalls);
  for (EventId next = call + 1; next < end && trace.label(next).role != Role::kLaunch; ++next) {
    if (!trace.label(next).traits.waits_for_device) continue;
    read.time.Include(trace.events.time(next));
    break;
  }
  for (EventId outer = trace.events.parent[call]; outer != kNone;
       outer = trace.events.parent[outer]) {
    const Label& label = trace.label(outer);
    if (label.role == Role::kOperator && label.traits.builtin_operator) read.name = label.name;
  }
  return read.time.end >= trace.events.time(copy).middle() ? std::optional(read) : std::nullopt;
}

}  // namespace

std::string_view NameOf(EdgeType type) {
  constexpr std::array<std::string_view, kEdgeTypes> kNames{
      "launch", "order", "event wait", "host sync", "read", "operand", "thread", "collective"};
  return kNames[static_cast<size_t>(type)];
}

const Execution* LaunchCursor::ExecutionFrom(Picos time) {
  const std::vector<Execution>& executions = device_.executions;
  while (execution_ < executions.size() && executions[execution_].time.end <= time) ++execution_;
  return execution_ < executions.size() ? &executions[execution_] : nullptr;
}

EventId LaunchCursor::CallFor(EventId work, Picos time) {
  if (device_.kind == DeviceKind::kGpu) return work == kNone ? kNone : trace_.events.cause[work];
  const Execution* execution = ExecutionFrom(time);
  return execution == nullptr ? kNone : execution->launch;
}

std::vector<Read> FindReads(const Trace& trace) {
  std::vector<Read> reads;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first;
         (track.drives || track.kind == TrackKind::kStream) && event < track.end; ++event) {
      const Label& label = trace.label(event);
      if (track.drives && label.traits.reads_value)
        reads.push_back({trace.events.time(event), label.name});
      if (label.activity != Activity::kCopy || !label.traits.copies_to_host) continue;
      if (const std::optional<Read> read = BlockingCopy(trace, event)) reads.push_back(*read);
    }
  }
  std::ranges::sort(reads, {}, [](const Read& read) { return read.time.end; });
  return reads;
}

}  // namespace stepscope::graph
