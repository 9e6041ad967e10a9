#include "trace/cost.h"

#include <array>

namespace stepscope {

Precision PrecisionOfWidth(double bytes_per_element) {
  if (bytes_per_element <= 1) return Precision::k8Bit;
  if (bytes_per_element == 4) return Precision::k32Bit;
  return bytes_per_element >= 8 ? Precision::k64Bit : Precision::k16Bit;
}

std::string_view NameOf(Precision precision) {
  constexpr std::array kNames{"", "8-bit", "16-bit", "32-bit", "64-bit"};
  return kNames[static_cast<size_t>(precision)];
}

// A fused kernel skips the masked half of a causal square, and its gradient makes the scores again.
double AttentionFlops(const Attention& attention) {
  const auto& [heads, queries, keys, key_width, value_width, causal, backward] = attention;
  const double scores = heads * queries * keys / (causal && queries == keys ? 2 : 1);
  return 2 * scores * (backward ? 3 * key_width + 2 * value_width : key_width + value_width);
}

}  // namespace stepscope
