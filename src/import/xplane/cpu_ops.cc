#include "import/xplane/cpu_ops.h"

#include <algorithm>
#include <map>

#include "base/parallel.h"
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

Column<CpuEnd> SortedEnds(const std::vector<Decoded>& chunks, std::vector<CpuEnd> Decoded::*list) {
  Column<CpuEnd> ends;
  for (const Decoded& chunk : chunks) ends.Append(chunk.*list);
  SortNearlySorted(ends.begin(), ends.end(), std::less());
  return ends;
}

// Ops mostly come in the order of their keys, so a search starts where the last one ended.
class EndCursor {
 public:
  explicit EndCursor(std::span<const CpuEnd> ends) : ends_(ends), last_(ends.begin()) {}

  const CpuEnd* FirstAfter(uint64_t key, Picos time) {
    last_ = PartitionPointNear(ends_.begin(), ends_.end(), last_, [&](const CpuEnd& each) {
      return each < CpuEnd{key, time, 0};
    });
    return last_ == ends_.end() || last_->key != key ? nullptr : &*last_;
  }

 private:
  std::span<const CpuEnd> ends_;
  std::span<const CpuEnd>::iterator last_;
};

// A time by which an op had finished. Its marker can be logged late, but the end of its execution,
// or a collective that waited for it, may come sooner.
Picos FinishedBy(const Trace& trace, const CpuOp& op, const CpuEnd& marker,
                 EndCursor& execution_ends, bool communicates) {
  const TimeRange own = trace.events.time(op.event);
  Picos finished = marker.time;
  const CpuEnd* execution_end =
      op.has_run_id
          ? execution_ends.FirstAfter(CpuExecutionKey(op.device_ordinal, op.run_id), own.start)
          : nullptr;
  if (execution_end != nullptr) finished = std::min(finished, execution_end->time);
  if (!communicates) return finished;
  const Op& described = trace.ops[trace.label(op.event).op];
  if (hlo::IsControlFlow(described.category) || hlo::IsControlFlow(described.name)) return finished;
  return std::min(finished,
                  CollectiveBeforeMarker(trace, op.event, marker.marker).value_or(finished));
}

struct Ends {
  Column<CpuEnd> of_ops;
  Column<CpuEnd> of_executions;
  bool communicates = false;  // Whether any op may have to wait for a collective.
};

// Copies the ops to the events from `moved` on, and extends each to its end marker.
void MoveOps(std::span<const CpuOp* const> ops, EventId moved, const Ends& ends,
             TraceBuilder& builder) {
  Events& events = builder.trace().events;
  EndCursor op_ends(ends.of_ops);
  EndCursor execution_ends(ends.of_executions);
  Hints hints;
  hints.execution_ids.reserve(ops.size());
  uint64_t unfinished = 0;
  for (const CpuOp* op : ops) {
    TimeRange time = events.time(op->event);
    const CpuEnd* marker = op->flow == kNoFlow ? nullptr : op_ends.FirstAfter(op->flow, time.start);
    unfinished += op->flow != kNoFlow && marker == nullptr ? 1 : 0;
    if (marker != nullptr) {
      time.end = std::clamp(marker->time, time.end, time.start + kTimeLimit);
      const Picos end =
          FinishedBy(builder.trace(), *op, *marker, execution_ends, ends.communicates);
      if (end < marker->time) hints.finished_by.push_back({static_cast<uint64_t>(end), moved});
    }
    events.Set(moved, time, events.label[op->event]);
    if (builder.keeps_records()) events.record[moved] = events.record[op->event];
    if (op->has_run_id) hints.execution_ids.push_back({op->run_id, moved});
    ++moved;
  }
  builder.AddHints(std::move(hints));
  builder.AddCaveat("op-ends-missing",
                    "Some CPU ops have no end marker. They keep the time of their own event, "
                    "which may be too short.",
                    unfinished);
}

}  // namespace

void MoveCpuOpsToDevices(const std::vector<Decoded>& chunks, TraceBuilder& builder) {
  Trace& trace = builder.trace();
  std::map<uint64_t, Column<const CpuOp*>> by_device;
  Ends ends;
  RunInParallel({[&] { ends.of_ops = SortedEnds(chunks, &Decoded::cpu_op_ends); },
                 [&] {
                   ends.of_executions = SortedEnds(chunks, &Decoded::cpu_execution_ends);
                   ends.communicates = std::ranges::count(trace.labels, Activity::kCommunication,
                                                          &Label::activity) > 0;
                   for (const Decoded& chunk : chunks) {
                     for (const CpuOp& op : chunk.cpu_ops) by_device[op.device_ordinal].Append(&op);
                   }
                 }});
  for (const auto& [ordinal, ops] : by_device) {
    const DeviceId device =
        builder.AddDevice("CPU:" + std::to_string(ordinal), DeviceKind::kCpu, "");
    const bool has_markers = std::ranges::any_of(ops, [](auto* op) { return op->flow != kNoFlow; });
    trace.devices[device].ops_miss_work = !has_markers;
    builder.AddCaveat("op-ends-missing",
                      "This version of XLA does not log when CPU ops end, so those that use a "
                      "thread pool look too short. All of a program's run counts as busy.",
                      has_markers ? 0 : ops.size());
    const EventId first =
        builder.AddTrack("XLA Ops", TrackKind::kConcurrentOps, device, ops.size());
    constexpr size_t kOpsInTask = 16384;
    const std::span<const CpuOp* const> all(ops);
    ParallelForBatches(all.size(), kOpsInTask, [&](size_t from, size_t to) {
      MoveOps(all.subspan(from, to - from), static_cast<EventId>(first + from), ends, builder);
    });
  }
  for (const Decoded& chunk : chunks) {
    for (const CpuOp& op : chunk.cpu_ops) trace.events.label.Set(op.event, kDropped);
  }
}

}  // namespace stepscope::xplane
