#pragma once

#include "timeline/row.h"
#include "timeline/shared_clock.h"

namespace stepscope::timeline {

// The position of an event or a derived span in the timeline.
struct Place {
  size_t row = 0;
  EventId event = kNone;
  auto operator<=>(const Place&) const = default;
};

// Every host's events as rows of lanes, on one clock that starts at zero. It does not change, so
// any thread may use it.
class Timeline {
 public:
  // Takes the capture's caveats, and adds its own to them.
  Timeline(Hosts hosts, Caveats caveats);

  const Hosts& hosts() const { return hosts_; }
  const std::vector<HostClock>& clocks() const { return clocks_; }
  // By host and group, as they are shown.
  const std::vector<Row>& rows() const { return rows_; }
  Picos end() const { return end_; }
  const Caveats& caveats() const { return caveats_; }
  size_t bytes() const;
  // A number that changes when files grow or are added, since rows and events are then renumbered.
  uint32_t version() const;

  Place PlaceOf(size_t host, EventId recorded) const;

 private:
  Hosts hosts_;
  Caveats caveats_;
  std::vector<HostClock> clocks_;
  std::vector<Row> rows_;
  std::vector<std::vector<size_t>> rows_by_track_;
  Picos end_ = 0;
};

}  // namespace stepscope::timeline
