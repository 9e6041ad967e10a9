#pragma once

#include "graph/job_graph.h"
#include "table/table.h"

namespace stepscope {

const TableSpec* ScheduleSpec();

// The median step as it was measured and as the change would leave it, coarse enough to draw.
Table DrawSchedules(const graph::JobGraph& job, const graph::Change& change);

}  // namespace stepscope
