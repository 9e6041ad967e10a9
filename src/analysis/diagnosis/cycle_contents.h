#pragma once

#include "analysis/diagnosis/facts.h"

namespace stepscope::diagnosis {

// Fills in each cycle's named times and FLOPs. `windows` has the cycles' bounds, and `idle` is the
// time in which the first device waits for the host.
void FindCycleContents(const Trace& trace, const std::vector<TimeRange>& windows,
                       const IntervalSet& idle, std::vector<Cycle>& cycles);

}  // namespace stepscope::diagnosis
