#include "trace/cost.h"

#include <algorithm>
#include <array>

namespace stepscope {

Precision PrecisionOf(double bytes_per_element, bool integer) {
  if (bytes_per_element < 1) return Precision::k4Bit;
  if (bytes_per_element == 1) return integer ? Precision::kInt8 : Precision::k8Bit;
  if (bytes_per_element == 4) return Precision::k32Bit;
  return bytes_per_element >= 8 ? Precision::k64Bit : Precision::k16Bit;
}

std::string_view NameOf(Precision precision) {
  constexpr std::array<std::string_view, kPrecisions> kNames{
      "", "4-bit", "8-bit integer", "8-bit", "16-bit", "32-bit", "64-bit"};
  return kNames[static_cast<size_t>(precision)];
}

double AttentionMask::Scores(double queries, double keys) const {
  if (std::isnan(queries + keys + before + after)) return NAN;
  // By convention a causal square counts as exactly half.
  if (queries == keys && after == 0 && before >= keys) return queries * keys / 2;
  // The keys that come before each position, summed over the positions before this one.
  const auto keys_before = [&](double position) {
    const double inside = std::clamp(position, 0.0, std::max(keys, 0.0));
    return inside * (inside - 1) / 2 + std::max(0.0, position - keys) * keys;
  };
  // The pairs whose key is less than this far ahead of its query.
  const auto pairs_under = [&](double distance) {
    const double first = (aligns_ends ? keys - queries : 0) + distance;
    return keys_before(first + queries) - keys_before(first);
  };
  const double all = queries + keys;
  return pairs_under(std::min(after, all) + 1) - pairs_under(-std::min(before, all));
}

// The backward pass of a fused attention kernel computes the scores again, so that work counts.
double AttentionFlops(double scores, double key_width, double value_width, bool backward) {
  return 2 * scores * (backward ? 3 * key_width + 2 * value_width : key_width + value_width);
}

}  // namespace stepscope
