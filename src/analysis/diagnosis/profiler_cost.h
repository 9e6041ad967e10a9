#pragma once

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// Both are null unless the capture's run has timed steps of its kind without the profiler.
struct ProfilerCost {
  std::optional<double> unprofiled;  // The median step with its gap.
  std::optional<double> added;       // Zero if it is within the run's own variation.
};

// Compares the capture's steps with its run's unprofiled ones, and takes what the profiler added
// out of the cycles, so that no rule blames the job for it.
ProfilerCost DiscountProfiler(JobFacts& job, const std::vector<UnprofiledSteps>& unprofiled,
                              Caveats& caveats);

}  // namespace stepscope::diagnosis
