#pragma once

#include "table/table.h"
#include "timeline/timeline.h"

namespace stepscope::timeline {

const std::vector<const TableSpec*>& TotalsSpecs();
// What the rows hold in the window, by name and by row. Events are cut at the window's edges.
Result Totals(const Timeline& timeline, const std::vector<size_t>& rows, TimeRange window);

}  // namespace stepscope::timeline
