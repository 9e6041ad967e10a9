#pragma once

#include "store/discovery/capture.h"

namespace stepscope {

// The captures of examples/demo that are built into the program: `demo`, and then `demo-fixed`.
std::vector<Capture> DemoCaptures();

}  // namespace stepscope
