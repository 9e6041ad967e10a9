#pragma once

#include <string>

#include "cli/tools.h"

namespace stepscope {

// What every analysis takes beside its own options.
const std::vector<OptionSpec>& OutputOptions();

// These are made from the declarations of the commands.
std::string GeneralHelp();
std::string AnalysisHelp(const Analysis& analysis);
std::string ToolHelp(const Tool& tool);
std::string ReferenceMarkdown();

}  // namespace stepscope
