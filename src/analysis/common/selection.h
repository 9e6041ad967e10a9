#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"
#include "base/text.h"

namespace stepscope {

constexpr std::string_view kNoStepsMessage =
    "The capture marks no steps and nothing in it repeats. Capture two or more steps to get step "
    "times; the other analyses cover what did run.";

// The steps that the options --steps, --kind and --phase ask for.
class StepFilter {
 public:
  static std::vector<OptionSpec> WithOptions(std::vector<OptionSpec> others);
  explicit StepFilter(const Request& request);

  // Whether anything is left out. Work outside every step then is too.
  bool active() const { return first_ || last_ || !kind_.empty() || !phase_.empty(); }
  bool Keeps(const Step& step) const;
  std::vector<bool> Kept(const Trace& trace) const;
  void WarnIfNoneKept(size_t kept, Caveats& caveats) const;

 private:
  std::optional<int64_t> first_;
  std::optional<int64_t> last_;
  std::string kind_;
  std::string phase_;
};

// The steps that a statistic uses: of the kind with the most time, and steady if any are.
struct TypicalSteps {
  std::string kind;
  std::vector<bool> used;
  bool steady = false;
};
TypicalSteps FindTypicalSteps(const Trace& trace, const std::vector<bool>& candidates);

// Adds the steps that lie inside chosen ones, since work is assigned to the innermost.
std::vector<bool> WithInnerSteps(const Trace& trace, std::vector<bool> chosen);

// Work is steady as its run is or, outside any run, as its step is.
bool IsSteady(const Trace& trace, const Device& device, EventId event, StepId step);

// The option --filter.
class TextFilter {
 public:
  explicit TextFilter(const Request& request) : lower_(Lowercase(request.Text("filter"))) {}
  bool KeepsAny(Words texts) const;

 private:
  std::string lower_;
};

}  // namespace stepscope
