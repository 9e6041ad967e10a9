#pragma once

#include <map>

#include "hlo/module.h"
#include "trace/trace.h"

namespace stepscope {

// The HLO of a trace's programs. Each is parsed when it is first asked for.
class Modules {
 public:
  explicit Modules(const Trace& trace) : trace_(trace) {}

  // Returns null if the profile lacks the program's HLO.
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
