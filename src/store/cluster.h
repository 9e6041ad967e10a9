#pragma once

#include "analysis/analysis.h"
#include "base/progress.h"
#include "store/capture.h"

// Has a Ray cluster's workers read and summarise the hosts, through the companion.
namespace stepscope {

// Merges in host order, so the result is that of a local run. Throws Error.
Caveats ReduceOnCluster(const Analysis& analysis, const Request& request, const Capture& capture,
                        Reduction& reduction, Progress& progress);

// A worker's side: from one task to its reply. Throws Error.
std::string DoClusterTask(std::string_view bytes);

}  // namespace stepscope
