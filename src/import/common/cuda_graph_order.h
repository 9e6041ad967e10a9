#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "hlo/module.h"

namespace stepscope {

// Finds the instruction behind each kernel of a program's CUDA graphs.
//
// A kernel's name is not enough: similar instructions share one generated kernel, and a library's
// kernel is not named after any instruction. But a graph holds a consecutive part of the program's
// schedule, and runs it in order.
class GraphOrder {
 public:
  explicit GraphOrder(const hlo::Module& module);

  // Takes the kernels and copies of one replay, in order. Call it for graphs in program order,
  // since similar layers make similar graphs. The result has null for each kernel that cannot be
  // placed, and is empty if the graph fits nowhere.
  std::vector<const hlo::Instruction*> Place(std::span<const std::string_view> kernels);

 private:
  const hlo::Module& module_;
  std::vector<const hlo::Instruction*> schedule_;  // Null between computations.
  std::vector<uint64_t> kernel_keys_;
  std::vector<bool> taken_;
};

}  // namespace stepscope
