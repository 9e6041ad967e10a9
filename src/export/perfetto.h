#pragma once

#include <functional>
#include <string_view>

#include "timeline/timeline.h"

namespace stepscope {

// Perfetto's protobuf trace, in parts: every row with its arguments, flows and counters. Its times
// are whole nanoseconds.
void WritePerfetto(const timeline::Timeline& timeline,
                   const std::function<void(std::string_view)>& write);

}  // namespace stepscope
