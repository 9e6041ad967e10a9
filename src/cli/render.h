#pragma once

#include "cli/command_line.h"
#include "table/table.h"

namespace stepscope {

// Prints the result in the form that the command line asks for.
void Render(Result result, const CommandLine& line);

}  // namespace stepscope
