#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stepscope {

// The inputs of an op's matrix products, which decide the peak that it is held against.
enum class Precision : uint8_t { kNoProduct, k8Bit, k16Bit, k32Bit, k64Bit };

// Of one execution of an op.
struct Cost {
  std::optional<double> flops;
  std::optional<double> bytes;
  // The part of bytes that is in the device's main memory, where the profile says.
  std::optional<double> main_memory_bytes;
  Precision precision = Precision::kNoProduct;

  bool operator==(const Cost&) const = default;
};

// Formulas carry an unknown as NaN.
inline std::optional<double> Known(double value) {
  return std::isfinite(value) && value >= 0 ? std::optional(value) : std::nullopt;
}

Precision PrecisionOfWidth(double bytes_per_element);
std::string_view NameOf(Precision precision);

struct Attention {
  double heads;  // Over the whole batch.
  double queries;
  double keys;
  double key_width;
  double value_width;
  bool causal;
  bool backward;
};
double AttentionFlops(const Attention& attention);

}  // namespace stepscope
