#include "trace/sensor.h"

#include <algorithm>

namespace stepscope {

std::optional<double> Sensor::MeanIn(TimeRange range) const {
  double sum = 0;
  double covered = 0;
  auto reading = std::ranges::partition_point(
      readings, [&](auto& each) { return each.time.end <= range.start; });
  for (; reading != readings.end() && reading->time.start < range.end; ++reading) {
    const double length =
        ToMs(std::min(reading->time.end, range.end) - std::max(reading->time.start, range.start));
    sum += reading->value * length;
    covered += length;
  }
  return covered > 0 ? std::optional(sum / covered) : std::nullopt;
}

}  // namespace stepscope
