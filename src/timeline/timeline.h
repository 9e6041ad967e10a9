#pragma once

#include "timeline/row.h"
#include "timeline/shared_clock.h"

namespace stepscope::timeline {

// An event, or a derived span.
struct Place {
  size_t row = 0;
  EventId event = kNone;
  auto operator<=>(const Place&) const = default;
};

// Every host's events as rows of lanes, on one clock that starts at zero. It does not change, so
// any thread may use it.
class Timeline {
 public:
  // The caveats are the capture's, to which it adds its own.
  Timeline(Hosts hosts, Caveats caveats);

  const Hosts& hosts() const { return hosts_; }
  const std::vector<HostClock>& clocks() const { return clocks_; }
  // By host and group, as they are shown.
  const std::vector<Row>& rows() const { return rows_; }
  Picos end() const { return end_; }
  const Caveats& caveats() const { return caveats_; }
  size_t bytes() const;
  // Differs once files have grown or been added, and rows and events have other numbers.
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
