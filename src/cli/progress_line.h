#pragma once

#include <thread>

#include "base/progress.h"

namespace stepscope {

// Until the result is destroyed or replaced, shows progress on standard error, if that is a
// terminal and the work is long.
std::jthread ShowProgress(const Progress& progress);

}  // namespace stepscope
