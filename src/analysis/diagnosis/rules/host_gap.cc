#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/host_advice.h"
#include "analysis/diagnosis/rules/server_advice.h"

namespace stepscope::diagnosis {

Doubt FindHostGap(JobFacts& job) {
  const PartCost cost = job.LargestCost(kHostGap);
  const HostFacts& host = *cost.host;
  const bool sees_scheduler =
      !ServesOnGpu(host) || host.cycles.size() > 1 || host.all_decodes > host.usual_decode;
  if (!job.IsNotable(cost.mean))
    return {sees_scheduler ? "" : "one step does not show the time between steps"};
  const HostTime time = DescribeHostTime(host, host.cycles, kHostGap);
  const auto stalls = std::ranges::count_if(
      host.cycles, [&](const Cycle& cycle) { return cycle.parts[kHostGap] > cost.mean / 2; });
  const bool rare = stalls * 2 <= std::ssize(host.cycles);
  std::string evidence = fmt::format("Devices on {} are idle {}, waiting for the host{}.",
                                     host.host, job.PerStep(cost.mean), time.where);
  if (rare) evidence += fmt::format(" It happens in {} of {} steps.", stalls, host.cycles.size());
  Finding& finding =
      job.Add(cost, {time.subject == nullptr ? host.host : time.subject->text,
                     evidence,
                     AdviseOnHostTime(host, time, rare),
                     {{"longest_wait_ms", cost.worst->parts[kHostGap]},
                      {"steps_that_wait", static_cast<double>(stalls), Unit::kInteger},
                      {"share_in_no_range", time.unnamed_share, Unit::kFraction}}});
  double evaluating = 0;
  for (const Cycle& cycle : host.cycles) {
    for (const NamedTime& named : cycle.named_times)
      evaluating +=
          named.name == kEvaluation ? named.idle / static_cast<double>(host.cycles.size()) : 0;
  }
  if (evaluating > cost.mean / 2) {
    finding.subject = kEvaluation;
    finding.evidence += " That is in an evaluation between the training steps.";
    finding.advice = "Evaluate less often, or give the evaluation's loader workers too.";
  }
  job.Claim(host, kHostGap);
  return {};
}

}  // namespace stepscope::diagnosis
