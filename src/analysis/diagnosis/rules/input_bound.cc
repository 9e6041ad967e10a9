#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindInputBound(Case& in) {
  const Loss loss = Loss::Largest(in, kInput);
  const HostFacts& host = *loss.host;
  if (!in.IsNotable(loss.mean)) return host.host_recorded ? Unchecked() : kNoHostEvents;
  // A TPU's infeed waits with no event on the host.
  const std::string loader = host.loader.empty() ? "infeed" : host.loader;
  Finding finding = FindingOf(
      in, loss, loader,
      fmt::format("Devices wait {} a step for {} on {}.", FormatMs(loss.mean), loader, host.host),
      ByFramework(host, {"Load and device_put the next batches on a background thread, or give the "
                         "loader more workers.",
                         host.device_kind == DeviceKind::kCpu
                             ? "Raise the DataLoader's num_workers and prefetch_factor, or prepare "
                               "batches in the background."
                             : "Raise the DataLoader's num_workers and prefetch_factor, and set "
                               "pin_memory and persistent_workers.",
                         "End the dataset with prefetch(AUTOTUNE), and set num_parallel_calls on "
                         "map and interleave.",
                         "Prefetch batches, or add loader workers."}));
  // A loader with workers stalls every few steps, and a stall longer than a step is not noise.
  finding.high =
      finding.high || (in.IsHigh(loss.mean) && loss.worst->parts[kInput] > in.cycle - loss.mean);
  in.findings.push_back(finding);
  in.Claim(host, kInput);
  return {};
}

}  // namespace stepscope::diagnosis
