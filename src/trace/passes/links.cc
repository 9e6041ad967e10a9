// Sets each event's cause by joining the ends of flows: launches to device work, and work that is
// handed between threads.

#include <algorithm>
#include <bit>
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
      if (cause != kNone) events.cause.SetIfLower(end.event, cause);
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
class BucketLinker {
 public:
  explicit BucketLinker(Events& events) : events_(events) {}

  void Add(FlowEnd end) { ends_.Append(end); }

  void LinkAndClear() {
    const size_t mask = std::bit_ceil(ends_.size()) - 1;
    next_.assign(mask + 2, 0);
    for (const FlowEnd& end : ends_) ++next_[(end.key & mask) + 1];
    std::partial_sum(next_.begin(), next_.end(), next_.begin());
    sorted_.Resize(ends_.size());
    for (const FlowEnd& end : ends_) sorted_[next_[end.key & mask]++] = end;
    for (FlowEnd* first = sorted_.begin(); first != sorted_.end();) {
      FlowEnd* const slot_end = sorted_.begin() + next_[first->key & mask];
      if (slot_end - first > 2)
        std::sort(first, slot_end, [](auto& a, auto& b) { return a.key < b.key; });
      for (FlowEnd* end = first; first != slot_end; first = end) {
        while (end != slot_end && end->key == first->key) ++end;
        if (end - first > 1) LinkFlow({first, end}, events_);
      }
    }
    ends_.Resize(0);
  }

 private:
  Events& events_;
  Column<FlowEnd> ends_;
  Column<FlowEnd> sorted_;
  std::vector<size_t> next_;
};

// Consecutive ids get consecutive keys, so their events are linked one after another.
uint64_t KeyOf(uint64_t flow) {
  constexpr uint64_t kKeptTogether = 256;
  return Mix(flow / kKeptTogether) + flow % kKeptTogether;
}

// A part of a list of producers or consumers that is small enough to reorder in place.
struct Slice {
  static constexpr size_t kLongest = size_t{1} << 16;

  std::span<EventValue> ends;
  bool consumes;
  std::vector<uint32_t> bucket_ends;

  // Also replaces each value by its key.
  void OrderByBucket(size_t buckets) {
    const auto bucket_of = [&](uint64_t key) { return (key >> 32) * buckets >> 32; };
    bucket_ends.resize(buckets);
    Column<EventValue> hashed(ends.size());
    for (size_t i = 0; i < ends.size(); ++i) {
      hashed[i] = {KeyOf(ends[i].value), ends[i].event};
      ++bucket_ends[bucket_of(hashed[i].value)];
    }
    std::exclusive_scan(bucket_ends.begin(), bucket_ends.end(), bucket_ends.begin(), 0U);
    for (const EventValue& end : hashed) ends[bucket_ends[bucket_of(end.value)]++] = end;
  }

  std::span<const EventValue> Bucket(size_t bucket) const {
    return ends.first(bucket_ends[bucket]).subspan(bucket == 0 ? 0 : bucket_ends[bucket - 1]);
  }
};

}  // namespace

// The ends of all flows are divided into buckets that fit in the processor's cache, and the buckets
// are then linked in parallel. The ends stay in their own lists, so this takes little memory.
void LinkCauses(Draft& draft) {
  constexpr size_t kEndsPerBucket = 4096;
  constexpr size_t kMostBuckets = 1024;
  constexpr size_t kBucketsPerTask = 16;
  std::vector<Slice> slices;
  size_t total = 0;
  SparseLinks& causes = draft.trace.events.cause;
  causes.Grow(draft.trace.events.start.size());
  for (Hints& hints : draft.hints) {
    BindFlowPoints(draft.trace, hints);
    // The next pass finds the launches of these.
    for (const EventValue& kernel : hints.unmatched_kernels) causes.Expect(kernel.event);
    for (const bool consumes : {false, true}) {
      for (std::span rest(consumes ? hints.consumers : hints.producers); !rest.empty();) {
        slices.push_back({rest.first(std::min(rest.size(), Slice::kLongest)), consumes});
        rest = rest.subspan(slices.back().ends.size());
        total += slices.back().ends.size();
      }
    }
  }
  const size_t buckets = std::min(total / kEndsPerBucket + 1, kMostBuckets);
  ParallelFor(slices.size(), [&](size_t i) {
    if (slices[i].consumes) {
      for (const EventValue& consumer : slices[i].ends) causes.Expect(consumer.event);
    }
    slices[i].OrderByBucket(buckets);
  });
  causes.MakeRoom();
  ParallelForBatches(buckets, kBucketsPerTask, [&](size_t first, size_t last) {
    BucketLinker linker(draft.trace.events);
    for (size_t bucket = first; bucket < last; ++bucket) {
      for (const Slice& slice : slices) {
        for (const EventValue& end : slice.Bucket(bucket))
          linker.Add({end.value, end.event, slice.consumes});
      }
      linker.LinkAndClear();
    }
  });
  for (Hints& hints : draft.hints) {
    hints.producers = std::vector<EventValue>();
    hints.consumers = std::vector<EventValue>();
  }
}

}  // namespace stepscope
