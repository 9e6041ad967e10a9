#pragma once

#include <vector>

#include "hlo/module.h"
#include "trace/trace.h"

namespace stepscope::hlo {

// How an instruction rearranges its input, if it does nothing else. `wrapped` is what it holds, as
// Module::Wrapped gives it.
Reformat ReformatOf(const Module& module, const Instruction& instruction,
                    const std::vector<const Instruction*>& wrapped);

}  // namespace stepscope::hlo
