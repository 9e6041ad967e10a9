#include "trace/work.h"

#include <algorithm>

#include "base/sort.h"

namespace stepscope {
namespace {

void NestAsOnTracks(const Trace& trace, const std::vector<bool>& wanted, Work& work) {
  const Events& events = trace.events;
  const auto precedes = [&](EventId a, EventId b) {
    return std::pair(events.start[a], a) < std::pair(events.start[b], b);
  };
  for (size_t item = 0; item < work.size(); ++item) {
    const EventId event = work.event[item];
    EventId outer = events.parent[event];
    while (outer != kNone && !wanted[events.label[outer]]) outer = events.parent[outer];
    if (outer == kNone) continue;
    const size_t found =
        work.event.PartitionPoint(0, item, [&](EventId each) { return precedes(each, outer); });
    if (work.event[found] != outer) continue;
    work.SetParent(item, static_cast<uint32_t>(found));
    // An operator that only calls another overload of itself counts as one call.
    const bool forwarded = trace.label(event).role == Role::kOperator &&
                           trace.label(event).name == trace.label(outer).name;
    if (forwarded) work.continues_op[item] = true;
  }
}

}  // namespace

Work GatherWork(const Trace& trace, const std::function<bool(const Track&)>& wants_track,
                const std::function<bool(const Label&)>& wants_label,
                const std::function<bool(EventId)>& wants_event) {
  std::vector<bool> wanted(trace.labels.size());
  std::transform(trace.labels.begin(), trace.labels.end(), wanted.begin(), wants_label);
  Work work;
  std::vector<size_t> bounds{0};
  for (const Track& track : trace.tracks) {
    if (!wants_track(track)) continue;
    for (EventId event = track.first; event < track.end; ++event) {
      if (wanted[trace.events.label[event]] && (!wants_event || wants_event(event)))
        work.event.Append(event);
    }
    if (work.size() > bounds.back()) bounds.push_back(work.size());
  }
  if (bounds.size() > 2) {
    MergeSortedRuns(work.event.Listed().begin(), std::move(bounds), [&](EventId a, EventId b) {
      return trace.events.start[a] < trace.events.start[b];
    });
  }
  work.step = IdRuns(work.size());
  work.continues_op.GrowZeroed(work.size());
  NestAsOnTracks(trace, wanted, work);
  return work;
}

std::vector<EventId> BarriersOf(const Trace& trace, DeviceId device) {
  // A TPU logs a barrier of this length where it had nobody to wait for.
  constexpr Picos kPlaceholder = 1250;
  std::vector<EventId> barriers;
  for (const Track& track : trace.tracks) {
    if (track.device != device || track.kind != TrackKind::kOther) continue;
    for (EventId event = track.first; event < track.end; ++event) {
      if (trace.label(event).role == Role::kBarrier && trace.events.duration[event] > kPlaceholder)
        barriers.push_back(event);
    }
  }
  return barriers;
}

std::vector<TimeRange> GraphRecordings(const Trace& trace) {
  std::vector<TimeRange> times;
  if (std::ranges::none_of(trace.labels, [](auto& label) { return label.traits.begins_graph; }))
    return times;
  for (const Track& track : trace.tracks) {
    EventId begun = kNone;
    for (EventId event = track.first; track.kind == TrackKind::kThread && event < track.end;
         ++event) {
      const NameTraits& traits = trace.label(event).traits;
      if (traits.begins_graph) begun = event;
      if (!traits.ends_graph || begun == kNone) continue;
      times.push_back({trace.events.start[begun], trace.events.start[event]});
      begun = kNone;
    }
  }
  std::ranges::sort(times, {}, &TimeRange::start);
  return times;
}

IntervalSet TimeAtBarriers(const Trace& trace, DeviceId device) {
  std::vector<TimeRange> times;
  for (const EventId event : BarriersOf(trace, device)) times.push_back(trace.events.time(event));
  return IntervalSet(std::move(times));
}

}  // namespace stepscope
