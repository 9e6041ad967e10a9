#pragma once

#include "base/progress.h"
#include "store/discovery/capture.h"

namespace stepscope {

// Writes SQL's `events` table through the companion, a host at a time. Throws Error.
Caveats ExportParquet(const Capture& capture, const std::string& output, bool use_cache,
                      Progress& progress);

}  // namespace stepscope
