#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

constexpr double kNearlyFull = 0.9;  // Above this, a longer batch or fragmentation can end the job.
constexpr double kLeastGrowth = 0.001;   // As a share of the peak. Less in a step may be noise.
constexpr double kStepsAhead = 100'000;  // A leak matters if it fills the memory in a long job.

// Memory costs no time until it runs out, so this finding is never high.
Doubt FindMemoryPressure(JobFacts& job) {
  if (job.allocators.empty()) return {"the profile has no allocator's events"};
  const auto bytes = [](double amount) { return FormatValue(amount, Unit::kBytes); };
  const auto leaks = [&](const AllocatorFacts& a) {
    return a.growth > a.peak * kLeastGrowth &&
           (a.capacity == 0 || a.peak + a.growth * kStepsAhead > a.capacity);
  };
  const auto rank = [&](const AllocatorFacts& a) {
    return std::pair(leaks(a), a.capacity > 0 ? a.peak / a.capacity : 0);
  };
  const auto worst = std::ranges::max_element(job.allocators, {}, rank);
  const auto [leaking, fullness] = rank(*worst);
  if (!leaking && fullness < kNearlyFull) return {};
  Finding finding{.subject = worst->name,
                  .host = worst->host,
                  .start = worst->peak_time,
                  .end = worst->peak_time};
  finding.evidence = fmt::format(
      "Allocator {} on {} peaks at {}{}{}.", worst->name, finding.host, bytes(worst->peak),
      worst->capacity > 0 ? " of " + bytes(worst->capacity) : "",
      leaking ? fmt::format(", and its use grows by {} a step", bytes(worst->growth)) : "");
  finding.advice = leaking
                       ? "Look for arrays that are kept from every step, such as a list of losses. "
                         "`stepscope memory --table live` shows who made them."
                       : "A longer batch or fragmentation may end the job. Rematerialise, shard "
                         "more or shrink the batch; `stepscope memory` shows what fills it.";
  finding.measurements = {{"peak", worst->peak, Unit::kBytes},
                          {"growth", worst->growth, Unit::kBytes}};
  if (worst->capacity > 0)
    finding.measurements.push_back({"capacity", worst->capacity, Unit::kBytes});
  job.findings.push_back(finding);
  return {};
}

}  // namespace stepscope::diagnosis
