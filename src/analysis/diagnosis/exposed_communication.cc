#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

namespace {

// PyTorch gives every collective's op the one name of its logger.
std::string NameOf(const OpRow& op) {
  return op.key.name == "record_param_comms" && !op.total.collective.empty() ? op.total.collective
                                                                             : op.key.name;
}

}  // namespace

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
  in.findings.push_back(FindingOf(
      in, loss, top ? NameOf(*top) : host.host,
      fmt::format(
          "Communication that no compute overlaps takes {} a step on {}{}.{}", FormatMs(loss.mean),
          host.host,
          top ? fmt::format("; the longest op is {}{}", NameOf(*top),
                            top->key.scope.empty() ? "" : " in " + top->key.scope)
              : "",
          alone ? " Part of that may be waiting for ranks that are not in the capture." : ""),
      advice + " `stepscope collectives` has sizes and bandwidths."));
  return {};
}

}  // namespace stepscope::diagnosis
