#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/server_advice.h"

namespace stepscope::diagnosis {

// On a CPU, about half of these pauses is the profiler's own cost for each op.
constexpr double kRealShareOnCpu = 0.5;
// With fewer launches in a step, fusing them would not help, so the advice is different.
constexpr double kManyLaunches = 5;

namespace {

std::string AdviseOnPyTorch(const HostFacts& host) {
  const Setup& setup = host.setup;
  if (host.device_kind == DeviceKind::kCpu)
    return setup.compiles ? "Use larger batches, or compile more of the step."
                          : "Use larger batches, or torch.compile.";
  std::string advice = "Use torch.compile with mode=\"reduce-overhead\" or CUDA graphs";
  if (setup.compiles) advice = "Compile with mode=\"reduce-overhead\", look for graph breaks";
  if (setup.replays_graphs) advice = "Bring more of the step into its CUDA graphs";
  return advice +
         ", or use larger batches. First compare the step time without the profiler, which slows "
         "every launch.";
}

}  // namespace

Doubt FindLaunchBound(JobFacts& job) {
  const PartCost cost = job.LargestCost(kLaunch);
  const HostFacts& host = *cost.host;
  const bool on_cpu = host.device_kind == DeviceKind::kCpu;
  const double real = on_cpu ? kRealShareOnCpu : 1;
  if (!job.IsNotable(cost.mean * real)) return {};
  const std::string_view jax =
      host.device_kind == DeviceKind::kGpu && !host.setup.replays_graphs
          ? "Put the whole step in one jax.jit, several steps in one lax.scan, and let XLA use "
            "CUDA graphs (--xla_gpu_enable_command_buffer)."
          : "Put the whole step in one jax.jit, or several steps in one lax.scan.";
  std::string evidence = fmt::format("Devices on {} are idle {} while the host launches work",
                                     host.host, job.PerStep(cost.mean));
  std::string advice =
      "Send the next step before waiting for this one, or give each step more work.";
  if (host.work_items >= kManyLaunches) {
    evidence += fmt::format(
        ": {:.0f} {}, of {} on average", host.work_items,
        host.device_kind == DeviceKind::kGpu ? "launches" : "ops",
        FormatMs((CostOn(host, kCompute).mean + CostOn(host, kCopy).mean) / host.work_items));
    advice =
        ByFramework(host, {jax, AdviseOnPyTorch(host),
                           "Wrap the step in tf.function(jit_compile=True), or use larger batches.",
                           host.setup.replays_graphs
                               ? "Fuse small kernels, or bring more of them into the CUDA graphs."
                               : "Fuse small kernels, or replay them as a CUDA graph."});
  }
  if (ServesOnGpu(host)) {
    const size_t eager = CountOutsideGraphs(host);
    if (eager > 0)
      evidence += fmt::format(". {} of {} {} steps run outside CUDA graphs", eager,
                              host.cycles.size(), host.kind);
    advice = host.kind == kDecode
                 ? AdviceFor(host, ServerFault::kOutsideGraphs)
                 : "These steps are too small to keep the GPU busy outside graphs. Batch more "
                   "prompts together, or let the engine record piecewise graphs for them.";
    if (eager == 0) advice = AdviseOnScheduler(host);
  }
  const double all = cost.mean * static_cast<double>(host.cycles.size());
  if (host.work_items >= kManyLaunches && host.longest_launch > all / 2) {
    evidence +=
        fmt::format(". A single launch takes {} of the capture", FormatMs(host.longest_launch));
    advice = "A kernel's first launch loads it. Capture later steps, to see whether this recurs.";
  }
  Finding& finding = job.Add(cost, {host.host, evidence + '.', advice});
  finding.certain *= real;
  finding.is_choice = on_cpu && !job.IsHigh(finding.certain);
  finding.measurements.push_back({"work_items", host.work_items, Unit::kNumber});
  job.Claim(host, kLaunch);
  // A graph also does away with the launches that kernels hide today, such as those beside a
  // collective, which would otherwise keep compute from overlapping it. If the host was found to
  // pause as well, the hidden time may be that and not launching.
  const bool only_launches = std::ranges::all_of(job.findings, [&](const Finding& other) {
    return &other == &finding || other.code == "exposed-communication";
  });
  if (only_launches && host.device_kind == DeviceKind::kGpu && host.work_items >= kManyLaunches &&
      !host.setup.replays_graphs && host.longest_launch <= all / 2)
    finding.fix.change.launching = 0;
  return {};
}

}  // namespace stepscope::diagnosis
