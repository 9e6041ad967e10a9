#pragma once

#include <algorithm>
#include <cstddef>

namespace stepscope {

// Like std::partition_point, but searches outward from a guess. A good guess saves cache misses.
template <typename Iterator, typename IsBefore>
Iterator PartitionPointNear(Iterator first, Iterator last, Iterator guess, IsBefore is_before) {
  Iterator low = guess;
  Iterator high = guess;
  for (std::ptrdiff_t reach = 2; low != first && !is_before(low[-1]); reach *= 4) {
    high = low - 1;
    low -= std::min<std::ptrdiff_t>(reach, low - first);
  }
  for (std::ptrdiff_t reach = 2; high != last && is_before(*high); reach *= 4) {
    low = high + 1;
    high += std::min<std::ptrdiff_t>(reach, last - high);
  }
  return std::ranges::partition_point(low, high, is_before);
}

}  // namespace stepscope
