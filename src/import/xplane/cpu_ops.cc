#include "import/xplane/cpu_ops.h"

#include <algorithm>
#include <map>

#include "base/search.h"
#include "base/sort.h"
#include "hlo/describe.h"

namespace stepscope::xplane {
namespace {

// The start of a collective that ran between an op's real end and its end marker. The thread that
// finishes an op runs the ops that waited for it before it logs the marker, so such a collective
// would wrongly seem to overlap the op.
std::optional<Picos> CollectiveBeforeMarker(const Trace& trace, EventId op, EventId marker) {
  constexpr EventId kLongestSearch = 4096;
  const Events& events = trace.events;
  const EventId first = std::max(trace.tracks[trace.TrackOf(marker)].first,
                                 marker - std::min(marker, kLongestSearch));
  std::optional<Picos> start;
  for (EventId event = marker; event > first && events.start[event - 1] >= events.time(op).end;) {
    if (events.label[--event] == kDropped) continue;
    const Label& label = trace.label(event);
    if (label.name == "ThreadpoolListener::StartRegion") break;
    if (label.activity == Activity::kCommunication) start = events.start[event];
  }
  return start;
}

class Ends {
 public:
  Ends(const std::vector<Decoded>& chunks, std::vector<CpuEnd> Decoded::*list) {
    for (const Decoded& chunk : chunks) ends_.Append(chunk.*list);
    SortNearlySorted(ends_.begin(), ends_.end(), std::less());
  }

  // Ops mostly come in the order of their keys, so a search starts where the last one ended.
  const CpuEnd* FirstAfter(uint64_t key, Picos time) const {
    const CpuEnd* end = PartitionPointNear(ends_.begin(), ends_.end(), ends_.begin() + last_,
                                           [&](const CpuEnd& each) {
                                             return each < CpuEnd{key, time, 0};
                                           });
    last_ = end - ends_.begin();
    return end == ends_.end() || end->key != key ? nullptr : end;
  }

 private:
  Column<CpuEnd> ends_;
  mutable size_t last_ = 0;
};

// A time by which an op had finished. Its marker can be logged late, but the end of its execution,
// or a collective that waited for it, may come sooner.
Picos FinishedBy(const Trace& trace, const CpuOp& op, const CpuEnd& marker,
                 const Ends& execution_ends, bool communicates) {
  const TimeRange own = trace.events.time(op.event);
  Picos finished = marker.time;
  const CpuEnd* execution_end =
      op.run_id
          ? execution_ends.FirstAfter(CpuExecutionKey(op.device_ordinal, *op.run_id), own.start)
          : nullptr;
  if (execution_end != nullptr) finished = std::min(finished, execution_end->time);
  const Op& described = trace.ops[trace.label(op.event).op];
  if (!communicates || hlo::IsControlFlow(described.category) || hlo::IsControlFlow(described.name))
    return finished;
  return std::min(finished,
                  CollectiveBeforeMarker(trace, op.event, marker.marker).value_or(finished));
}

}  // namespace

void MoveCpuOpsToDevices(const std::vector<Decoded>& chunks, TraceBuilder& builder) {
  std::map<uint64_t, std::vector<const CpuOp*>> by_device;
  for (const Decoded& chunk : chunks) {
    for (const CpuOp& op : chunk.cpu_ops) by_device[op.device_ordinal].push_back(&op);
  }
  const Ends op_ends(chunks, &Decoded::cpu_op_ends);
  const Ends execution_ends(chunks, &Decoded::cpu_execution_ends);

  Trace& trace = builder.trace();
  Events& events = trace.events;
  Hints hints;
  uint64_t unfinished = 0;
  const bool communicates =
      std::ranges::count(trace.labels, Activity::kCommunication, &Label::activity) > 0;
  const auto extend_to_marker = [&](const CpuOp& op, uint64_t flow, EventId moved) {
    const TimeRange own = events.time(op.event);
    const CpuEnd* marker = op_ends.FirstAfter(flow, own.start);
    if (marker == nullptr) {
      ++unfinished;
      return;
    }
    events.duration.Set(moved, std::clamp(marker->time - own.start, own.duration(), kTimeLimit));
    const Picos finished = FinishedBy(trace, op, *marker, execution_ends, communicates);
    if (finished < marker->time)
      hints.finished_by.push_back({static_cast<uint64_t>(finished), moved});
  };
  for (const auto& [ordinal, ops] : by_device) {
    const DeviceId device =
        builder.AddDevice("CPU:" + std::to_string(ordinal), DeviceKind::kCpu, "");
    const bool has_markers =
        std::ranges::any_of(ops, [](auto* op) { return op->flow.has_value(); });
    trace.devices[device].ops_miss_work = !has_markers;
    builder.AddCaveat("op-ends-missing",
                      "This version of XLA does not log when CPU ops end, so those that use a "
                      "thread pool look too short. All of a program's run counts as busy.",
                      has_markers ? 0 : ops.size());
    EventId event = builder.AddTrack("XLA Ops", TrackKind::kConcurrentOps, device, ops.size());
    hints.execution_ids.reserve(hints.execution_ids.size() + ops.size());
    for (const CpuOp* op : ops) {
      events.Set(event, events.time(op->event), events.label[op->event]);
      if (builder.keeps_records()) events.record[event] = events.record[op->event];
      if (op->flow) extend_to_marker(*op, *op->flow, event);
      if (op->run_id) hints.execution_ids.push_back({*op->run_id, event});
      ++event;
    }
  }
  for (const Decoded& chunk : chunks) {
    for (const CpuOp& op : chunk.cpu_ops) events.label[op.event] = kDropped;
  }
  builder.AddHints(std::move(hints));
  builder.AddCaveat("op-ends-missing",
                    "Some CPU ops have no end marker. They keep the time of their own event, "
                    "which may be too short.",
                    unfinished);
}

}  // namespace stepscope::xplane
