#pragma once

#include <vector>

#include "graph/job_graph.h"

namespace stepscope::graph {

// One piece of the critical path.
struct Link {
  NodeRef ref;
  TimeRange time;           // On its own host's clock.
  bool is_latency = false;  // It is the time before the node starts, and not the node's own.
};

// The critical path of each cycle of the host that waits least for others, in order of time. Its
// links cover that cycle exactly. A last cycle without a gap is left out, unless it is the only
// one.
std::vector<std::vector<Link>> FindCriticalPaths(const JobGraph& job);

}  // namespace stepscope::graph
