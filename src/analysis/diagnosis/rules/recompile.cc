#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {
namespace {

// A step counts as one that compiles if it has more than this share of the mean compile time.
constexpr double kCompilingStepShare = 0.1;

// A GPU's compiler times candidate kernels on the device, and a kernel's first launch loads it. So
// in a cycle that is mostly compilation, device time beyond the median is compilation too.
double ClaimTuning(JobFacts& job, size_t index) {
  HostFacts& host = job.hosts[index];
  if (host.device_kind != DeviceKind::kGpu) return 0;
  const PartTimes usual = MedianParts(host);
  double taken = 0;
  for (Cycle& cycle : host.cycles) {
    if (cycle.parts[kCompile] < cycle.parts.Total() / 2) continue;
    for (const Part part : {kCompute, kCopy, kLaunch, kUnexplained})
      taken += job.Take(index, cycle, part, cycle.parts[part] - usual[part]);
  }
  return taken / static_cast<double>(host.cycles.size());
}

}  // namespace

Doubt FindRecompile(JobFacts& job) {
  if (!job.hosts[0].host_recorded) return {kNoHostEvents};
  const PartCost cost = job.LargestCost(kCompile);
  const HostFacts& host = *cost.host;
  if (cost.mean == 0 || cost.mean < job.mean_cycle * std::min(kRareEventShare, job.notable_share))
    return {};
  const auto count = std::ranges::count_if(host.cycles, [&](const Cycle& cycle) {
    return cycle.parts[kCompile] > cost.mean * kCompilingStepShare;
  });
  const std::string program = host.compiled.empty() ? "a program" : host.compiled;
  const bool explained = !host.compile_reason.empty() && host.compile_reason != "recompiled";
  std::string advice = ByFramework(
      host, {"Pad inputs to a few fixed shapes, keep static arguments constant, and call "
             "jax.jit once, outside the loop. jax_explain_cache_misses logs each cause.",
             "Pad inputs to fixed shapes or use torch._dynamo.mark_dynamic. "
             "TORCH_LOGS=recompiles logs each cause.",
             "Give tf.function an input_signature, and pass tensors and not Python values.",
             "Keep argument shapes and types the same from step to step; pad if they vary."});
  if (!host.has_steps)
    advice = "If this is its first call, capture after warm-up. If not: " + advice;
  Finding& finding = job.Add(0, host, *cost.worst, {.subject = program, .advice = advice});
  double tuning = 0;
  for (size_t i = 0; i < job.hosts.size(); ++i) tuning = std::max(tuning, ClaimTuning(job, i));
  // A compilation is never noise, so all of its cost is certain.
  finding.measured = finding.certain = cost.mean + tuning;
  finding.evidence = fmt::format(
      "Devices wait {} while {} compiles {}{}{}.", job.PerStep(finding.measured), host.host,
      program, host.has_steps ? fmt::format(", in {} of {} steps", count, host.cycles.size()) : "",
      explained ? ": " + host.compile_reason : "");
  finding.measurements = {{"compiling_ms", cost.mean},
                          {"tuning_ms", tuning},
                          {"steps_that_compile", static_cast<double>(count), Unit::kInteger}};
  job.Claim(host, kCompile);
  // The compiler also works while its candidates keep the device busy.
  job.RemoveHostWork(Activity::kCompile);
  return {};
}

}  // namespace stepscope::diagnosis
