#pragma once

#include "command/command.h"

namespace stepscope {

// Hands over a capture's hosts a batch at a time, and returns its caveats.
using HostBatches = std::function<Caveats(const std::function<void(const Hosts&)>& take)>;

// Writes SQL's `events` table through the companion. Throws Error.
Caveats ExportParquet(const HostBatches& read, const std::string& output);

}  // namespace stepscope
