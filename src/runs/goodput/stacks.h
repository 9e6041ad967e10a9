#pragma once

#include "runs/goodput/history.h"
#include "runs/json.h"

namespace stepscope::runs {

// Reads one of a line's sampled stacks, and tells from its frames' names what it was doing.
SampledStack ReadStack(const JsonValue& stack);

}  // namespace stepscope::runs
