#pragma once

#include "graph/job_graph.h"
#include "table/table.h"

namespace stepscope {

constexpr std::string_view kTooLargeMessage =
    "A step, or a capture without steps, has too many events for its graph to be made. Capture a "
    "shorter window, or mark steps.";

const TableSpec* EdgesSpec();
// Counts the graph's edges by type, and adds a caveat if some were inferred.
Table EdgesTable(const graph::JobGraph& job, Caveats& caveats);

}  // namespace stepscope
