// Joins producers to consumers: launches to device work, and work handed between threads.

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "base/parallel.h"
#include "trace/draft.h"

namespace stepscope {
namespace {

struct FlowEnd {
  uint64_t key;
  Picos start;
  EventId event;
  bool consumes;
};

// The ends of one flow, in order of start.
void LinkFlow(std::span<const FlowEnd> flow, Events& events) {
  // Clock skew can put a consumer before its producer; it then takes the first.
  const auto first = std::find_if(flow.begin(), flow.end(), [](auto& e) { return !e.consumes; });
  if (first == flow.end()) return;
  EventId producer = first->event;
  EventId earlier = kNone;  // For an event in the middle of a chain, which is both.
  for (const FlowEnd& end : flow) {
    if (end.consumes) {
      const EventId cause = end.event == producer ? earlier : producer;
      if (cause != kNone) events.cause[end.event] = cause;
    } else if (end.event != producer) {
      earlier = std::exchange(producer, end.event);
    }
  }
}

void BindFlowPoints(const Trace& trace, Hints& hints) {
  for (const FlowPoint& point : std::exchange(hints.flow_points, {})) {
    const Track& track = trace.tracks[point.track];
    const Picos* starts = trace.events.start.begin();
    const auto event =
        point.binds_to_next
            ? static_cast<EventId>(
                  std::lower_bound(starts + track.first, starts + track.end, point.time) - starts)
            : trace.At(point.track, point.time);
    if (event >= track.end) continue;
    if (point.produces) hints.producers.push_back({point.flow, event});
    if (point.consumes) hints.consumers.push_back({point.flow, event});
  }
}

void LinkBucket(std::span<FlowEnd> bucket, Events& events) {
  std::sort(bucket.begin(), bucket.end(), [](const FlowEnd& a, const FlowEnd& b) {
    return std::tie(a.key, a.start, a.consumes, a.event) <
           std::tie(b.key, b.start, b.consumes, b.event);
  });
  for (size_t first = 0, end = 0; first < bucket.size(); first = end) {
    while (end < bucket.size() && bucket[end].key == bucket[first].key) ++end;
    LinkFlow(bucket.subspan(first, end - first), events);
  }
}

}  // namespace

// Ends are spread over buckets that fit the processor's cache, and each is sorted on its own.
void LinkCauses(Draft& draft) {
  constexpr size_t kEndsPerBucket = 512;
  constexpr size_t kBucketsPerTask = 64;
  Events& events = draft.trace.events;
  const auto for_each_end = [&](auto visit) {
    for (const Hints& hints : draft.hints) {
      for (const EventValue& entry : hints.producers) visit(entry, false);
      for (const EventValue& entry : hints.consumers) visit(entry, true);
    }
  };
  for (Hints& hints : draft.hints) BindFlowPoints(draft.trace, hints);
  size_t total = 0;
  for (const Hints& hints : draft.hints) total += hints.producers.size() + hints.consumers.size();
  const size_t buckets = total / kEndsPerBucket + 1;
  const auto bucket_of = [&](uint64_t key) { return (Mix(key) >> 32) * buckets >> 32; };

  std::vector<size_t> next(buckets + 1);
  for_each_end([&](const EventValue& entry, bool) { ++next[bucket_of(entry.value) + 1]; });
  for (size_t i = 1; i <= buckets; ++i) next[i] += next[i - 1];
  const std::vector<size_t> first = next;
  Column<FlowEnd> ends(total);
  for_each_end([&](const EventValue& entry, bool consumes) {
    ends[next[bucket_of(entry.value)]++] = {entry.value, events.start[entry.event], entry.event,
                                            consumes};
  });
  for (Hints& hints : draft.hints) {
    hints.producers = std::vector<EventValue>();
    hints.consumers = std::vector<EventValue>();
  }
  ParallelFor(buckets / kBucketsPerTask + 1, [&](size_t task) {
    const size_t end = std::min(buckets, (task + 1) * kBucketsPerTask);
    for (size_t i = task * kBucketsPerTask; i < end; ++i) {
      LinkBucket({ends.begin() + first[i], ends.begin() + first[i + 1]}, events);
    }
  });
}

}  // namespace stepscope
