#include "analysis/common/selection.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/error.h"

namespace stepscope {

std::vector<OptionSpec> StepFilter::WithOptions(std::vector<OptionSpec> others) {
  others.push_back({"steps", "FIRST:LAST",
                    "Only these step numbers, both ends included: 12, 10:15, 10: or :15."});
  others.push_back({"kind", "NAME", "Only steps of this kind, such as train or eval."});
  others.push_back(
      {"phase", "PHASE", "Only steps in this phase.", {"warmup", "steady", "partial"}});
  return others;
}

StepFilter::StepFilter(const Request& request)
    : kind_(request.Text("kind")), phase_(request.Text("phase")) {
  if (!request.options.contains("steps")) return;
  const std::string range = request.Text("steps");
  std::string_view first = range;
  std::string_view last = range;
  for (const std::string_view separator : {":", "..", "-"}) {
    const size_t at = range.find(separator);
    if (at == std::string::npos) continue;
    first = first.substr(0, at);
    last = last.substr(at + separator.size());
    break;
  }
  first_ = ParseNumber<int64_t>(first);
  last_ = ParseNumber<int64_t>(last);
  if ((!first_ && !first.empty()) || (!last_ && !last.empty()) || (!first_ && !last_) ||
      (first_ && last_ && *first_ > *last_)) {
    throw UsageError(fmt::format("--steps takes a number or a range like 10:15, not '{}'", range));
  }
}

bool StepFilter::Keeps(const Step& step) const {
  return step.number >= first_.value_or(step.number) &&
         step.number <= last_.value_or(step.number) && (kind_.empty() || step.kind == kind_) &&
         (phase_.empty() || NameOf(step.phase) == phase_);
}

std::vector<bool> StepFilter::Kept(const Trace& trace) const {
  std::vector<bool> kept;
  kept.reserve(trace.steps.size());
  for (const Step& step : trace.steps) kept.push_back(Keeps(step));
  return kept;
}

void StepFilter::WarnIfNoneKept(size_t kept, Caveats& caveats) const {
  if (!active() || kept > 0) return;
  caveats.Add("no-steps-selected",
              "No step matches --steps, --kind and --phase. `stepscope steps` lists those there "
              "are.");
}

TypicalSteps FindTypicalSteps(const Trace& trace, const std::vector<bool>& candidates) {
  std::map<std::string_view, PicoSum> time_by_kind;
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    if (candidates[i]) time_by_kind[trace.steps[i].kind] += trace.steps[i].time.duration();
  }
  TypicalSteps typical{.used = std::vector<bool>(trace.steps.size())};
  if (time_by_kind.empty()) return typical;
  typical.kind = std::max_element(time_by_kind.begin(), time_by_kind.end(), [](auto& a, auto& b) {
                   return a.second < b.second;
                 })->first;
  for (const Phase phase : {Phase::kSteady, Phase::kWarmup, Phase::kPartial}) {
    for (size_t i = 0; i < trace.steps.size(); ++i) {
      const Step& step = trace.steps[i];
      typical.used[i] = candidates[i] && step.kind == typical.kind && step.phase == phase;
    }
    typical.steady = phase == Phase::kSteady;
    if (std::find(typical.used.begin(), typical.used.end(), true) != typical.used.end()) break;
  }
  return typical;
}

std::vector<bool> WithInnerSteps(const Trace& trace, std::vector<bool> chosen) {
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (trace.steps[i].outer != kNone && chosen[trace.steps[i].outer]) chosen[i] = true;
  }
  return chosen;
}

bool IsSteady(const Trace& trace, const Device& device, EventId event, StepId step) {
  constexpr int kExecutionsAtOnce = 4;
  const Picos middle = trace.events.time(event).middle();
  auto execution = std::partition_point(device.executions.begin(), device.executions.end(),
                                        [&](const Execution& r) { return r.time.start <= middle; });
  for (int i = 0; i < kExecutionsAtOnce && execution != device.executions.begin(); ++i) {
    if ((--execution)->time.end >= middle) return execution->phase == Phase::kSteady;
  }
  return step == kNone ? trace.steps.empty() : trace.steps[step].phase == Phase::kSteady;
}

bool TextFilter::KeepsAny(Words texts) const {
  return lower_.empty() || std::any_of(texts.begin(), texts.end(), [&](std::string_view text) {
           return Contains(Lowercase(text), lower_);
         });
}

}  // namespace stepscope
