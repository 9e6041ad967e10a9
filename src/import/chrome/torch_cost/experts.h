#pragma once

#include "trace/builder.h"

namespace stepscope::chrome {

// Costs the operators that run a mixture of experts. Most keep their weights out of their own
// arguments, so the shapes come from the operators inside them too.
void CostExperts(Draft& draft);

}  // namespace stepscope::chrome
