#pragma once

#include "analysis/ops/op_totals.h"

namespace stepscope {

// The report's table of the costliest ops, with an op's copies in repeated layers as one row.
const TableSpec* TopOpsSpec();
Table TopOps(const OpTotals& totals, size_t count);

}  // namespace stepscope
