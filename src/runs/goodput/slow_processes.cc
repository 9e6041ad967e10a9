// Processes that move together all have the same step time. So each is judged by the part of it in
// which it neither waits nor has left its device work to do.

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "runs/goodput/account.h"

namespace stepscope::runs {
namespace {

constexpr double kLeastShare = 0.1;  // Of its step, by which a slow process exceeds the others.
constexpr double kStandardErrors = 4;
constexpr double kFewestSamples = 30;

struct Pace {
  const Process* process;
  double step;
  double own;
  double error;  // Of `own`, which comes from samples.
};

std::optional<Pace> PaceOf(const Process& process) {
  const JsonValue pace = process.record["pace"];
  const double step = pace["step_time"].Number().value_or(0);
  const double samples = pace["samples"].Number().value_or(0);
  if (step <= 0 || samples < kFewestSamples) return std::nullopt;
  const double waiting = std::clamp(pace["waiting"].Number().value_or(0) / samples, 0.0, 1.0);
  const double lag = pace["lag"].Number().value_or(0);
  // A host that waits between steps does so while its device lags, so the two are not added.
  const double own = std::max(step - std::max(step * waiting, lag), 0.0);
  return Pace{&process, step, own, step * std::sqrt(waiting * (1 - waiting) / samples)};
}

// With two processes this is the quicker one, and not a mean that includes the slower.
const Pace& LowMedian(std::vector<Pace>& paces, double Pace::*by) {
  const auto middle = paces.begin() + (std::ssize(paces) - 1) / 2;
  std::ranges::nth_element(paces, middle, {}, by);
  return *middle;
}

}  // namespace

std::vector<SlowProcess> FindSlowProcesses(const Run& run) {
  std::vector<Pace> paces;
  for (const Process& process : run.processes) {
    if (const std::optional<Pace> pace = PaceOf(process)) paces.push_back(*pace);
  }
  if (paces.size() < 2) return {};
  const double usual_step = LowMedian(paces, &Pace::step).step;
  const Pace usual = LowMedian(paces, &Pace::own);
  std::vector<SlowProcess> slow;
  for (const Pace& pace : paces) {
    const bool is_sure =
        pace.own - usual.own > kStandardErrors * std::hypot(pace.error, usual.error);
    // Processes that do not wait for each other differ in the step itself.
    const double extra = std::max(pace.step - usual_step, is_sure ? pace.own - usual.own : 0);
    if (extra < kLeastShare * pace.step) continue;
    slow.push_back(
        {pace.process->index, std::string(pace.process->record["host"].Text()), pace.step, extra});
  }
  std::ranges::sort(slow, {}, [](auto& each) { return std::pair(-each.extra, each.process); });
  return slow;
}

}  // namespace stepscope::runs
