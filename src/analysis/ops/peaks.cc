#include "analysis/ops/peaks.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace stepscope {
namespace {

// A rate that the profile states replaces the table's only if they are further apart than this.
// Runtimes round differently from version to version, and one device should have one peak.
constexpr double kSameRate = 0.1;
// A device with at most this share of its model's cores is a partition of one.
constexpr double kLargestPartition = 0.6;
// MIG hands out a GPU's memory, and its bandwidth with it, in eighths.
constexpr double kMigMemorySlices = 8;

struct Architecture {
  bool amd;
  int capability;
  Rates per_core_and_cycle;
};

// Only architectures whose models all do the same work in a clock cycle are listed. Others, such as
// NVIDIA's 8.6, 8.9 and 9.0, include models with slower matrix units.
constexpr std::array<Architecture, 6> kArchitectures{{
    {false, 70, {128, 0, 1024, 0, 1024, 128, 64}},
    {false, 80, {128, 8192, 4096, 0, 2048, 1024, 128}},
    {false, 100, {256, 32768, 16384, 16384, 8192, 4096, 128}},
    {true, 90, {128, 1024, 1024, 0, 1024, 256, 256}},
    {true, 94, {256, 0, 4096, 4096, 2048, 1024, 256}},
    {true, 95, {256, 16384, 8192, 8192, 4096, 256, 128}},
}};

Rates Scaled(Rates rates, double factor) {
  for (double& rate : rates) rate *= factor;
  return rates;
}

bool AreSame(double rate, double other) { return std::abs(rate - other) <= kSameRate * other; }

Peaks FromCoresAndClock(const Hardware& hardware) {
  for (const auto& [amd, capability, rates] : kArchitectures) {
    if (amd == hardware.amd && capability == hardware.capability &&
        hardware.cores * hardware.clock_hz > 0)
      return {Scaled(rates, hardware.cores * hardware.clock_hz), 0,
              "the profile's cores and clock"};
  }
  return {};
}

// Guesses the model of a device that is called "AMD Radeon Graphics", or nothing. Where several
// models fit and their peaks differ, only the clock can tell them apart.
const DeviceModel* GuessModel(const Hardware& hardware) {
  const std::vector<const DeviceModel*> models = ModelsLike(hardware);
  if (models.empty()) return nullptr;
  const double clocked = FromCoresAndClock(hardware).flops_16_bit();
  const auto distance = [&](const DeviceModel* model) {
    return std::pair(std::abs(model->flops_16_bit() - clocked),
                     std::abs(model->bandwidth - hardware.bandwidth));
  };
  const bool agree = std::ranges::all_of(models, [&](const DeviceModel* model) {
    return model->flops_16_bit() == models[0]->flops_16_bit();
  });
  return agree || clocked > 0 ? *std::ranges::min_element(models, {}, distance) : nullptr;
}

// The share of the GPU's memory that a slice such as "MIG 3g.40gb" has, or zero if unknown.
double MigMemoryShare(std::string_view name, const DeviceModel& model) {
  const double bytes = ParseNumber<double>(Before(AfterLast(name, "g."), "gb")).value_or(0) * 1e9;
  if (!Known(bytes) || model.memory_bytes == 0) return 0;
  return std::min(1.0,
                  std::round(kMigMemorySlices * bytes / model.memory_bytes) / kMigMemorySlices);
}

// A recorded bandwidth is of no use here, since it may be that of the whole GPU.
Peaks OfPartition(const Device& device, const DeviceModel& model) {
  if (device.hardware.cores == 0 || model.cores == 0) return {};
  return {Scaled(model.flops, device.hardware.cores / model.cores),
          model.bandwidth * MigMemoryShare(device.model, model),
          fmt::format("the table's {}, for {} of its {} cores", model.names[0],
                      device.hardware.cores, model.cores)};
}

Peaks PeaksOf(const Device& device) {
  const Hardware& hardware = device.hardware;
  const DeviceModel* named = ModelNamed(device);
  const bool partition =
      named != nullptr &&
      (Contains(device.model, "MIG") ||
       (hardware.cores > 0 && hardware.cores <= kLargestPartition * named->cores));
  if (partition) return OfPartition(device, *named);

  const DeviceModel* model = named ? named : GuessModel(hardware);
  Peaks peaks = model ? Peaks{model->flops, model->bandwidth,
                              fmt::format("the table's {}{}", model->names[0],
                                          named ? "" : ", going by its cores and memory")}
                      : FromCoresAndClock(hardware);
  // A TPU's profile knows whether a device is a whole chip or one of its cores.
  if (hardware.matrix_flops > 0 && !AreSame(hardware.matrix_flops, peaks.flops_16_bit())) {
    peaks.flops = peaks.flops_16_bit() > 0
                      ? Scaled(peaks.flops, hardware.matrix_flops / peaks.flops_16_bit())
                      : Scaled({1, 0, 0, 0, 1, 1, 0}, hardware.matrix_flops);
    peaks.source = "the profile";
  }
  // ROCm reports half of the bandwidth of the MI300 and its successors.
  constexpr int kMi300 = 94;
  constexpr double kLeastTrueBandwidth = 4.5e12;
  const bool halved =
      hardware.amd && hardware.capability >= kMi300 && hardware.bandwidth < kLeastTrueBandwidth;
  const double recorded = hardware.bandwidth * (halved ? 2 : 1);
  if (recorded > 0 && !AreSame(recorded, peaks.bandwidth)) peaks.bandwidth = recorded;
  return peaks;
}

// Most devices have one rate at 8 bits.
void JoinEightBitRates(Peaks& peaks) {
  double& integer = peaks.flops[static_cast<size_t>(Precision::kInt8)];
  double& floating = peaks.flops[static_cast<size_t>(Precision::k8Bit)];
  peaks.lacks_fp8 = floating == 0 && integer > 0;
  if (floating == 0 || floating == integer) floating = std::exchange(integer, 0);
}

}  // namespace

Precision Peaks::RoofOf(Precision inputs) const {
  if (inputs == Precision::kInt8 && Flops(inputs) == 0) return Precision::k8Bit;
  // Such a device widens the inputs first.
  return inputs == Precision::k8Bit && lacks_fp8 ? Precision::k16Bit : inputs;
}

const Option<double> kPeakFlopsOption =
    RateOption("peak-flops", "One device's FLOPs per second, at every precision: 312T or 3.12e14.");
const Option<double> kPeakBandwidthOption =
    RateOption("peak-bandwidth", "One device's memory bandwidth in bytes per second: 1555G.");

PeakFinder::PeakFinder(const Request& request)
    : flops_(request.options.Get(kPeakFlopsOption)),
      bandwidth_(request.options.Get(kPeakBandwidthOption)) {}

Peaks PeakFinder::Of(const Trace& trace) const {
  const auto device = std::ranges::find_if(trace.devices, &Device::times_steps);
  Peaks peaks = device == trace.devices.end() ? Peaks() : PeaksOf(*device);
  if (flops_) {
    peaks.flops.fill(*flops_);
    peaks.source = "--peak-flops";
  }
  JoinEightBitRates(peaks);
  peaks.bandwidth = bandwidth_.value_or(peaks.bandwidth);
  return peaks;
}

}  // namespace stepscope
