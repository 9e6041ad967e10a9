#pragma once

#include <vector>

#include "import/xplane/decode.h"

namespace stepscope::xplane {

// Moves XLA's CPU ops from their threads to a track for each virtual device. An op's own event
// may cover only its dispatch to a thread pool, so it is extended to its "end:" marker.
void MoveCpuOpsToDevices(const std::vector<Decoded>& chunks, TraceBuilder& builder);

}  // namespace stepscope::xplane
