#pragma once

#include "io/output_file.h"
#include "timeline/timeline.h"

namespace stepscope {

// Perfetto's protobuf trace, in parts: every row with its arguments, flows and counters. Its times
// are whole nanoseconds.
void WritePerfetto(const timeline::Timeline& timeline, const Sink& write);

}  // namespace stepscope
