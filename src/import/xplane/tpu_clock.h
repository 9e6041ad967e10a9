#pragma once

#include <span>

#include "import/xplane/decode.h"

namespace stepscope::xplane {

// Puts the lines of one TPU plane on the device's own clock, shifted to meet the host's.
//
// The ordinary timestamps come from a piecewise fit that can misplace an event by a fifth of a
// second, lengthening one op and shortening the next. Events that carry device times take them;
// the others are moved as the ops around them were.
void UseDeviceClock(std::span<LinePlan> lines, TraceBuilder& builder);

}  // namespace stepscope::xplane
