#pragma once

#include <array>
#include <string>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// FLOPs per second, by Precision. Zero is unknown.
using Rates = std::array<double, kPrecisions>;

// A row of python/stepscope/peaks.csv, which the SDK reads too. Zero is unknown.
struct DeviceModel {
  std::vector<std::string> names;
  int capability = 0;
  double cores = 0;
  double memory_bytes = 0;
  Rates flops{};
  double bandwidth = 0;

  double flops_16_bit() const { return flops[static_cast<size_t>(Precision::k16Bit)]; }
};

// The first model with a name whose words are all in the device's name, or null.
const DeviceModel* ModelNamed(const Device& device);
// The models that match a device's capability, cores and memory, for when its name does not help.
std::vector<const DeviceModel*> ModelsLike(const Hardware& hardware);

}  // namespace stepscope
