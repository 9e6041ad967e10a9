#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope {

// One piece of the critical path. The event is kNone if nothing recorded explains the time.
struct Link {
  TimeRange time;
  TrackId track;
  EventId event;
};

// Finds the critical path by walking backwards through a window, always to whatever finished last
// before the current event could start. Recorders log no data dependencies, so device work is taken
// to wait either for the work that ended just before it, or for its launch.
class PathWalk {
 public:
  explicit PathWalk(const Trace& trace);

  // Returns the path in order of time. Its links cover the window exactly.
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
  // For each device, the self time of its work, in order of end.
  std::vector<std::vector<Piece>> pieces_;
  std::vector<TrackId> working_threads_;
  TrackId driver_ = kNone;
  bool waits_unseen_ = false;
  TimeRange window_;
  std::vector<Link> links_;
};

}  // namespace stepscope
