#pragma once

#include "timeline/row.h"

// Makes the rows that show counters. `shift` is added to the trace's times to put them on the
// shared clock.
namespace stepscope::timeline {

std::vector<Row> AllocatorRows(const Trace& trace, Picos shift);

// Makes a row for each pair of an event name and a numeric argument on the track.
std::vector<Row> CounterRows(const Trace& trace, const Track& track, Picos shift);

}  // namespace stepscope::timeline
