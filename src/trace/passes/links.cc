// Sets each event's cause by joining the ends of flows: launches to device work, and work that is
// handed between threads.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

#include "base/parallel.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

struct FlowEnd {
  uint64_t key;
  EventId event;
  bool consumes;
};

void LinkFlow(std::span<FlowEnd> flow, Events& events) {
  // Order matters only if an id was used again.
  if (std::count_if(flow.begin(), flow.end(), [](auto& e) { return !e.consumes; }) > 1) {
    std::sort(flow.begin(), flow.end(), [&](const FlowEnd& a, const FlowEnd& b) {
      return std::tie(events.start[a.event], a.consumes, a.event) <
             std::tie(events.start[b.event], b.consumes, b.event);
    });
  }
  // Clock skew can put a consumer before every producer. It is then given the first producer.
  const auto first = std::find_if(flow.begin(), flow.end(), [](auto& e) { return !e.consumes; });
  if (first == flow.end()) return;
  EventId producer = first->event;
  EventId earlier = kNone;  // The previous producer, for an event that both consumes and produces.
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
    const EventId event = point.binds_to_next ? trace.FirstFrom(point.track, point.time)
                                              : trace.At(point.track, point.time);
    if (event >= trace.tracks[point.track].end) continue;
    if (point.produces) hints.producers.push_back({point.flow, event});
    if (point.consumes) hints.consumers.push_back({point.flow, event});
  }
}

// Groups a bucket's ends by key with a counting sort. Keys are hashed, so nearly every flow gets a
// slot of its own.
void LinkBucket(std::span<const FlowEnd> bucket, std::vector<FlowEnd>& sorted, Events& events) {
  constexpr size_t kSlots = 4096;
  std::array<uint32_t, kSlots + 1> next{};
  for (const FlowEnd& end : bucket) ++next[end.key % kSlots + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  sorted.resize(bucket.size());
  for (const FlowEnd& end : bucket) sorted[next[end.key % kSlots]++] = end;
  for (size_t first = 0; first < sorted.size();) {
    const auto slot_end = sorted.begin() + next[sorted[first].key % kSlots];
    if (slot_end - sorted.begin() - first > 2) {
      std::sort(sorted.begin() + first, slot_end,
                [](const FlowEnd& a, const FlowEnd& b) { return a.key < b.key; });
    }
    for (size_t end = first; sorted.begin() + first != slot_end; first = end) {
      while (end < sorted.size() && sorted[end].key == sorted[first].key) ++end;
      LinkFlow(std::span(sorted).subspan(first, end - first), events);
    }
  }
}

}  // namespace

// The ends of all flows are partitioned into buckets that fit in the processor's cache, and the
// buckets are then linked in parallel.
void LinkCauses(Draft& draft) {
  constexpr size_t kEndsPerBucket = 4096;
  constexpr size_t kBucketsPerTask = 8;
  size_t total = 0;
  for (Hints& hints : draft.hints) {
    BindFlowPoints(draft.trace, hints);
    total += hints.producers.size() + hints.consumers.size();
  }
  if (total == 0) return;
  const size_t buckets = total / kEndsPerBucket + 1;
  const size_t shares = std::min(CoreCount(), buckets);
  // Each thread takes one share of every list, and writes to its own positions in every bucket.
  std::vector<std::vector<size_t>> next(shares, std::vector<size_t>(buckets));
  const auto for_each_end = [&](auto visit) {
    ParallelFor(shares, [&](size_t share) {
      for (const Hints& hints : draft.hints) {
        for (const bool consumes : {false, true}) {
          const std::vector<EventValue>& list = consumes ? hints.consumers : hints.producers;
          for (size_t i = list.size() * share / shares, end = list.size() * (share + 1) / shares;
               i < end; ++i) {
            const uint64_t key = Mix(list[i].value);
            visit(next[share][(key >> 32) * buckets >> 32], FlowEnd{key, list[i].event, consumes});
          }
        }
      }
    });
  };
  for_each_end([](size_t& count, const FlowEnd&) { ++count; });
  std::vector<size_t> first(buckets + 1);
  for (size_t bucket = 0, place = 0; bucket < buckets; first[++bucket] = place) {
    for (std::vector<size_t>& own : next) {
      const size_t count = std::exchange(own[bucket], place);
      place += count;
    }
  }
  Column<FlowEnd> ends(total);
  for_each_end([&](size_t& place, const FlowEnd& end) { ends[place++] = end; });
  for (Hints& hints : draft.hints) {
    hints.producers = std::vector<EventValue>();
    hints.consumers = std::vector<EventValue>();
  }
  ParallelFor((buckets - 1) / kBucketsPerTask + 1, [&](size_t task) {
    std::vector<FlowEnd> sorted;
    const size_t end = std::min(buckets, (task + 1) * kBucketsPerTask);
    for (size_t i = task * kBucketsPerTask; i < end; ++i)
      LinkBucket({ends.begin() + first[i], ends.begin() + first[i + 1]}, sorted,
                 draft.trace.events);
  });
}

}  // namespace stepscope
