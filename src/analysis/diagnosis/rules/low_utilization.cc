#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/diagnosis/rule.h"
#include "analysis/diagnosis/rules/server_advice.h"
#include "hlo/framework_name.h"

namespace stepscope::diagnosis {
namespace {

constexpr double kAttainableEfficiency = 0.6;  // What a well-tuned op reaches of its roof.
constexpr double kShortestOpMs = 0.02;  // A shorter kernel cannot fill a device, however tuned.
constexpr double kMuchPadding = 0.25;   // Less is not worth changing a model's shapes for.
constexpr double kSavedBy16Bits = 0.5;  // Matrix units are at least twice as fast in 16 bits.

// The share of a TPU op's result that is padding, from "%name = f32[8,100]{1,0:T(8,128)} ...".
double PaddedShare(std::string_view expression) {
  const size_t open = expression.find('[');
  const std::string_view shape =
      open == std::string_view::npos ? "" : Before(expression.substr(open + 1), "}");
  if (!Contains(shape, ":T(")) return 0;
  const std::vector<std::string_view> sizes = Split(Before(shape, "]"), ',');
  const std::vector<std::string_view> order = Split(Before(AfterLast(shape, "{"), ":"), ',');
  const std::vector<std::string_view> tile = Split(Before(AfterLast(shape, ":T("), ")"), ',');
  double filled = 1;
  for (size_t i = 0; i < std::min(tile.size(), order.size()); ++i) {
    const size_t dimension = ParseNumber<size_t>(order[i]).value_or(SIZE_MAX);
    const double size =
        dimension < sizes.size() ? ParseNumber<double>(sizes[dimension]).value_or(0) : 0;
    const double width = ParseNumber<double>(tile[tile.size() - 1 - i]).value_or(0);
    if (size > 0 && width > 0) filled *= size / (std::ceil(size / width) * width);
  }
  return 1 - filled;
}

enum Waste : uint8_t { kRematerialized, kPadded, kFullPrecision, kUnderRoof, kWastes };

struct Wasted {
  Waste waste;
  double part;   // The share of the op's time that has this waste. Its inputs may vary.
  double share;  // The share of that part that could be saved.
};

// An op counts only under the first kind of waste that fits it.
Wasted WasteOf(const OpRow& op, DeviceKind device) {
  if (hlo::IsRematerialized(op.key.name, op.key.framework_op)) return {kRematerialized, 1, 1};
  const bool product = op.total.precision != Precision::kNoProduct;
  if (const double padded = PaddedShare(op.total.expression); product && padded >= kMuchPadding)
    return {kPadded, 1, padded};
  const CostTotal& cost = op.total.typical_cost;
  if (cost.working_ms == 0) return {kUnderRoof, 0, 0};
  if (device == DeviceKind::kGpu && cost.wide_product_ms > cost.working_ms / 2)
    return {kFullPrecision, cost.wide_product_ms / cost.working_ms, kSavedBy16Bits};
  const double efficiency = cost.Efficiency().value_or(1);
  const bool long_enough =
      ToMs(op.total.self) > kShortestOpMs * static_cast<double>(op.total.count);
  if (efficiency == 0 || efficiency >= kLowEfficiency || !long_enough) return {kUnderRoof, 0, 0};
  return {kUnderRoof, cost.roofed_ms / cost.working_ms, 1 - efficiency / kAttainableEfficiency};
}

struct Tally {
  double time = 0;
  double saving = 0;
  double top_saving = 0;
  const OpRow* top = nullptr;
  std::vector<std::pair<const OpRow*, double>> shares;
};

std::pair<std::string, std::string> Explain(const JobFacts& job, Waste waste, const Tally& tally,
                                            const std::string& place) {
  const HostFacts& host = job.hosts[0];
  const std::string time = job.PerStep(tally.time);
  const CostTotal& cost = tally.top->total.typical_cost;
  switch (waste) {
    case kRematerialized:
      return {fmt::format("Recomputing activations takes {}, most in {}.", time, place),
              "If memory allows, save more of them: choose a lighter checkpoint policy."};
    case kPadded:
      return {
          fmt::format("Matrix products that take {} are a quarter or more padding, most in {}.",
                      time, place),
          "Make their last dimension a multiple of 128, and the one before it a multiple of 8."};
    case kFullPrecision:
      return {fmt::format("Matrix products in 32 or 64 bits take {}, most in {}. In 16 bits the "
                          "matrix units are at least twice as fast.",
                          time, place),
              ByFramework(host, {"Compute in bfloat16 where the model allows.",
                                 host.setup.lacks_tf32
                                     ? "Use torch.autocast with bfloat16 where the model allows, "
                                       "or at least allow TF32."
                                     : "Use torch.autocast with bfloat16 where the model allows.",
                                 "Use the mixed_bfloat16 or mixed_float16 policy.",
                                 "Compute in 16 bits where the model allows."})};
    default:
      return {
          fmt::format("Ops that take {} reach under {:.0f}% of their roof. The "
                      "costliest, {} in {}, reaches {:.0f}% and is bound by {}.",
                      time, kLowEfficiency * 100, ShortName(tally.top->key.name), place,
                      cost.Efficiency().value_or(0) * 100,
                      cost.compute_ms > cost.memory_ms ? "compute" : "memory bandwidth"),
          (ServesOnGpu(host) ? AdviceFor(host, ServerFault::kSlowKernels)
                             : "Give them larger or better aligned shapes, or a fused kernel.") +
              " `stepscope roofline` lists them."};
  }
}

}  // namespace

Doubt FindLowUtilization(JobFacts& job) {
  const HostFacts& host = job.hosts[0];
  std::array<Tally, kWastes> tallies;
  double all = 0;
  double roofed = 0;
  for (const OpRow& op : job.ops) {
    if (op.total.activity != Activity::kCompute) continue;
    all += op.per_step.value_or(0);
    if (const CostTotal& cost = op.total.typical_cost; cost.working_ms > 0)
      roofed += op.per_step.value_or(0) * cost.roofed_ms / cost.working_ms;
    const auto [waste, part, share] = WasteOf(op, host.device_kind);
    const double time = op.per_step.value_or(0) * part;
    Tally& tally = tallies[waste];
    tally.time += time;
    tally.saving += time * share;
    if (time * share > 0) tally.shares.emplace_back(&op, part * share);
    if (time * share > tally.top_saving)
      std::tie(tally.top_saving, tally.top) = std::pair(time * share, &op);
  }
  const double scale = job.OpTimeScale();
  for (size_t waste = 0; waste < kWastes; ++waste) {
    Tally& tally = tallies[waste];
    tally.time *= scale;
    if (!job.IsNotable(tally.saving * scale)) continue;
    const OpKey& top = tally.top->key;
    const std::string subject = top.scope.empty() ? top.name : top.scope;
    const auto [evidence, advice] = Explain(
        job, static_cast<Waste>(waste), tally,
        top.source.empty() ? subject : fmt::format("{} ({})", subject, AfterLast(top.source, "/")));
    Finding& finding = job.Add(tally.saving * scale, host, host.cycles[0],
                               {subject, evidence, advice, {{"ops_ms", tally.time}}});
    job.SpeedUp(tally.shares);
    // Rematerialisation is usually a choice, because it saves memory.
    finding.is_choice = waste == kRematerialized;
  }
  if (roofed > all / 2) return {};  // Most of the compute time was checked.
  if (job.peaks.flops_16_bit() == 0 || job.peaks.bandwidth == 0)
    return {"the device's peaks are unknown"};
  return {roofed > 0 ? "most of the compute time has no known cost" : "no op's cost is known"};
}

}  // namespace stepscope::diagnosis
