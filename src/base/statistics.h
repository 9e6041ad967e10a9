#pragma once

#include <optional>
#include <span>
#include <vector>

namespace stepscope {

// All null for no values.
struct Statistics {
  std::optional<double> median;
  std::optional<double> mean;
  std::optional<double> min;
  std::optional<double> max;
  std::optional<double> deviation;  // Of a sample (n - 1), so null for one value.
};

// There must be some values.
double Mean(std::span<const double> values);
std::optional<double> Deviation(std::span<const double> values);
// Reorders the values, of which there must be some.
double MedianInPlace(std::span<double> values);
std::optional<double> Median(std::vector<double> values);
// The smallest value that this share of them does not exceed.
std::optional<double> Percentile(std::vector<double> values, double share);
Statistics Describe(const std::vector<double>& values);

}  // namespace stepscope
