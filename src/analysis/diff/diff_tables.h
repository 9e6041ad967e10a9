#pragma once

#include "analysis/diff/blame.h"

namespace stepscope {

// The tables of `diff` that list changes: changes, ops, kernels, collectives, breakdown and memory.
std::vector<const TableSpec*> ChangeSpecs();
std::vector<Table> ChangeTables(const DiffSide& before, const DiffSide& after, const Blame& blame);

}  // namespace stepscope
