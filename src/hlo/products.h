#pragma once

#include "hlo/module.h"
#include "trace/cost.h"

namespace stepscope::hlo {

// Whether it runs on matrix units: a dot, a convolution, or a library's GEMM, convolution or
// attention.
bool IsProduct(const Instruction& instruction);
// NaN if its description is incomplete.
double ProductFlops(const Module& module, const Instruction& instruction);
Precision ProductPrecision(const Module& module, const Instruction& instruction);
// Whether the FLOPs are only an upper bound, because the values of a tensor say how much of the
// input is padding.
bool DependsOnValues(const Module& module, const Instruction& instruction);

}  // namespace stepscope::hlo
