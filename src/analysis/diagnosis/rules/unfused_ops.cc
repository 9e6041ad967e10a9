#include <map>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {
namespace {

// How much of the op's mean time in a step fusion would save.
double SavingOf(const OpRow& op) {
  if (op.total.typical_unfused == 0) return 0;
  return op.per_step.value_or(0) * ToMs(op.total.typical_unfused) / ToMs(op.total.in_typical_steps);
}

// Kernels that no operator launched, as in a CUDA graph, do not say what they do.
bool AreMostlyBareKernels(const std::vector<OpRow>& ops) {
  double balance = 0;
  for (const OpRow& op : ops) {
    if (op.total.activity == Activity::kCompute)
      balance += op.per_step.value_or(0) * (op.key.category == "kernel" ? 1 : -1);
  }
  return balance > 0;
}

}  // namespace

Unchecked FindUnfusedOps(JobFacts& job) {
  double time = 0;
  double saving = 0;
  std::map<std::string, double> by_name;
  for (const OpRow& op : job.ops) {
    if (op.total.activity != Activity::kCompute || SavingOf(op) == 0) continue;
    time += op.per_step.value_or(0);
    saving += SavingOf(op);
    by_name[op.key.name] += op.per_step.value_or(0);
  }
  const double scale = job.OpTimeScale();
  if (!job.IsNotable(saving * scale))
    return AreMostlyBareKernels(job.ops) ? "most kernels have no operator" : "";

  const std::string top = KeyOfLargest(by_name);
  const std::string evidence = fmt::format(
      "Elementwise ops, copies and reductions take {} a step in kernels of their own, "
      "{} of it in {}. Fusing those that follow each other should save about {}.",
      FormatMs(time * scale), FormatMs(by_name[top] * scale), top, FormatMs(saving * scale));
  const std::string advice =
      "Compile the model or its repeated block with torch.compile, or use fused kernels for norms, "
      "activations and the optimizer (fused=True).";
  job.Add(saving * scale, job.hosts[0], job.hosts[0].cycles[0], {top, evidence, advice});
  // Claim these ops, so that low-utilization does not count a second saving for them.
  for (OpRow& op : job.ops) {
    if (SavingOf(op) > 0) op.total.typical_cost.roof_ms = op.total.typical_cost.roofed_ms;
  }
  return {};
}

}  // namespace stepscope::diagnosis
