#pragma once

#include <vector>

#include "analysis/diagnosis/rule.h"
#include "command/run_account.h"

namespace stepscope::diagnosis {

// The findings that a run's own record of its steps gives, with costs in the run's mean step.
//
// A capture shows what a rare pause is, and the run how often it comes. So a finding of the capture
// about such a pause is moved to the result, with the run's cost. What is a part of every step is
// left to the capture, if it has steps.
std::vector<Finding> FindInRun(const RunAccount& run, JobFacts& job);

}  // namespace stepscope::diagnosis
