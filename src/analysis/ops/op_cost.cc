#include "analysis/ops/op_cost.h"

#include <algorithm>

namespace stepscope {
namespace {

// A GPU that boosts its clock can pass its published peak, but by less than this.
constexpr double kBeyondAnyBoost = 1.2;
// Sums of many rates at exactly a peak may pass it by a rounding error.
constexpr double kWholePeak = 1 + 1e-9;

// Transfers have no roof. A link or a copy engine limits their speed, and an asynchronous one's
// event is shorter than the transfer.
bool IsTransfer(const Label& label, const Op& op) {
  const bool copies = label.activity == Activity::kCopy && label.role != Role::kOperator &&
                      op.program == kNone && op.category == "copy";
  return copies || label.activity == Activity::kCommunication ||
         label.activity == Activity::kInput || op.is_async_part();
}

// Whether an operator leaves its work to one that it calls. The inner one either does the same work
// under another name, or handles one tensor of a list and alone records that tensor's type.
bool Delegates(const Cost& outer, const Cost& inner) {
  return inner.flops && (outer.untyped_elements || outer == inner);
}

std::optional<double> RateOf(std::optional<double> amount, double ms, double doubted_ms) {
  return amount && doubted_ms <= ms / 2 ? Known(*amount / (ms / 1e3)) : std::nullopt;
}

std::optional<double> ShareOf(std::optional<double> rate, double peak) {
  return rate && *rate <= peak * kWholePeak ? Known(*rate / peak) : std::nullopt;
}

}  // namespace

Cost CostOf(const Trace& trace, const Label& label) {
  Cost cost = trace.ops[label.op].cost;
  if (!cost.untyped_elements) return cost;
  const double blocks = cost.per_block ? label.shape.grid[0] : 1;
  if (cost.per_block && (blocks == 0 || label.element_bytes == 0)) return {};
  cost.flops = cost.flops.value_or(0) * blocks;
  if (label.element_bytes > 0) cost.bytes = *cost.untyped_elements * blocks * label.element_bytes;
  return cost;
}

CostLevels::CostLevels(const Trace& trace, const Work& work)
    : levels_(work.parent.size(), CostLevel::kOwn) {
  for (size_t item = 0; item < levels_.size(); ++item) {
    const uint32_t parent = work.parent[item];
    const OpId outer = parent == kNone ? kNone : trace.label(work.event[parent]).op;
    if (outer == kNone) continue;
    const Cost& cost = trace.ops[outer].cost;
    const OpId inner = trace.label(work.event[item]).op;
    const bool inherited = levels_[parent] == CostLevel::kInParent;
    const bool delegated = !inherited && inner != kNone && work.BeginsOp(item) &&
                           Delegates(cost, trace.ops[inner].cost);
    if (trace.ops[outer].program != kNone || delegated) {
      levels_[parent] = CostLevel::kInChildren;
    } else if (inherited || (cost.flops && !cost.untyped_elements)) {
      levels_[item] = CostLevel::kInParent;
    }
  }
}

CostTotal CostTotal::Of(const Trace& trace, const Label& label, const Peaks& peaks,
                        int64_t executions, PicoSum time) {
  const Op& op = trace.ops[label.op];
  const Cost cost = CostOf(trace, label);
  const std::optional<double>& bytes = cost.bytes;
  const auto count = static_cast<double>(executions);
  CostTotal total;
  if (cost.flops) total.flops = *cost.flops * count;
  if (bytes && (op.cost.bytes || executions > 0)) total.bytes = *bytes * count;
  total.main_memory_bytes = cost.main_memory_bytes.value_or(bytes.value_or(0)) * count;
  if (IsTransfer(label, op)) return total;
  total.working_ms = ToMs(time);
  if (cost.precision >= Precision::k32Bit) total.wide_product_ms = ToMs(time);
  const double peak = peaks.Flops(peaks.RoofOf(cost.precision));
  // Anything but a product is most likely bound by its bytes, and has no roof without them.
  const bool has_roof = cost.flops && (bytes || cost.precision != Precision::kNoProduct);
  if (!has_roof || peak == 0 || peaks.bandwidth == 0) return total;
  total.roofed_ms = ToMs(time);
  total.compute_ms = *total.flops / peak * 1e3;
  total.memory_ms = total.main_memory_bytes / peaks.bandwidth * 1e3;
  total.roof_ms = std::max(total.compute_ms, total.memory_ms);
  return total;
}

void CostTotal::Add(const CostTotal& more, double weight) {
  if (more.flops) flops = flops.value_or(0) + *more.flops * weight;
  if (more.bytes) bytes = bytes.value_or(0) + *more.bytes * weight;
  for (double CostTotal::*part :
       {&CostTotal::main_memory_bytes, &CostTotal::roofed_ms, &CostTotal::compute_ms,
        &CostTotal::memory_ms, &CostTotal::roof_ms, &CostTotal::working_ms, &CostTotal::refuted_ms,
        &CostTotal::doubted_flops_ms, &CostTotal::doubted_bytes_ms,
        &CostTotal::above_16_bit_peak_ms, &CostTotal::wide_product_ms})
    this->*part += more.*part * weight;
}

CostDoubt CostTotal::Check(const Cost& cost, const Peaks& peaks) const {
  if (working_ms == 0) return {};
  const double seconds = working_ms / 1e3;
  const auto exceeds = [&](double amount, double peak) {
    return peak > 0 && amount / seconds > peak * kWholePeak;
  };
  const double peak = peaks.Flops(peaks.RoofOf(cost.precision));
  // A library may multiply in fewer bits than its inputs have, or take a shortcut such as
  // Winograd's. Then the FLOPs are right, although the roof is not.
  const bool stated = cost.basis == Basis::kStated;
  const double ceiling =
      peak > 0 && !stated ? std::max(peak, peaks.flops_16_bit()) : std::ranges::max(peaks.flops);
  // An estimated or stated cost is believed only if it gives the op a plausible efficiency.
  const bool unconfirmed =
      cost.basis != Basis::kCounted && Efficiency().value_or(1) < kLowEfficiency;
  const bool incomplete = !flops || (!bytes && peak > 0);
  // A cost that comes from the grid is far too high if each block handles only a tiny tensor.
  const bool overstated = cost.per_block && exceeds(main_memory_bytes, peaks.bandwidth);
  if (overstated || exceeds(flops.value_or(0), kBeyondAnyBoost * ceiling) ||
      (stated && (unconfirmed || incomplete)))
    return {true, true, true};
  CostDoubt doubt{.flop_rate = exceeds(flops.value_or(0), peak) ||
                               (unconfirmed && cost.precision != Precision::kNoProduct),
                  .byte_rate = unconfirmed};
  doubt.passes_16_bit_peak = !doubt.flop_rate && exceeds(flops.value_or(0), peaks.flops_16_bit());
  if (exceeds(main_memory_bytes, peaks.bandwidth)) {
    doubt.byte_rate = true;
    doubt.main_memory_share = peaks.bandwidth * seconds / main_memory_bytes;
  }
  return doubt;
}

void CostTotal::DropDoubted(const CostDoubt& doubt) {
  if (doubt.refuted) *this = {.working_ms = working_ms, .refuted_ms = working_ms};
  if (doubt.flop_rate) doubted_flops_ms = working_ms;
  if (doubt.byte_rate) doubted_bytes_ms = working_ms;
  if (doubt.passes_16_bit_peak) above_16_bit_peak_ms = working_ms;
  if (doubt.flop_rate || doubt.byte_rate) roofed_ms = roof_ms = 0;
  main_memory_bytes *= doubt.main_memory_share;
}

std::optional<double> CostTotal::FlopRate(double ms) const {
  return RateOf(flops, ms, doubted_flops_ms);
}

std::optional<double> CostTotal::ByteRate(double ms) const {
  return bytes ? RateOf(main_memory_bytes, ms, doubted_bytes_ms) : std::nullopt;
}

std::optional<double> CostTotal::FlopUtilization(double ms, const Peaks& peaks) const {
  return ShareOf(FlopRate(ms), peaks.flops_16_bit());
}

std::optional<double> CostTotal::BandwidthUtilization(double ms, const Peaks& peaks) const {
  return ShareOf(ByteRate(ms), peaks.bandwidth);
}

}  // namespace stepscope
