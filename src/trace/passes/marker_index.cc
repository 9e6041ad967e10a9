#include "trace/passes/marker_index.h"

#include <algorithm>

namespace stepscope {

MarkerIndex::MarkerIndex(const Trace& trace, const std::vector<Marker>& markers) : trace_(trace) {
  for (uint32_t i = 0; i < markers.size(); ++i) {
    Append(all_, markers[i].time, i);
    Append(by_thread_[markers[i].thread], markers[i].time, i);
  }
}

void MarkerIndex::Append(Windows& windows, TimeRange time, uint32_t marker) {
  uint32_t enclosing = windows.empty() ? kNone : static_cast<uint32_t>(windows.size() - 1);
  while (enclosing != kNone && windows[enclosing].time.end <= time.end) {
    enclosing = windows[enclosing].enclosing;
  }
  windows.push_back({time, marker, enclosing});
}

uint32_t MarkerIndex::Innermost(const Windows& windows, Picos time) {
  const auto after = std::partition_point(windows.begin(), windows.end(),
                                          [&](const Window& w) { return w.time.start <= time; });
  uint32_t at =
      after == windows.begin() ? kNone : static_cast<uint32_t>(after - windows.begin() - 1);
  while (at != kNone && !windows[at].time.Contains(time)) at = windows[at].enclosing;
  return at == kNone ? kNone : windows[at].marker;
}

uint32_t MarkerIndex::MarkerOf(EventId event) const {
  constexpr int kLongestChain = 32;  // Flows can form cycles.
  const Events& events = trace_.events;
  for (int hop = 0; hop < kLongestChain; ++hop) {
    if (const Windows* windows = Find(by_thread_, trace_.TrackOf(event))) {
      const uint32_t marker = Innermost(*windows, events.start[event]);
      if (marker != kNone) return marker;
    }
    EventId caused = event;
    while (caused != kNone && events.cause[caused] == kNone) caused = events.parent[caused];
    if (caused == kNone) break;
    event = events.cause[caused];
  }
  // On a thread that has markers, an event outside all of them belongs to no step.
  return by_thread_.contains(trace_.TrackOf(event)) ? kNone : At(events.start[event]);
}

}  // namespace stepscope
