#include <algorithm>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

Unchecked FindLaunchBound(Case& in) {
  const Loss loss = Loss::Largest(in, kLaunch);
  HostFacts& host = *loss.host;
  // On a CPU the profiler's own cost for each op falls in these pauses, and is about half of them.
  const bool on_cpu = host.device_kind == DeviceKind::kCpu;
  const double real = on_cpu ? 0.5 : 1;
  if (!in.IsNotable(loss.mean * real)) return {};
  const std::string_view jax =
      host.device_kind == DeviceKind::kGpu
          ? "Put the whole step in one jax.jit, several steps in one lax.scan, and let XLA use "
            "CUDA graphs (--xla_gpu_enable_command_buffer)."
          : "Put the whole step in one jax.jit, or several steps in one lax.scan.";
  const std::string lead =
      fmt::format("Devices on {} are idle {} a step while the host launches work", host.host,
                  FormatMs(loss.mean));
  const bool many = host.work_items >= 5;
  Finding finding = FindingOf(
      in, loss, host.host,
      !many ? lead + '.'
            : fmt::format("{}: {:.0f} {} a step, of {} on average.", lead, host.work_items,
                          host.device_kind == DeviceKind::kGpu ? "launches" : "ops",
                          FormatMs(Loss::Of(host, kCompute).mean / std::max(1.0, host.work_items))),
      !many ? "Send the next step before waiting for this one, or give each step more work."
            : ByFramework(
                  host, {jax,
                         on_cpu ? "Use larger batches, or torch.compile."
                                : "Use torch.compile with mode=\"reduce-overhead\" or CUDA graphs, "
                                  "a fused optimizer, or larger batches. First compare the step "
                                  "time without the profiler, which slows every launch.",
                         "Wrap the step in tf.function(jit_compile=True), or use larger batches.",
                         "Fuse small kernels, or replay them as a CUDA graph."}));
  finding.high = in.IsHigh(loss.assured * real);
  finding.unsure = finding.unsure && !on_cpu;
  in.findings.push_back(finding);
  in.Claim(host, kLaunch);
  return {};
}

}  // namespace stepscope::diagnosis
