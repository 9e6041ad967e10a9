#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope {

// A stretch of time that one event sets, or that nothing recorded does.
struct Link {
  TimeRange time;
  TrackId track;
  EventId event;
};

// Walks back through a window, always to what finished last before the current event could start.
// Recorders log no data dependencies, so a device's work is taken to wait for the work that ended
// just before it, or else for its launch.
class PathWalk {
 public:
  explicit PathWalk(const Trace& trace);

  // In order of time. The links fill the window exactly.
  std::vector<Link> Through(TimeRange window, DeviceId timed_by);

 private:
  struct Piece {
    TimeRange time;
    EventId event;
  };
  struct Place {
    Picos time;
    DeviceId device = kNone;
    TrackId thread = kNone;
  };

  const Piece* LastEnded(DeviceId device, Picos time) const;
  const Piece* Running(DeviceId device, Picos time) const;
  EventId LaunchOf(DeviceId device, const Piece& piece) const;
  Place Before(DeviceId device, const Piece& piece);
  Place BackOnDevice(Place place);
  Place BackOnHost(Place place);
  std::optional<Place> AwaitedPlace(TimeRange wait, TrackId thread, bool may_wait_for_device) const;
  void Add(TimeRange time, TrackId track, EventId event);

  const Trace& trace_;
  std::vector<std::vector<Piece>>
      pieces_;  // By device: work outside its children, in order of end.
  std::vector<TrackId> working_threads_;
  TrackId driver_ = kNone;
  bool waits_unseen_ = false;
  TimeRange window_;
  std::vector<Link> links_;
};

}  // namespace stepscope
