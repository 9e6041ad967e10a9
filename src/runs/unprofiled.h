#pragma once

#include <string>
#include <vector>

#include "command/command.h"

namespace stepscope::runs {

// The step times that a run logged around one of its captures, while no profiler was recording. The
// result is empty if the path is not in a run, or if a slow step triggered the capture, since its
// steps are then expected to differ. Never throws Error.
std::vector<UnprofiledSteps> FindUnprofiledSteps(const std::string& capture);

}  // namespace stepscope::runs
