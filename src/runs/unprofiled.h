#pragma once

#include <string>
#include <vector>

#include "command/command.h"

namespace stepscope::runs {

// Empty unless the path is a capture of a run, or a file in one. A capture that a slow step
// triggered has none either, since its steps are expected to differ. Never throws Error.
std::vector<UnprofiledSteps> FindUnprofiledSteps(const std::string& capture);

}  // namespace stepscope::runs
