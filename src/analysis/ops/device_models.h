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

  double headline() const { return flops[static_cast<size_t>(Precision::k16Bit)]; }
};

// The first row that has a name whose words are all in the device's, or null.
const DeviceModel* ModelNamed(const Device& device);
// The rows that a device with no telling name could be, by its capability, cores and memory.
std::vector<const DeviceModel*> ModelsLike(const Hardware& hardware);

}  // namespace stepscope
