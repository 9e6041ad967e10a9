#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// It costs no time until it ends the job, so it is never high.
Unchecked FindMemoryPressure(Case& in) {
  constexpr double kNearlyFull = 0.9;
  constexpr double kStepsAhead = 100'000;
  if (in.allocators.empty()) return "the profile has no allocator's events";
  const auto bytes = [](double amount) { return FormatValue(amount, Unit::kBytes); };
  const auto leaks = [&](const AllocatorFacts& a) {
    return a.growth > a.peak / 1000 &&
           (a.capacity == 0 || a.peak + a.growth * kStepsAhead > a.capacity);
  };
  const auto rank = [&](const AllocatorFacts& a) {
    return std::pair(leaks(a), a.capacity > 0 ? a.peak / a.capacity : 0);
  };
  const auto worst = std::max_element(in.allocators.begin(), in.allocators.end(),
                                      [&](auto& a, auto& b) { return rank(a) < rank(b); });
  const auto [leaking, fullness] = rank(*worst);
  if (!leaking && fullness < kNearlyFull) return {};
  Finding finding{.subject = worst->name,
                  .host = in.allocator_hosts[worst - in.allocators.begin()],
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
  in.findings.push_back(finding);
  return {};
}

}  // namespace stepscope::diagnosis
