#pragma once

#include <map>

#include "hlo/module.h"
#include "trace/trace.h"

namespace stepscope {

// A trace's programs, each parsed when first asked for.
class Modules {
 public:
  explicit Modules(const Trace& trace) : trace_(trace) {}

  // Null without HLO.
  const hlo::Module* Of(ProgramId program) {
    if (program == kNone) return nullptr;
    const auto [entry, added] = parsed_.try_emplace(program);
    if (added) entry->second = hlo::Module::Parse(trace_.programs[program].hlo);
    return entry->second ? &*entry->second : nullptr;
  }
  const hlo::Instruction* InstructionOf(const Op& op) {
    const hlo::Module* module = Of(op.program);
    return module ? module->Find(op.name) : nullptr;
  }

 private:
  const Trace& trace_;
  std::map<ProgramId, std::optional<hlo::Module>> parsed_;
};

}  // namespace stepscope
