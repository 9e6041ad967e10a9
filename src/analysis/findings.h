#pragma once

#include <vector>

#include "analysis/host_steps.h"
#include "table/table.h"

namespace stepscope {

const TableSpec* FindingsSpec();

// The parts of the breakdown, other than compute, that take a notable share of a typical step
// and the gap after it.
Table FindingsOf(const std::vector<HostSteps>& hosts);

}  // namespace stepscope
