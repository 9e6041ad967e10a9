#pragma once

#include <string>

#include "cli/command_line.h"
#include "table/table.h"

namespace stepscope {

struct Rendered {
  std::string out;
  std::string err;
};

// The result in the form that the command asks for.
Rendered Render(Result result, const Command& command);

}  // namespace stepscope
