#pragma once

#include "command/command.h"

namespace stepscope::runs {

// The commands that read runs, on a disk or in a bucket.
std::vector<Command> RunCommands();
// Declares `runs metrics`, which RunCommands includes.
Command DeclareMetrics();

// Where the SDK writes unless told otherwise: $STEPSCOPE_ROOT, or else `runs`.
std::string DefaultRoot();
// A bare name that is no folder here is a run's name under the default root.
std::string RunPath(const std::string& given);

}  // namespace stepscope::runs
