#pragma once

#include <deque>
#include <vector>

#include "import/xplane/decode.h"

namespace stepscope::xplane {

// Where each line's events go. The lines of a plane are together.
struct Plan {
  std::deque<PlaneLabels> labels;
  std::vector<LinePlan> lines;
};

// Adds the devices and tracks, and sets the trace's origin.
Plan PlanTracks(const Space& space, Programs& programs, TraceBuilder& builder);

}  // namespace stepscope::xplane
