#pragma once

#include <vector>

#include "trace/trace.h"

namespace stepscope {

// By label: the time in the chosen steps that would be saved if each run of fusible ops, one after
// another on the device, became one kernel. Empty if the trace has no such ops.
std::vector<PicoSum> SavedByFusion(const Trace& trace, const Work& work,
                                   const std::vector<bool>& chosen_steps);

}  // namespace stepscope
