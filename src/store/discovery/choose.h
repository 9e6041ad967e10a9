#pragma once

#include "base/caveats.h"
#include "store/discovery/search.h"

namespace stepscope {

// The newest complete capture under a path, or else the newest one. Caveats say which one was
// chosen, and whether it is incomplete. Throws Error if there is none.
CaptureFolder ChooseCapture(const std::string& root, Caveats& caveats);

}  // namespace stepscope
