#include "analysis/analysis.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stepscope {

void CheckChoices(const std::map<std::string, std::string, std::less<>>& options,
                  const std::vector<OptionSpec>& specs) {
  for (const OptionSpec& spec : specs) {
    const auto given = options.find(spec.name);
    if (given == options.end() || spec.choices.empty() ||
        std::count(spec.choices.begin(), spec.choices.end(), given->second) > 0)
      continue;
    throw UsageError(fmt::format("--{} takes one of {}, not '{}'", spec.name,
                                 fmt::join(spec.choices, ", "), given->second));
  }
}

std::string Request::Text(std::string_view name, std::string_view fallback) const {
  const auto found = options.find(name);
  return found == options.end() ? std::string(fallback) : found->second;
}

std::optional<size_t> Request::Count(std::string_view name) const {
  if (!options.contains(name)) return std::nullopt;
  const std::optional<size_t> count = ParseNumber<size_t>(Text(name));
  if (count.value_or(0) == 0) {
    throw UsageError(fmt::format("--{} takes a whole number from 1, not '{}'", name, Text(name)));
  }
  return count;
}

const std::vector<Analysis>& Analyses() {
  static const std::vector<Analysis> kAnalyses = [] {
    std::vector<Analysis> all{
        DeclareReport(),    DeclareDiagnose(),    DeclareDiff(),     DeclareCriticalPath(),
        DeclareSteps(),     DeclareDevices(),     DeclarePrograms(), DeclareOps(),
        DeclareKernels(),   DeclareCollectives(), DeclareCompile(),  DeclareRoofline(),
        DeclareTree(),      DeclareMemory(),      DeclareHlo(),      DeclareInput(),
        DeclareMegascale(), DeclareInference(),   DeclareCounters(), DeclareRanges(),
        DeclareStacks(),    DeclareLatencies(),   DeclareEvents(),   DeclareSql()};
    for (Analysis& analysis : all) {
      analysis.options.push_back({"top", "N", "Keep the first N rows of each table."});
    }
    return all;
  }();
  return kAnalyses;
}

const Analysis* FindAnalysis(std::string_view name) {
  for (const Analysis& analysis : Analyses()) {
    if (analysis.name == name) return &analysis;
  }
  return nullptr;
}

}  // namespace stepscope
