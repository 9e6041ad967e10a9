#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {
namespace {

// A step counts as one that compiles if it has more than this share of the mean compile time.
constexpr double kCompilingStepShare = 0.1;

// A GPU's compiler times candidate kernels on the device, and a kernel's first launch loads it. So
// in a cycle that is mostly compilation, device time beyond the median is compilation too.
void AddTuningToCompilation(HostFacts& host) {
  const PartTimes usual = MedianParts(host);
  for (Cycle& cycle : host.cycles) {
    if (cycle.parts[kCompile] < cycle.parts.Total() / 2) continue;
    for (const Part part : {kCompute, kCopy, kLaunch, kUnexplained}) {
      const double excess = std::max(0.0, cycle.parts[part] - usual[part]);
      cycle.parts[part] -= excess;
      cycle.parts[kCompile] += excess;
    }
  }
}

}  // namespace

Unchecked FindRecompile(JobFacts& job) {
  if (!job.hosts[0].host_recorded) return kNoHostEvents;
  for (HostFacts& host : job.hosts) {
    if (host.device_kind == DeviceKind::kGpu) AddTuningToCompilation(host);
  }
  const PartCost cost = job.LargestCost(kCompile);
  const HostFacts& host = *cost.host;
  if (cost.mean < job.mean_cycle * kRareEventShare) return {};
  const auto count = std::ranges::count_if(host.cycles, [&](const Cycle& cycle) {
    return cycle.parts[kCompile] > cost.mean * kCompilingStepShare;
  });
  const std::string program = host.compiled.empty() ? "a program" : host.compiled;
  const bool explained = !host.compile_reason.empty() && host.compile_reason != "recompiled";
  const std::string evidence = fmt::format(
      "Devices wait {} a step while {} compiles {}, in {} of {} steps{}.", FormatMs(cost.mean),
      host.host, program, count, host.cycles.size(), explained ? ": " + host.compile_reason : "");
  const std::string advice = ByFramework(
      host, {"Pad inputs to a few fixed shapes, keep static arguments constant, and call "
             "jax.jit once, outside the loop. jax_explain_cache_misses logs each cause.",
             "Pad inputs to fixed shapes or use torch._dynamo.mark_dynamic. "
             "TORCH_LOGS=recompiles logs each cause.",
             "Give tf.function an input_signature, and pass tensors and not Python values.",
             "Keep argument shapes and types the same from step to step; pad if they vary."});
  // A compilation is never noise, so the mean decides whether this is high.
  job.Add(cost.mean, host, *cost.worst, {program, evidence, advice});
  job.Claim(host, kCompile);
  return {};
}

}  // namespace stepscope::diagnosis
