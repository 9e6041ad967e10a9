#pragma once

#include "analysis/analysis.h"
#include "analysis/ops/device_models.h"

namespace stepscope {

// One device's peak rates, per second. Zero is unknown.
struct Peaks {
  // 8-bit integers have a rate of their own only where the device also has FP8, at another rate.
  Rates flops{};
  double bandwidth = 0;
  std::string source;
  bool lacks_fp8 = false;

  double Flops(Precision precision) const { return flops[static_cast<size_t>(precision)]; }
  // The precision whose peak limits a matrix product of such inputs.
  Precision RoofOf(Precision inputs) const;
  // Utilisation is a share of this peak.
  double flops_16_bit() const { return Flops(Precision::k16Bit); }
};

extern const Option<double> kPeakFlopsOption;
extern const Option<double> kPeakBandwidthOption;

// Takes a device's peaks from those two options, else from the profile, else from the table of
// models.
class PeakFinder {
 public:
  PeakFinder() = default;
  explicit PeakFinder(const Request& request);

  // The peaks of the trace's first device with work.
  Peaks Of(const Trace& trace) const;

 private:
  std::optional<double> flops_;
  std::optional<double> bandwidth_;
};

}  // namespace stepscope
