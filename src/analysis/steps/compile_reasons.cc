#include "analysis/steps/compile_reasons.h"

#include <fmt/format.h>

#include <map>

#include "hlo/module.h"

namespace stepscope {
namespace {

struct Parameter {
  std::string name;
  std::string shape;
};

std::optional<std::vector<Parameter>> ParametersOf(const Program& program) {
  const std::optional<hlo::Module> module = hlo::Module::Parse(program.hlo);
  if (!module) return std::nullopt;
  std::vector<Parameter> parameters;
  for (const hlo::Instruction* parameter : module->Parameters()) {
    std::string name(parameter->op_name());
    std::erase(name, '\\');
    parameters.push_back({name.empty() ? fmt::format("argument {}", parameters.size()) : name,
                          parameter->shape().Text()});
  }
  return parameters;
}

std::string Difference(const Program& earlier, const Program& later) {
  constexpr size_t kMostNamed = 3;
  const auto before = ParametersOf(earlier);
  const auto after = ParametersOf(later);
  if (!before || !after) return "recompiled";
  if (before->size() != after->size())
    return fmt::format("it took {} arrays and now takes {}", before->size(), after->size());
  std::vector<std::string> changes;
  for (size_t i = 0; i < after->size(); ++i) {
    const auto& [name, shape] = (*after)[i];
    if (shape != (*before)[i].shape)
      changes.push_back(fmt::format("{} changed from {} to {}", name, (*before)[i].shape, shape));
  }
  if (changes.empty())
    return "no shape changed: a static argument, a sharding, a weak type or the function object "
           "did";
  const std::string more =
      changes.size() > kMostNamed ? fmt::format("; and {} more", changes.size() - kMostNamed) : "";
  changes.resize(std::min(changes.size(), kMostNamed));
  return fmt::format("{}{}", fmt::join(changes, "; "), more);
}

}  // namespace

std::vector<std::string> ReasonsForCompiling(const Trace& trace) {
  if (trace.compilations.empty()) return {};
  // Programs from before the capture are in the profile too, and ids rise with time.
  std::map<std::string_view, std::map<std::pair<Picos, uint64_t>, const Program*>> by_name;
  for (const Program& program : trace.unused_programs)
    by_name[program.name][{-kTimeLimit, program.id.value_or(0)}] = &program;
  std::vector<Picos> first_execution(trace.programs.size(), kTimeLimit);
  for (const Device& device : trace.devices) {
    for (const Execution& execution : device.executions)
      first_execution[execution.program] =
          std::min(first_execution[execution.program], execution.time.start);
  }
  for (ProgramId id = 0; id < first_execution.size(); ++id)
    by_name[trace.programs[id].name][{first_execution[id], id}] = &trace.programs[id];
  std::vector<std::string> reasons;
  HashSet<std::string_view> compiled;
  for (const Compilation& compilation : trace.compilations) {
    const Program* result =
        compilation.result == kNone ? nullptr : &trace.programs[compilation.result];
    const auto& versions = by_name[result ? result->name : compilation.program];
    const auto next = versions.lower_bound({compilation.time.start, 0});
    const bool again = !compilation.program.empty() && !compiled.insert(compilation.program).second;
    if (next != versions.begin() && result != nullptr) {
      reasons.push_back(Difference(*std::prev(next)->second, *result));
    } else {
      reasons.emplace_back(again || next != versions.begin() ? "recompiled" : "");
    }
  }
  return reasons;
}

}  // namespace stepscope
