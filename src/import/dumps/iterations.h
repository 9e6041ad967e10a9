#pragma once

#include "import/dumps/stacks.h"

namespace stepscope::dumps {

// Finds the passes of a job's loop from the allocations that recur, for a history in which no
// optimizer or backward pass shows them. It is empty unless the loop is beyond doubt.
std::vector<Moment> IterationsByRecurrence(const DeviceMemory& memory, const Stacks& stacks);

}  // namespace stepscope::dumps
