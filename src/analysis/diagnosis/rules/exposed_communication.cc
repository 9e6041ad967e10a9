#include <map>

#include "analysis/common/names.h"
#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/server_advice.h"

namespace stepscope::diagnosis {
namespace {

// The kind of collective with the most exposed transfer on the host.
std::string_view LeadingKind(const JobFacts& job, const HostFacts& host) {
  std::map<std::string_view, PicoSum> by_kind;
  for (const CycleArrival& at : job.arrivals) {
    if (&job.hosts[at.host] == &host)
      by_kind[job.ChannelOf(at).kind] +=
          std::max<Picos>(0, job.ArrivalOf(at).exposed - job.MatchOf(at).wait);
  }
  return KeyOfLargest(by_kind);
}

std::string Advise(const HostFacts& host, std::string_view kind) {
  if (host.device_kind == DeviceKind::kCpu)
    return "Send less or less often: accumulate gradients, or give each device a larger batch.";
  if (ServesOnGpu(host) && !IsAnyOf(kind, {"send", "recv", "send-recv", "all-to-all"}))
    return AdviceFor(host, ServerFault::kAllReduce);
  if (host.framework == Framework::kJax) {
    return host.device_kind == DeviceKind::kGpu
               ? "Give XLA's latency hiding scheduler `stepscope export --to pgle`, or shard so "
                 "that "
                 "less is sent."
               : "Keep the busiest mesh axes within a slice, turn on XLA's asynchronous "
                 "collectives, or raise the batch for each chip.";
  }
  if (IsAnyOf(kind, {"send", "recv", "send-recv"}))
    return "Post each receive before the compute that precedes its use, send smaller tensors, or "
           "put the peers on a faster link.";
  if (kind == "all-to-all")
    return "Split the batch so that one part computes while the other is exchanged, or send 16 or "
           "8 bits.";
  if (kind == "all-reduce" && host.setup.ddp)
    return "Tune DDP's bucket_cap_mb, or accumulate gradients under no_sync so that they are "
           "reduced less often.";
  if (IsAnyOf(kind, {"all-gather", "reduce-scatter"}) && host.setup.fsdp)
    return "Prefetch further ahead in FSDP, shard within a node only, or give each device a larger "
           "batch.";
  return host.framework == Framework::kPyTorch
             ? "Start it with async_op=True and wait only where the result is needed, or send less."
             : "Overlap it with compute, or shard so that less is sent.";
}

}  // namespace

Doubt FindExposedCommunication(JobFacts& job) {
  // Use the host with the least. What another spends beyond that is waiting, not transfer.
  const PartCost cost = std::ranges::min(job.Costs(kCommunication), {}, &PartCost::mean);
  if (!job.IsNotable(cost.mean)) return {};
  const HostFacts& host = *cost.host;
  const OpRow* top = job.TopOp(Activity::kCommunication);
  const std::string_view kind = LeadingKind(job, host);
  const double compute = CostOn(host, kCompute).mean;
  std::string evidence = fmt::format("Communication that no compute overlaps takes {} on {}",
                                     job.PerStep(cost.mean), host.host);
  if (!kind.empty() && kind != "other") evidence += fmt::format(", most in {}", kind);
  if (top && top->key.name != kind) evidence += "; the longest op is " + ShortName(top->key.name);
  if (top && !top->key.scope.empty()) evidence += " in " + top->key.scope;
  evidence += '.';
  if (job.LacksMembers())
    evidence += " Part of that may be waiting for ranks that are not in the capture.";
  if (job.IsNotable(host.barriers) && kind == "barrier")
    evidence += fmt::format(" {} is spent at barriers, waiting for other workers.",
                            FormatMs(host.barriers));
  if (compute > 0 && compute < cost.mean)
    evidence += fmt::format(" There is only {} of compute to hide it under.", FormatMs(compute));
  const std::string advice =
      kind == "barrier"
          ? "Look for the worker that comes late: compare the hosts' input and step times."
          : Advise(host, kind);
  job.Add(cost, {top ? top->key.name : host.host,
                 evidence,
                 advice + " `stepscope collectives` has sizes and bandwidths.",
                 {{"compute_ms", compute}, {"at_barriers_ms", host.barriers}}});
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    for (Cycle& cycle : job.hosts[i].cycles) job.Take(i, cycle, kCommunication, INFINITY);
    // A collective that is hidden in its own step can still delay those of later steps.
    std::vector<graph::PartFactors>& factors = job.fix->change.hosts[i].by_cycle;
    for (size_t place = 0; place < factors.size(); ++place) {
      if (job.unclaimed[i][place][kCommunication] == 0) factors[place][kCommunication] = 0;
    }
  }
  return {};
}

}  // namespace stepscope::diagnosis
