#pragma once

#include <map>
#include <string>

#include "hlo/module.h"
#include "trace/cost.h"

// FLOPs are counted as XLA counts them, which leaves out exp, log, tanh and similar functions. A
// loop's cost is that of all its iterations, if their number is known.
namespace stepscope::hlo {

Cost CostOf(const Module& module, const Instruction& instruction);
// The total size of the operands, or NaN if any is unknown.
double OperandBytes(const Module& module, const Instruction& instruction);

// The instructions in a fusion that compute, at any depth, with their FLOPs.
std::vector<std::pair<const Instruction*, double>> FusedFlops(const Module& module,
                                                              const Instruction& fusion);

}  // namespace stepscope::hlo
