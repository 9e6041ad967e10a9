#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

// On a CPU, about half of these pauses is the profiler's own cost for each op.
constexpr double kRealShareOnCpu = 0.5;
// With fewer launches in a step, fusing them would not help, so the advice is different.
constexpr double kManyLaunches = 5;

Unchecked FindLaunchBound(JobFacts& job) {
  const PartCost cost = job.LargestCost(kLaunch);
  const HostFacts& host = *cost.host;
  const bool on_cpu = host.device_kind == DeviceKind::kCpu;
  const double real = on_cpu ? kRealShareOnCpu : 1;
  if (!job.IsNotable(cost.mean * real)) return {};
  const std::string_view jax =
      host.device_kind == DeviceKind::kGpu
          ? "Put the whole step in one jax.jit, several steps in one lax.scan, and let XLA use "
            "CUDA graphs (--xla_gpu_enable_command_buffer)."
          : "Put the whole step in one jax.jit, or several steps in one lax.scan.";
  std::string evidence =
      fmt::format("Devices on {} are idle {} a step while the host launches work", host.host,
                  FormatMs(cost.mean));
  std::string advice =
      "Send the next step before waiting for this one, or give each step more work.";
  if (host.work_items >= kManyLaunches) {
    evidence += fmt::format(": {:.0f} {} a step, of {} on average", host.work_items,
                            host.device_kind == DeviceKind::kGpu ? "launches" : "ops",
                            FormatMs(CostOn(host, kCompute).mean / host.work_items));
    advice = ByFramework(
        host, {jax,
               on_cpu ? "Use larger batches, or torch.compile."
                      : "Use torch.compile with mode=\"reduce-overhead\" or CUDA graphs, "
                        "a fused optimizer, or larger batches. First compare the step "
                        "time without the profiler, which slows every launch.",
               "Wrap the step in tf.function(jit_compile=True), or use larger batches.",
               "Fuse small kernels, or replay them as a CUDA graph."});
  }
  Finding& finding = job.Add(cost, {host.host, evidence + '.', advice});
  finding.high = job.IsHigh(cost.lower_bound * real);
  finding.large = finding.large && !on_cpu;
  job.Claim(host, kLaunch);
  return {};
}

}  // namespace stepscope::diagnosis
