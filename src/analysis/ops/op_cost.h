#pragma once

#include "analysis/ops/peaks.h"

namespace stepscope {

// An op's cost is its FLOPs and memory traffic. Its roof is the least time that the device's peaks
// allow for that cost, and its efficiency is that time over its measured time. Below this
// efficiency, an op is slow or its cost is wrong.
constexpr double kLowEfficiency = 0.3;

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

// The cost that an event with this label adds. Its kernel's grid and type may be needed to tell.
Cost CostOf(const Trace& trace, const Label& label);
// Whether the item adds its label's cost. Most ops' costs count once, at the first of their
// kernels.
inline bool AddsCost(const Trace& trace, const Work& work, size_t item) {
  if (work.BeginsOp(item)) return true;
  const OpId op = trace.label(work.event[item]).op;
  return op != kNone && trace.ops[op].cost.per_block;
}

// The ways in which an op's cost does not fit its measured time.
struct CostDoubt {
  bool refuted = false;             // The cost is wrong, or may be far out, and counts as unknown.
  bool flop_rate = false;           // The FLOP rate cannot be trusted.
  bool byte_rate = false;           // The memory rate cannot be trusted.
  bool passes_16_bit_peak = false;  // This is valid for a product in 8 or 4 bits.
  double main_memory_share = 1;     // Caches must have served the rest of its bytes.
};

// The cost of some executions, and the least time that they could take.
struct CostTotal {
  std::optional<double> flops;
  std::optional<double> bytes;
  double main_memory_bytes = 0;
  // For the executions that have a roof: their measured time, their least time by FLOPs alone and
  // by memory traffic alone, and the larger of those two.
  double roofed_ms = 0;
  double compute_ms = 0;
  double memory_ms = 0;
  double roof_ms = 0;
  // The time of the executions that are not transfers, and of those with each kind of CostDoubt.
  double working_ms = 0;
  double refuted_ms = 0;
  double doubted_flops_ms = 0;
  double doubted_bytes_ms = 0;
  double above_16_bit_peak_ms = 0;
  double wide_product_ms = 0;  // In products of 32 or 64 bits.

  static CostTotal Of(const Trace& trace, const Label& label, const Peaks& peaks,
                      int64_t executions, PicoSum time);
  void Add(const CostTotal& more, double weight = 1);

  // Compares the cost with the time. This total must be of one op, with all of its kernels.
  CostDoubt Check(const Cost& cost, const Peaks& peaks) const;
  void DropDoubted(const CostDoubt& doubt);

  std::optional<double> Efficiency() const {
    return roofed_ms > 0 ? std::optional(roof_ms / roofed_ms) : std::nullopt;
  }
  std::optional<double> Saving() const {
    return roofed_ms > 0 ? std::optional(std::max(0.0, roofed_ms - roof_ms)) : std::nullopt;
  }
  // Rates per second, in a time that holds these executions. Null if most of it is in doubt.
  std::optional<double> FlopRate(double ms) const;
  std::optional<double> ByteRate(double ms) const;
  // Those rates as shares of the 16-bit peak and of the bandwidth. Null if the share is above 1.
  std::optional<double> FlopUtilization(double ms, const Peaks& peaks) const;
  std::optional<double> BandwidthUtilization(double ms, const Peaks& peaks) const;
};

}  // namespace stepscope
