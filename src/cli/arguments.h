#pragma once

#include "command/command.h"

namespace stepscope {

// Sets a request's paths and options from the words of a command line. Throws UsageError, but
// leaves the check of the values to the code that runs the command.
Request ParseArguments(std::string_view command, std::vector<std::string> words,
                       const std::vector<OptionSpec>& specs);

}  // namespace stepscope
