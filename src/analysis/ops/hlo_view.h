#pragma once

#include <map>
#include <string>
#include <vector>

#include "hlo/module.h"

namespace stepscope {

struct Measured {
  int64_t count = 0;
  double self_ms = 0;
};
using TimesByName = std::map<std::string, Measured, std::less<>>;

// Instructions in the module's order, which has operands before their users.
using Selection = std::vector<const hlo::Instruction*>;

// The instructions within `depth` operand or user edges of the centre. If there are too many to
// draw, the nearest are kept.
Selection Neighbourhood(const hlo::Module& module, const hlo::Instruction& centre, size_t depth);

struct HloView {
  const hlo::Module& module;
  const TimesByName& times;
  const hlo::Instruction* centre = nullptr;
  bool open_fusions = false;

  std::vector<std::string> ModuleText() const;
  std::vector<std::string> Text(const Selection& selection) const;
  std::vector<std::string> Dot(const Selection& selection) const;
};

}  // namespace stepscope
