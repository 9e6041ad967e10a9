#pragma once

#include <string>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// For each compilation, what differs from the last program of its name. Empty if there was none.
std::vector<std::string> ReasonsForCompiling(const Trace& trace);

}  // namespace stepscope
