#include <fmt/format.h>

#include <map>

#include "analysis/common/names.h"
#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {
namespace {

// A CPU's libraries need their own layouts, so only about this share of reformatting can be
// avoided.
constexpr double kAvoidableOnCpu = 0.5;

// The share of the op's time that fusion would save. An op that only reformats would vanish, since
// its neighbour could read or write that form itself.
double SavedShare(const OpRow& op, DeviceKind device) {
  if (op.per_step.value_or(0) == 0 || op.total.activity == Activity::kCommunication) return 0;
  if (op.total.reformat != Reformat::kNone) return device == DeviceKind::kCpu ? kAvoidableOnCpu : 1;
  return ToMs(op.total.typical_unfused) / ToMs(op.total.in_typical_steps);
}

// Kernels that no operator launched, as in a CUDA graph, do not say what they do.
bool AreMostlyBareKernels(const std::vector<OpRow>& ops) {
  double balance = 0;
  for (const OpRow& op : ops) {
    const bool is_bare = op.key.program.name.empty() && op.key.framework_op.empty();
    if (op.total.activity == Activity::kCompute)
      balance += op.per_step.value_or(0) * (is_bare ? 1 : -1);
  }
  return balance > 0;
}

struct Tally {
  double time = 0;
  double saving = 0;
  double copying = 0;  // The part of the saving that the breakdown counts as copies.
  double bytes = 0;
  double launches = 0;  // Both of these are over the whole capture.
  double all_launches = 0;
  std::map<std::string, double> by_name;
  RepeatedScopes by_module;
  std::map<Reformat, double> by_reformat;
  std::vector<std::pair<const OpRow*, double>> shares;
};

Tally TallyOps(const JobFacts& job) {
  Tally tally;
  const double scale = job.OpTimeScale();
  for (const OpRow& op : job.ops) {
    tally.all_launches += static_cast<double>(op.total.kernels);
    const double share = SavedShare(op, job.hosts[0].device_kind);
    if (share == 0) continue;
    const double time = op.per_step.value_or(0) * scale;
    tally.shares.emplace_back(&op, share);
    const double own = TimeOf(op, op.total.activity) * scale;
    tally.time += own;
    tally.saving += time * share;
    tally.copying += op.total.activity == Activity::kCopy && op.total.reformat != Reformat::kNone
                         ? time * share
                         : 0;
    tally.bytes += op.total.typical_cost.bytes.value_or(0) * share * op.per_step.value_or(0) /
                   ToMs(op.total.in_typical_steps);
    if (op.key.program.name.empty())
      tally.launches += static_cast<double>(op.total.kernels) * share;
    tally.by_name[op.key.name] += own;
    if (!op.key.scope.empty()) tally.by_module.Add(op.key.scope, time * share);
    tally.by_reformat[op.total.reformat] += own;
  }
  return tally;
}

// "Reshapes (2 ms) and layout copies (1 ms)".
std::string ListKinds(const Tally& tally) {
  constexpr std::array kNames{"chains of elementwise ops, casts and copies", "reshapes",
                              "layout copies", "casts",
                              "casts back to 16 bits of values that were widened from them"};
  std::vector<std::string> kinds;
  for (const auto& [reformat, time] : tally.by_reformat) {
    kinds.emplace_back(kNames[static_cast<size_t>(reformat)]);
    if (tally.by_reformat.size() > 1) kinds.back() += fmt::format(" ({})", FormatMs(time));
  }
  std::string list = fmt::format("{}", fmt::join(kinds, ", "));
  list[0] = static_cast<char>(list[0] - 'a' + 'A');
  return list;
}

std::string Advise(const HostFacts& host, const Tally& tally) {
  const Reformat most = KeyOfLargest(tally.by_reformat);
  if (most == Reformat::kCast || most == Reformat::kRoundTrip)
    return "Keep those values in one type, or cast inside the op that needs it, as with "
           "preferred_element_type.";
  if (most != Reformat::kNone)
    return "XLA could not fold these into their neighbours. Keep arrays in the shape and order "
           "that "
           "the next op needs, and look at them with `stepscope hlo`.";
  return fmt::format(
      "{}, or use fused kernels for norms, activations and the optimizer.",
      host.setup.compiles
          ? "Compile this part too, and look for graph breaks with TORCH_LOGS=graph_breaks"
          : "Compile the model or its repeated block with torch.compile");
}

}  // namespace

Doubt FindUnfusedOps(JobFacts& job) {
  Tally tally = TallyOps(job);
  if (!job.IsNotable(tally.saving))
    return {AreMostlyBareKernels(job.ops) ? "most kernels have no operator" : ""};

  const HostFacts& host = job.hosts[0];
  const std::string top = KeyOfLargest(tally.by_name);
  const auto modules = tally.by_module.LongestFirst();
  const std::string module = modules.empty() ? "" : modules[0].first;
  std::string evidence = fmt::format(
      "{} take {} as ops of their own, {} of it in {}. Fusing them would save about {} of the "
      "device's time",
      ListKinds(tally), job.PerStep(tally.time), FormatMs(tally.by_name[top]), ShortName(top),
      FormatMs(tally.saving));
  if (tally.bytes > 0)
    evidence += fmt::format(" and {} of memory traffic", FormatValue(tally.bytes, Unit::kBytes));
  if (!module.empty())
    evidence += fmt::format(", most of all in {} ({})", module, FormatMs(modules[0].second));
  Finding& finding = job.Add(tally.saving, host, host.cycles[0],
                             {module.empty() ? top : module,
                              evidence + '.',
                              Advise(host, tally),
                              {{"ops_ms", tally.time}}});
  if (tally.bytes > 0) finding.measurements.push_back({"saved_bytes", tally.bytes, Unit::kBytes});
  job.SpeedUp(tally.shares);
  // A host that runs ops one by one has fewer kernels to launch, too.
  if (tally.launches > 0) finding.fix.change.launching = 1 - tally.launches / tally.all_launches;
  job.fix = nullptr;
  for (size_t i = 0; i < job.hosts.size(); ++i) {
    for (Cycle& cycle : job.hosts[i].cycles) job.Take(i, cycle, kCopy, tally.copying);
  }
  // Claim these ops, so that low-utilization does not count a second saving for them.
  for (OpRow& op : job.ops) {
    if (SavedShare(op, host.device_kind) > 0)
      op.total.typical_cost.roof_ms = op.total.typical_cost.roofed_ms;
  }
  return {};
}

}  // namespace stepscope::diagnosis
