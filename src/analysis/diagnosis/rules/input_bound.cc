#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindInputBound(JobFacts& job) {
  const PartCost cost = job.LargestCost(kInput);
  const HostFacts& host = *cost.host;
  if (!job.IsNotable(cost.mean)) return host.host_recorded ? Unchecked() : kNoHostEvents;
  // A TPU that waits in an infeed op has no loader's event on the host to name.
  const std::string loader = host.loader.empty() ? "infeed" : host.loader;
  const std::string evidence =
      fmt::format("Devices wait {} a step for {} on {}.", FormatMs(cost.mean), loader, host.host);
  const std::string advice =
      ByFramework(host, {"Load and device_put the next batches on a background thread, or give the "
                         "loader more workers.",
                         host.device_kind == DeviceKind::kCpu
                             ? "Raise the DataLoader's num_workers and prefetch_factor, or prepare "
                               "batches in the background."
                             : "Raise the DataLoader's num_workers and prefetch_factor, and set "
                               "pin_memory and persistent_workers.",
                         "End the dataset with prefetch(AUTOTUNE), and set num_parallel_calls on "
                         "map and interleave.",
                         "Prefetch batches, or add loader workers."});
  Finding& finding = job.Add(cost, {loader, evidence, advice});
  // A loader with workers stalls every few steps, and a stall longer than a step is not noise.
  if (cost.worst->parts[kInput] > job.mean_cycle - cost.mean) finding.high = job.IsHigh(cost.mean);
  job.Claim(host, kInput);
  return {};
}

}  // namespace stepscope::diagnosis
