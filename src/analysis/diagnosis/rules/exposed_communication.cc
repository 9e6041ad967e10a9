#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindExposedCommunication(Case& in) {
  // What a host spends beyond the quickest is waiting for the others.
  Loss loss = Loss::Of(in.hosts[0], kCommunication);
  for (HostFacts& host : in.hosts) {
    if (const Loss own = Loss::Of(host, kCommunication); own.mean < loss.mean) loss = own;
  }
  if (!in.IsNotable(loss.mean)) return {};
  const HostFacts& host = *loss.host;
  const OpRow* top = in.TopOp(Activity::kCommunication);
  const bool alone = in.hosts.size() == 1 && host.devices.size() == 1;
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
  if (host.barriers > loss.mean / 2)
    advice = "Look for the worker that comes late: compare the hosts' input and step times.";
  in.findings.push_back(FindingOf(
      in, loss, top ? top->key.name : host.host,
      fmt::format(
          "Communication that no compute overlaps takes {} a step on {}{}.{}{}",
          FormatMs(loss.mean), host.host,
          top ? fmt::format("; the longest op is {}{}", top->key.name,
                            top->key.scope.empty() ? "" : " in " + top->key.scope)
              : "",
          alone ? " Part of that may be waiting for ranks that are not in the capture." : "",
          in.IsNotable(host.barriers)
              ? fmt::format(" {} of it is spent at barriers, waiting for other workers.",
                            FormatMs(host.barriers))
              : ""),
      advice + " `stepscope collectives` has sizes and bandwidths."));
  return {};
}

}  // namespace stepscope::diagnosis
