#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Doubt FindInputBound(JobFacts& job) {
  const PartCost cost = job.LargestCost(kInput);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return {host.host_recorded ? "" : kNoHostEvents};
  // A TPU that waits in an infeed op has no loader's event on the host to name.
  const std::string loader = host.loader.empty() ? "infeed" : host.loader;
  const std::string evidence =
      fmt::format("Devices wait {} for {} on {}.", job.PerStep(cost.mean), loader, host.host);
  const std::string advice = ByFramework(
      host, {"Load and device_put the next batches on a background thread, or give the "
             "loader more workers.",
             host.setup.copies_pageable && !host.setup.copies_pinned
                 ? "Raise the DataLoader's num_workers and prefetch_factor, and set pin_memory."
                 : "Raise the DataLoader's num_workers and prefetch_factor, or prepare batches in "
                   "the background.",
             "End the dataset with prefetch(AUTOTUNE), and set num_parallel_calls on "
             "map and interleave.",
             "Prefetch batches, or add loader workers."});
  Finding& finding = job.Add(cost, {loader, evidence, advice});
  // A loader with workers stalls every few steps, and a stall longer than a step is not noise.
  if (cost.worst->parts[kInput] > job.mean_cycle - cost.mean) finding.certain = cost.mean;
  finding.measurements.push_back({"longest_wait_ms", cost.worst->parts[kInput]});
  job.Claim(host, kInput);
  // A wait that other work hides may still delay what follows it. A straggler's wait is its own.
  if (std::ranges::count(job.findings, "host", &Finding::cause) == 0)
    job.RemoveHostWork(Activity::kInput);
  // The graph has those waits in another kind's cycles, so it cannot tell the gain.
  if (host.input_moved) finding.fix.claimed_in_graph = 0;
  return {};
}

}  // namespace stepscope::diagnosis
