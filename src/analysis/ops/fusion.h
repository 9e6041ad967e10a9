#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope {

// For each label, the time in the chosen steps that would be saved if each sequence of fusible ops
// on the device became one kernel. Without steps, all work counts. The result is empty if the trace
// has no such ops.
std::vector<PicoSum> SavedByFusion(const Trace& trace, const Work& work,
                                   const std::vector<bool>& chosen_steps);

}  // namespace stepscope
