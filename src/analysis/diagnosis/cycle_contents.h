#pragma once

#include "analysis/diagnosis/facts.h"

namespace stepscope::diagnosis {

// Fills in each cycle's named times. `windows` has the cycles' bounds, and `idle` is the
// time in which the first device waits for the host.
void FindCycleContents(const Trace& trace, const std::vector<TimeRange>& windows,
                       const IntervalSet& idle, std::vector<Cycle>& cycles);

// Fills in the workload of one device, which is at `column` in each cycle. Work counts for the step
// that launched it, so that late work does not move between cycles.
void AddWorkloads(const Trace& trace, const Device& device, const std::vector<StepId>& steps,
                  size_t column, std::vector<Cycle>& cycles);

}  // namespace stepscope::diagnosis
