#pragma once

#include <functional>

#include "analysis/analysis.h"
#include "api/capture.h"
#include "base/progress.h"

namespace stepscope {

// The one call that every front end makes. The options are checked before the capture is looked
// for. Throws UsageError for a wrong option, and Error if no host can be read.
Result RunAnalysis(const Analysis& analysis, Request request,
                   const std::function<Capture()>& find_capture, Progress& progress);

}  // namespace stepscope
