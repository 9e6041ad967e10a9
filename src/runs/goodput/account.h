#pragma once

#include <optional>
#include <string>

#include "command/run_account.h"
#include "runs/run_folder.h"

namespace stepscope::runs {

// Accounts for a run's wall time as one process saw it, by default the first. Throws Error.
RunAccount ReadAccount(const Run& run, std::optional<int64_t> process = std::nullopt);

// The processes whose own work in a step takes persistently longer than the others'.
std::vector<SlowProcess> FindSlowProcesses(const Run& run);

}  // namespace stepscope::runs
