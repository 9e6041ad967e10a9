#pragma once

#include <string_view>

#include "trace/cost.h"

namespace stepscope::chrome {

// Takes an operator's recorded shapes, types and scalar inputs, each as a JSON list. Only the
// operator that does the work has a cost, and not those that call it: aten::addmm, not
// aten::linear.
Cost OperatorCost(std::string_view name, std::string_view shapes, std::string_view types,
                  std::string_view scalars);

}  // namespace stepscope::chrome
