#pragma once

#include "io/output_file.h"
#include "timeline/timeline.h"

namespace stepscope {

// Streams a Perfetto protobuf trace of every row, with arguments, flows and counters. Its times
// are whole nanoseconds.
void WritePerfetto(const timeline::Timeline& timeline, const Sink& write);

}  // namespace stepscope
