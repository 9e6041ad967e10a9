#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/picos.h"

namespace stepscope {

// A device's readings of its power, its temperature or the share of its cycles that it skipped.
struct Sensor {
  enum class Kind : uint8_t { kPower, kTemperature, kThrottle };
  struct Reading {
    TimeRange time;    // One that was logged as an instant lasts until the next.
    double value = 0;  // In watts, degrees Celsius or percent.
  };

  uint32_t device = 0;  // A DeviceId.
  std::string name;
  Kind kind = Kind::kPower;
  std::vector<Reading> readings;  // In order of time.

  // The mean of the readings within the range, weighted by their lengths.
  std::optional<double> MeanIn(TimeRange range) const;
};

}  // namespace stepscope
