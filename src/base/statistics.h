#pragma once

#include <optional>
#include <span>
#include <vector>

namespace stepscope {

// Every field is null if there are no values.
struct Statistics {
  std::optional<double> median;
  std::optional<double> mean;
  std::optional<double> min;
  std::optional<double> max;
  std::optional<double> deviation;  // Of a sample (n - 1), so null for one value.
};

// The values must not be empty.
double Mean(std::span<const double> values);
std::optional<double> Deviation(std::span<const double> values);
// Reorders the values, which must not be empty.
double MedianInPlace(std::span<double> values);
std::optional<double> Median(std::vector<double> values);
// The nearest-rank percentile, for a share between 0 and 1.
std::optional<double> Percentile(std::vector<double> values, double share);
// The standard error of the median, estimated so that outliers do not change it.
double NoiseOfMedian(const std::vector<double>& samples);
Statistics Describe(const std::vector<double>& values);

}  // namespace stepscope
