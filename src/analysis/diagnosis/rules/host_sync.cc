#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindHostSync(JobFacts& job) {
  const PartCost cost = job.LargestCost(kSync);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return host.host_recorded ? Unchecked() : kNoHostEvents;
  const std::string range = RangeCovering(host, cost.mean);
  // A host that runs ahead can hide only as much of its work as the device has work to overlap it.
  const double hidable = CostOn(host, kCompute).mean + CostOn(host, kCommunication).mean;
  std::string evidence = fmt::format(
      "{} reads values back with {}, and its devices are then idle {} a step until it sends more "
      "work{}.",
      host.host, host.read, FormatMs(cost.mean), range.empty() ? "" : ", mostly in " + range);
  if (hidable < cost.mean)
    evidence += fmt::format(" Overlap can hide {} of that; the host's own work must shrink too.",
                            FormatMs(hidable));
  const std::string advice = ByFramework(
      host, {"Dispatch the next step before reading this one's results, or read every few "
             "steps. float(), np.asarray and device_get all wait.",
             "Keep running totals on the device and read them every few steps. item(), cpu(), "
             "tolist(), nonzero() and branching on a tensor all wait.",
             "Keep metrics in variables, and call numpy() every few steps.",
             "Read results every few steps, or with an asynchronous copy to pinned memory."});
  job.Add(cost, {host.read, evidence, advice});
  job.Claim(host, kSync);
  return {};
}

}  // namespace stepscope::diagnosis
