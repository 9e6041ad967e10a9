#pragma once

#include <vector>

#include "base/hash_map.h"
#include "trace/trace.h"

namespace stepscope {

struct Marker {
  TimeRange time;
  TrackId thread = kNone;  // The marker's thread, if it has one.
};

// Finds the step marker on the host in which an event, or whatever caused it, began.
class MarkerIndex {
 public:
  // The markers are in order of start. Answers are positions in that list, or kNone.
  MarkerIndex(const Trace& trace, const std::vector<Marker>& markers);

  // Follows the event's causes across threads. If they lead to no marker, the event's time decides.
  uint32_t MarkerOf(EventId event) const;
  uint32_t At(Picos time) const { return Innermost(all_, time); }

 private:
  struct Window {
    TimeRange time;
    uint32_t marker;
    uint32_t enclosing;  // A position in the same list.
  };
  using Windows = std::vector<Window>;

  static void Append(Windows& windows, TimeRange time, uint32_t marker);
  static uint32_t Innermost(const Windows& windows, Picos time);

  const Trace& trace_;
  Windows all_;
  HashMap<TrackId, Windows> by_thread_;
};

}  // namespace stepscope
