#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/server_advice.h"

namespace stepscope::diagnosis {

// These are multiples of the usual time between two tokens. Every prompt delays the decodes a
// little, but a reader sees the longer of these as a pause.
constexpr double kNotableStall = 3;
constexpr double kSevereStall = 10;

// The prompts must be computed somewhere, so this costs latency and claims none of the devices'
// time.
Doubt FindPrefillStall(JobFacts& job) {
  const HostFacts& host = job.hosts[0];
  const Cycle* worst = nullptr;
  double total = 0;
  size_t count = 0;
  for (const Cycle& cycle : host.cycles) {
    if (cycle.tokens.stall == 0 ||
        cycle.tokens.stalled_interval < kNotableStall * host.usual_decode)
      continue;
    total += cycle.tokens.stall;
    ++count;
    if (worst == nullptr || cycle.tokens.stalled_interval > worst->tokens.stalled_interval)
      worst = &cycle;
  }
  const double share = total / (total + host.all_decodes);
  if (worst == nullptr || share < kNotableShare) return {};
  const double longest = worst->tokens.stalled_interval;
  Finding& finding = job.Add(
      std::min(total / static_cast<double>(host.cycles.size()), job.mean_cycle), host, *worst,
      {job.kind,
       fmt::format("Running requests wait for other requests' prompts in {} of {} {} steps, which "
                   "is {:.0f}% of the time that they decode. "
                   "They get a token every {}, and then none for up to {}.",
                   count, host.cycles.size(), job.kind, 100 * share, FormatMs(host.usual_decode),
                   FormatMs(longest)),
       AdviceFor(host, ServerFault::kPrefillStall),
       {{"longest_token_interval_ms", longest},
        {"usual_token_interval_ms", host.usual_decode},
        {"share_of_decoding", share, Unit::kFraction}}});
  finding.is_choice = longest < kSevereStall * host.usual_decode || share < kHighShare;
  finding.costs_latency = true;
  finding.fix = {};
  return {};
}

}  // namespace stepscope::diagnosis
