#pragma once

#include <array>

#include "analysis/analysis.h"

namespace stepscope {

// Of one device, per second. Zero is unknown.
struct Peaks {
  std::array<double, 5> flops{};  // By Precision.
  double bandwidth = 0;
  std::string source;

  double Flops(Precision precision) const { return flops[static_cast<size_t>(precision)]; }
  // What utilisation is quoted against.
  double headline() const { return Flops(Precision::k16Bit); }
};

// The options --peak-flops and --peak-bandwidth, which go before the profile and the table.
class PeakFinder {
 public:
  static std::vector<OptionSpec> WithOptions(std::vector<OptionSpec> others);
  PeakFinder() = default;
  explicit PeakFinder(const Request& request);

  // Of the trace's first device with work.
  Peaks Of(const Trace& trace) const;

 private:
  std::optional<double> flops_;
  std::optional<double> bandwidth_;
};

}  // namespace stepscope
