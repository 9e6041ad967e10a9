#pragma once

#include <string_view>

#include "import/chrome/parse/raw_event.h"
#include "trace/cost.h"

namespace stepscope::chrome {

// Only the operator that does the work has a cost, and not those that call it: aten::addmm, not
// aten::linear.
Cost OperatorCost(std::string_view name, const RawEvent& event);
// Whether the operator's cost depends on its "Concrete Inputs" argument.
bool CostReadsScalars(std::string_view name);

// The size of an element in the lists of tensors that a kernel works on, or 0 if its name does not
// tell. PyTorch records the type of such a list nowhere else.
uint8_t ElementBytesOfKernel(std::string_view kernel);

}  // namespace stepscope::chrome
