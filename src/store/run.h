#pragma once

#include <functional>

#include "analysis/analysis.h"
#include "base/progress.h"
#include "store/capture.h"

namespace stepscope {

// One capture or, if the analysis compares, two. Throws UsageError and Error.
std::vector<Capture> FindCaptures(const Analysis& analysis, const std::vector<std::string>& paths);

// Reads every host, with its events' arguments, and keeps them for any number of analyses from any
// thread. Throws Error if no host can be read.
Capture LoadCapture(Capture capture, bool use_cache, Progress& progress);

// The one call that every front end makes. The options are checked before the capture is looked
// for. Throws UsageError for a wrong option, and Error if no host can be read.
Result RunAnalysis(const Analysis& analysis, Request request,
                   const std::function<std::vector<Capture>()>& find_captures, Progress& progress);

}  // namespace stepscope
