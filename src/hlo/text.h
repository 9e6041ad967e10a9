#pragma once

#include <string>

#include "hlo/module.h"

namespace stepscope::hlo {

// Prints an instruction in XLA's notation, for people to read. It leaves out shardings, large
// constants and rare attributes, so XLA may not parse it back.
std::string ToText(const Module& module, const Instruction& instruction);
// The instruction's metadata and backend configuration, to be appended to ToText.
std::string DetailsText(const Module& module, const Instruction& instruction);

}  // namespace stepscope::hlo
