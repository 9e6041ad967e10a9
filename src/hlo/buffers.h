#pragma once

#include <string>
#include <vector>

#include "hlo/module.h"

namespace stepscope::hlo {

struct Buffer {
  std::string_view kind;  // "argument", "output", "constant", "thread-local" or "temporary".
  const Instruction* instruction = nullptr;
  std::string shape;
  double bytes = 0;
  double padding = 0;
};

// What the compiler planned for one memory space.
struct MemoryPlan {
  int64_t space = 0;
  double peak = 0;
  double allocated = 0;  // With the holes between temporary buffers.
  std::vector<Buffer> at_peak;

  struct Point {
    double bytes;
    const Instruction* instruction;
  };
  std::vector<Point> curve;  // After each allocation and release, in program order.
};

// In order of space. Empty if the module has no buffer assignment.
std::vector<MemoryPlan> PlanMemory(const Module& module);

}  // namespace stepscope::hlo
