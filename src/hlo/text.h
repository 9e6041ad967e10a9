#pragma once

#include <string>

#include "hlo/module.h"

namespace stepscope::hlo {

// In XLA's notation, for reading. It leaves out shardings, large constants and rare attributes, so
// XLA may not parse it back.
std::string ToText(const Module& module, const Instruction& instruction);
// Its metadata and backend configuration, which follow that.
std::string DetailsText(const Module& module, const Instruction& instruction);

}  // namespace stepscope::hlo
