#pragma once

#include "analysis/diagnosis/facts.h"

namespace stepscope::diagnosis {

// Sets the occupants and FLOPs of cycles, which have these windows in order. `idle` is the first
// device's time that waits for the host.
void FindOccupants(const Trace& trace, const std::vector<TimeRange>& windows,
                   const IntervalSet& idle, std::vector<Cycle>& cycles);

}  // namespace stepscope::diagnosis
