#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindExposedCommunication(JobFacts& job) {
  // Use the host with the least. What another spends beyond that is waiting, not transfer.
  const PartCost cost = std::ranges::min(job.Costs(kCommunication), {}, &PartCost::mean);
  if (!job.IsNotable(cost.mean)) return {};
  const HostFacts& host = *cost.host;
  const OpRow* top = job.TopOp(Activity::kCommunication);
  const bool alone = job.hosts.size() == 1 && host.devices.size() == 1;
  std::string advice = "Overlap it with compute, or shard so that less is sent.";
  if (host.device_kind == DeviceKind::kCpu) {
    advice = "Send less or less often: accumulate gradients, or give each device a larger batch.";
  } else if (host.framework == Framework::kPyTorch) {
    advice =
        "Overlap it: tune DDP's bucket_cap_mb or FSDP's prefetching, use async_op=True for your "
        "own collectives, and reduce in bf16.";
  } else if (host.framework == Framework::kJax) {
    advice = host.device_kind == DeviceKind::kGpu
                 ? "Turn on --xla_gpu_enable_latency_hiding_scheduler and give it `stepscope "
                   "export --to pgle`, or shard so that less is sent."
                 : "Keep the busiest mesh axes within a slice, turn on XLA's asynchronous "
                   "collectives, or raise the batch for each chip.";
  }
  if (host.barriers > cost.mean / 2)  // Most of the time is spent at barriers.
    advice = "Look for the worker that comes late: compare the hosts' input and step times.";
  std::string evidence = fmt::format("Communication that no compute overlaps takes {} a step on {}",
                                     FormatMs(cost.mean), host.host);
  if (top) evidence += "; the longest op is " + top->key.name;
  if (top && !top->key.scope.empty()) evidence += " in " + top->key.scope;
  evidence += '.';
  if (alone) evidence += " Part of that may be waiting for ranks that are not in the capture.";
  if (job.IsNotable(host.barriers))
    evidence += fmt::format(" {} of it is spent at barriers, waiting for other workers.",
                            FormatMs(host.barriers));
  job.Add(cost, {top ? top->key.name : host.host, evidence,
                 advice + " `stepscope collectives` has sizes and bandwidths."});
  return {};
}

}  // namespace stepscope::diagnosis
