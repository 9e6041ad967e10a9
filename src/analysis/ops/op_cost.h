#pragma once

#include "analysis/ops/peaks.h"

namespace stepscope {

// Under this share of its roof, an op is slow or its cost is wrong.
constexpr double kFarUnderTheRoof = 0.3;

// Where work nests, a cost must count at one level only.
enum class CostLevel : uint8_t {
  kOwn,
  kInChildren,  // A loop, call or operator whose work is listed itself.
  kInParent,    // Run by an operator that has a cost.
};

class CostLevels {
 public:
  CostLevels(const Trace& trace, const Work& work);
  CostLevel operator[](size_t item) const {
    return levels_.empty() ? CostLevel::kOwn : levels_[item];
  }

 private:
  std::vector<CostLevel> levels_;
};

// The cost that an event with this label adds, with what only a kernel can tell filled in.
Cost CostOf(const Trace& trace, const Label& label);
// Whether the item adds that. Most ops' costs count once, at the first of their kernels.
inline bool AddsCost(const Trace& trace, const Work& work, size_t item) {
  if (work.begins_op[item]) return true;
  const OpId op = trace.label(work.event[item]).op;
  return op != kNone && trace.ops[op].cost.per_block;
}

// What an op's measured time says against its cost.
struct Doubt {
  bool refuted = false;  // The cost is wrong, or may be far out, and counts as unknown.
  bool flop_rate = false;
  bool byte_rate = false;
  bool passes_headline = false;  // Rightly, in 8 or 4 bits.
  double main_memory_share = 1;  // The most of its bytes that main memory had the time to serve.
};

// The cost of some executions, and the least time that they could take.
struct CostTotal {
  std::optional<double> flops;
  std::optional<double> bytes;
  double main_memory_bytes = 0;
  // Of the executions that have a roof: their time, and what each limit alone would allow.
  double roofed_ms = 0;
  double compute_ms = 0;
  double memory_ms = 0;
  double roof_ms = 0;
  // The time of the executions that are not transfers, and of those with each kind of Doubt.
  double working_ms = 0;
  double refuted_ms = 0;
  double doubted_flops_ms = 0;
  double doubted_bytes_ms = 0;
  double above_headline_ms = 0;
  double wide_product_ms = 0;  // In products of 32 or 64 bits.

  static CostTotal Of(const Trace& trace, const Label& label, const Peaks& peaks,
                      int64_t executions, PicoSum time);
  void Add(const CostTotal& more, double weight = 1);

  // This total must be of one op, with all of its kernels.
  Doubt Check(const Cost& cost, const Peaks& peaks) const;
  void Withhold(const Doubt& doubt);

  std::optional<double> Efficiency() const {
    return roofed_ms > 0 ? std::optional(roof_ms / roofed_ms) : std::nullopt;
  }
  std::optional<double> Saving() const {
    return roofed_ms > 0 ? std::optional(std::max(0.0, roofed_ms - roof_ms)) : std::nullopt;
  }
  // Per second, over a time that holds these executions. Null if most of that time is in doubt.
  std::optional<double> FlopRate(double ms) const;
  std::optional<double> ByteRate(double ms) const;
  // The same as shares of the 16-bit peak and of the bandwidth. Null above 1.
  std::optional<double> FlopUtilization(double ms, const Peaks& peaks) const;
  std::optional<double> BandwidthUtilization(double ms, const Peaks& peaks) const;
};

}  // namespace stepscope
