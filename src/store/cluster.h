#pragma once

#include "base/progress.h"
#include "command/command.h"
#include "store/discovery/capture.h"

// Has a Ray cluster's workers read and summarise the hosts, through the companion.
namespace stepscope {

// Merges in host order, so the result is that of a local run. Throws Error.
Caveats ReduceOnCluster(const Command& analysis, const Request& request, const Capture& capture,
                        Reduction& reduction, Progress& progress);

// A worker's side: from one task to its reply. Throws Error.
std::string DoClusterTask(std::string_view bytes);

}  // namespace stepscope
