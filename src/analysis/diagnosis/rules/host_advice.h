#pragma once

#include "analysis/diagnosis/host_time.h"

namespace stepscope::diagnosis {

// What to try about host work that devices wait for. `rare` says that most steps do not have it.
std::string AdviseOnHostTime(const HostFacts& host, const HostTime& time, bool rare);

}  // namespace stepscope::diagnosis
