#pragma once

#include "timeline/timeline.h"

namespace stepscope::timeline {

// From a launch to its work, or from where work was scheduled to where it ran.
struct Flow {
  Place from;
  Place to;
};

struct Flows {
  std::vector<Flow> kept;
  uint64_t total = 0;
};

// The flow that arrives at the event, and those that leave it or any event inside it.
Flows FlowsOf(const Timeline& timeline, Place place, size_t most);
// The flows that arrive in the window. Counting stops once there are more than `most`.
Flows FlowsIn(const Timeline& timeline, TimeRange window, size_t most);

}  // namespace stepscope::timeline
