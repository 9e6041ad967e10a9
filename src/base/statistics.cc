#include "base/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stepscope {

double Mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

std::optional<double> Deviation(std::span<const double> values) {
  if (values.size() < 2) return std::nullopt;
  const double mean = Mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

double MedianInPlace(std::span<double> values) {
  // Equal values are common, because most classes of a step's breakdown are zero in every step.
  if (std::equal(values.begin() + 1, values.end(), values.begin())) return values[0];
  const auto middle = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  if (values.size() % 2 == 1) return *middle;
  return (*std::max_element(values.begin(), middle) + *middle) / 2;
}

std::optional<double> Median(std::vector<double> values) {
  return values.empty() ? std::nullopt : std::optional(MedianInPlace(values));
}

std::optional<double> Percentile(std::vector<double> values, double share) {
  if (values.empty()) return std::nullopt;
  const double rank = std::ceil(share * static_cast<double>(values.size()) - 1e-9);
  const auto chosen = values.begin() + static_cast<ptrdiff_t>(std::max(rank, 1.0)) - 1;
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

Statistics Describe(const std::vector<double>& values) {
  if (values.empty()) return {};
  return {.median = Median(values),
          .mean = Mean(values),
          .min = *std::min_element(values.begin(), values.end()),
          .max = *std::max_element(values.begin(), values.end()),
          .deviation = Deviation(values)};
}

double NoiseOfMedian(const std::vector<double>& samples) {
  // These turn a median deviation into a standard deviation, and a mean's error into a median's.
  constexpr double kForANormalDistribution = 1.4826 * 1.2533;
  if (samples.empty()) return 0;
  const double median = *Median(samples);
  std::vector<double> deviations = samples;
  for (double& sample : deviations) sample = std::abs(sample - median);
  return kForANormalDistribution * MedianInPlace(deviations) /
         std::sqrt(static_cast<double>(samples.size()));
}

}  // namespace stepscope
