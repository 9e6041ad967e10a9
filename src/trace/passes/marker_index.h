#pragma once

#include <vector>

#include "base/hash_map.h"
#include "trace/trace.h"

namespace stepscope {

struct Marker {
  TimeRange time;
  TrackId thread = kNone;  // If it belongs to one.
};

// Answers which of the host's step markers an event goes back to.
class MarkerIndex {
 public:
  // The markers are in order of start. Answers are positions in that list, or kNone.
  MarkerIndex(const Trace& trace, const std::vector<Marker>& markers);

  // Follows causes across threads. Where they end short of a marker, the time decides.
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
