#pragma once

#include "timeline/row.h"

// Rows whose samples are on the shared clock, which is `shift` ahead of the trace's.
namespace stepscope::timeline {

std::vector<Row> AllocatorRows(const Trace& trace, Picos shift);

// One for each name and numeric argument among the track's events.
std::vector<Row> CounterRows(const Trace& trace, const Track& track, Picos shift);

}  // namespace stepscope::timeline
