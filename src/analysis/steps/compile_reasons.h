#pragma once

#include <string>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// For each compilation, how it differs from the previous program of its name, if there was one.
std::vector<std::string> ReasonsForCompiling(const Trace& trace);

}  // namespace stepscope
