#include <algorithm>
#include <map>

#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {
namespace {

// The mean time in a step that fusion would save of an op.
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

Unchecked FindUnfusedOps(Case& in) {
  HostFacts& host = in.hosts[0];
  double compute = 0;
  double time = 0;
  double saving = 0;
  std::map<std::string, double> by_name;
  for (const OpRow& op : in.ops) {
    if (op.total.activity != Activity::kCompute) continue;
    compute += op.per_step.value_or(0);
    if (SavingOf(op) == 0) continue;
    time += op.per_step.value_or(0);
    saving += SavingOf(op);
    by_name[op.key.name] += op.per_step.value_or(0);
  }
  // Ops that run side by side add up to more than the time that they take.
  const double scale = std::min(1.0, Loss::Of(host, kCompute).mean / compute);
  if (!in.IsNotable(saving * scale))
    return AreMostlyBareKernels(in.ops) ? "most kernels have no operator" : "";

  const auto& [top, top_time] =
      *std::ranges::max_element(by_name, {}, [](const auto& entry) { return entry.second; });
  Finding finding{
      {},
      in.IsHigh(saving * scale),
      saving * scale,
      top,
      fmt::format("Elementwise ops, copies and reductions take {} a step in kernels of their own, "
                  "{} of it in {}. Fusing those that follow each other should save about {}.",
                  FormatMs(time * scale), FormatMs(top_time * scale), top,
                  FormatMs(saving * scale)),
      "Compile the model or its repeated block with torch.compile, or use fused kernels for norms, "
      "activations and the optimizer (fused=True)."};
  finding.PointAt(host, host.cycles[0]);
  in.findings.push_back(finding);
  // These kernels would be gone, so their distance from the roof is no further gain.
  for (OpRow& op : in.ops) {
    if (SavingOf(op) > 0) op.total.typical_cost.roof_ms = op.total.typical_cost.roofed_ms;
  }
  return {};
}

}  // namespace stepscope::diagnosis
