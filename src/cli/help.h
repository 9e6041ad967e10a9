#pragma once

#include <string>

#include "command/command.h"

namespace stepscope {

// These are made from the declarations of the commands.
std::string GeneralHelp();
std::string GroupHelp(const std::vector<const Command*>& group);
std::string CommandHelp(const Command& command);
std::string ReferenceMarkdown();

}  // namespace stepscope
