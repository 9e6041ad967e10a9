#pragma once

#include "analysis/peaks.h"

namespace stepscope {

// Where work nests, a cost must count at one level only.
enum class CostLevel : uint8_t {
  kOwn,
  kInChildren,  // A loop or call, whose body is listed itself.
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

  static CostTotal Of(const Trace& trace, const Label& label, const Peaks& peaks,
                      int64_t executions, PicoSum time);
  void Add(const CostTotal& more, double weight = 1);
  std::optional<double> Efficiency() const {
    return roofed_ms > 0 ? std::optional(roof_ms / roofed_ms) : std::nullopt;
  }
  std::optional<double> Saving() const {
    return roofed_ms > 0 ? std::optional(std::max(0.0, roofed_ms - roof_ms)) : std::nullopt;
  }
};

// Of a peak per second, which is zero if unknown.
std::optional<double> Utilization(std::optional<double> amount, double ms, double peak);

}  // namespace stepscope
