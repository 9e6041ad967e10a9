#include "analysis/peaks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stepscope {
namespace {

// Without sparsity, in the order of Precision: vector f32, then matrix units at 8, 16, 32 and 64
// bits. 32 bits means TF32 where there is one; a TPU multiplies f32 in bf16.
using Rates = std::array<double, 5>;

struct Model {
  std::string_view words;  // All must be in the device's name. The first model that fits is taken.
  Rates teraflops;
  double gigabytes_per_second;
};

// From each vendor's data sheet for the product. docs/cost.md says how they were checked.
constexpr std::array<Model, 25> kModels{{
    {"V100 PCIE", {14, 112, 112, 14, 7}, 900},
    {"V100", {15.7, 125, 125, 15.7, 7.8}, 900},
    {"T4", {8.1, 130, 65, 8.1, 0}, 320},
    {"A100 80GB PCIe", {19.5, 624, 312, 156, 19.5}, 1935},
    {"A100 80GB", {19.5, 624, 312, 156, 19.5}, 2039},
    {"A100", {19.5, 624, 312, 156, 19.5}, 1555},
    {"A10", {31.2, 250, 125, 62.5, 0}, 600},
    {"L4", {30.3, 242, 121, 60, 0}, 300},
    {"L40S", {91.6, 733, 362, 183, 0}, 864},
    {"H100 PCIe", {51, 1513, 756, 378, 51}, 2000},
    {"H100 NVL", {60, 1671, 835, 417, 60}, 3900},
    {"H100", {67, 1979, 989.4, 494.7, 67}, 3350},
    {"H200 NVL", {60, 1671, 835, 417, 60}, 4800},
    {"H200", {67, 1979, 989.4, 494.7, 67}, 4800},
    {"B200", {75, 4500, 2250, 1100, 37}, 7700},
    {"GB200", {80, 5000, 2500, 1250, 40}, 8000},
    {"MI250X", {23.9, 191.5, 191.5, 47.9, 47.9}, 1638},  // For each of its two dies.
    {"MI300X", {163.4, 2615, 1307.4, 653.7, 163.4}, 5300},
    {"MI325X", {163.4, 2615, 1307.4, 653.7, 163.4}, 6000},
    {"TPU v4", {275, 275, 275, 275, 0}, 1200},
    {"TPU v5 Lite", {197, 394, 197, 197, 0}, 819},
    {"TPU v5e", {197, 394, 197, 197, 0}, 819},
    {"TPU v5p", {459, 918, 459, 459, 0}, 2765},
    {"TPU v6 Lite", {918, 1836, 918, 918, 0}, 1640},
    {"TPU v6e", {918, 1836, 918, 918, 0}, 1640},
}};

struct Architecture {
  bool amd;
  int capability;
  Rates per_core_and_cycle;
};

constexpr std::array<Architecture, 10> kArchitectures{{
    {false, 70, {128, 1024, 1024, 128, 64}},
    {false, 75, {128, 2048, 1024, 128, 4}},
    {false, 80, {128, 4096, 2048, 1024, 128}},
    {false, 86, {256, 2048, 1024, 512, 4}},
    {false, 89, {256, 2048, 1024, 512, 4}},
    {false, 90, {256, 8192, 4096, 2048, 256}},
    {false, 100, {256, 16384, 8192, 4096, 128}},
    {true, 90, {128, 1024, 1024, 256, 256}},
    {true, 94, {256, 4096, 2048, 1024, 256}},
    {true, 95, {256, 8192, 4096, 256, 128}},
}};

Rates Scaled(Rates rates, double factor) {
  for (double& rate : rates) rate *= factor;
  return rates;
}

const Model* FindModel(const Device& device) {
  std::string name = Lowercase(device.model);
  std::replace_if(
      name.begin(), name.end(), [](char c) { return !IsLower(c) && !IsDigit(c); }, ' ');
  // Not every name gives the size of the memory.
  name = fmt::format(" {} {}", name, device.hardware.memory_bytes > 70e9 ? "80gb " : "");
  for (const Model& model : kModels) {
    const std::vector<std::string_view> words = Split(model.words, ' ');
    if (std::all_of(words.begin(), words.end(),
                    [&](auto word) { return Contains(name, ' ' + Lowercase(word) + ' '); }))
      return &model;
  }
  return nullptr;
}

Peaks PeaksOf(const Device& device) {
  Peaks peaks;
  if (const Model* model = FindModel(device)) {
    peaks = {Scaled(model->teraflops, 1e12), model->gigabytes_per_second * 1e9,
             fmt::format("the table's {}", model->words)};
  }
  const Hardware& hardware = device.hardware;
  const auto* architecture =
      std::find_if(kArchitectures.begin(), kArchitectures.end(), [&](const Architecture& a) {
        return a.amd == hardware.amd && a.capability == hardware.capability;
      });
  if (hardware.matrix_flops > 0) {
    peaks.flops = peaks.headline() > 0
                      ? Scaled(peaks.flops, hardware.matrix_flops / peaks.headline())
                      : Scaled({1, 2, 1, 1, 0}, hardware.matrix_flops);
    peaks.source = "the profile";
  } else if (architecture != kArchitectures.end() && hardware.cores * hardware.clock_hz > 0) {
    peaks.flops = Scaled(architecture->per_core_and_cycle, hardware.cores * hardware.clock_hz);
    peaks.source = "the profile's cores and clock";
  }
  // ROCm reports half of an MI300's bandwidth.
  const bool halved = hardware.amd && hardware.capability == 94 && hardware.bandwidth < 4e12;
  if (hardware.bandwidth > 0) peaks.bandwidth = hardware.bandwidth * (halved ? 2 : 1);
  return peaks;
}

// "312e12", "312T" or "312 TFLOP/s".
std::optional<double> RateOption(const Request& request, std::string_view name) {
  if (!request.options.contains(name)) return std::nullopt;
  const std::string text = request.Text(name);
  const size_t end = std::min(text.find_first_not_of("0123456789.e+"), text.size());
  const size_t unit = text.find_first_not_of(' ', end);
  const size_t prefix =
      unit == std::string::npos ? 0 : std::string_view("GTP").find(text[unit]) + 1;
  const double rate = ParseNumber<double>(text.substr(0, end)).value_or(0) *
                      (prefix == 0 ? 1 : std::pow(1e3, prefix + 2));
  if (!(rate >= 1e6) || !std::isfinite(rate))
    throw UsageError(
        fmt::format("--{} takes a rate per second, such as 312T or 3.12e14, not '{}'", name, text));
  return rate;
}

}  // namespace

std::vector<OptionSpec> PeakFinder::WithOptions(std::vector<OptionSpec> others) {
  others.push_back({"peak-flops", "RATE",
                    "One device's FLOPs per second, at every precision: 312T or 3.12e14."});
  others.push_back({"peak-bandwidth", "RATE", "Its memory's bytes per second: 1555G."});
  return others;
}

PeakFinder::PeakFinder(const Request& request)
    : flops_(RateOption(request, "peak-flops")),
      bandwidth_(RateOption(request, "peak-bandwidth")) {}

Peaks PeakFinder::Of(const Trace& trace) const {
  const auto device = std::find_if(trace.devices.begin(), trace.devices.end(),
                                   [](const Device& d) { return d.times_steps(); });
  Peaks peaks = device == trace.devices.end() ? Peaks() : PeaksOf(*device);
  if (flops_) {
    peaks.flops.fill(*flops_);
    peaks.source = "--peak-flops";
  }
  peaks.bandwidth = bandwidth_.value_or(peaks.bandwidth);
  return peaks;
}

}  // namespace stepscope
