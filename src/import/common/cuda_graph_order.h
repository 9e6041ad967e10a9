#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "hlo/module.h"

namespace stepscope {

// Finds the instruction behind each kernel of a program's CUDA graphs.
//
// A name cannot: like instructions share one generated kernel, and a library's kernel is named for
// none. But a graph holds a stretch of the program's schedule, and runs it in order.
class GraphOrder {
 public:
  explicit GraphOrder(const hlo::Module& module);

  // Takes the kernels and copies of one replay, in order. Give graphs in the order of the program,
  // since like layers make like graphs. Returns null for each kernel that cannot be placed, and
  // nothing if the graph fits nowhere.
  std::vector<const hlo::Instruction*> Place(std::span<const std::string_view> kernels);

 private:
  const hlo::Module& module_;
  std::vector<const hlo::Instruction*> schedule_;  // Null between computations.
  std::vector<uint64_t> kernel_keys_;
  std::vector<bool> taken_;
};

}  // namespace stepscope
