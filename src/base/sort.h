#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace stepscope {

// Merges adjacent sorted segments in pairs until one is left. `bounds` holds the offset at which
// each segment starts, followed by the offset at which the last one ends.
template <typename Iterator, typename Less>
void MergeSortedRuns(Iterator first, std::vector<size_t> bounds, Less less) {
  while (bounds.size() > 2) {
    std::vector<size_t> merged;
    for (size_t i = 0; i + 1 < bounds.size(); i += 2) {
      merged.push_back(bounds[i]);
      if (i + 2 == bounds.size()) break;
      // Leave out the elements at both ends that are already in their final place.
      const Iterator middle = first + bounds[i + 1];
      const Iterator from = std::upper_bound(first + bounds[i], middle, *middle, less);
      std::inplace_merge(from, middle,
                         std::lower_bound(middle, first + bounds[i + 2], middle[-1], less), less);
    }
    merged.push_back(bounds.back());
    bounds = std::move(merged);
  }
}

// A stable sort that is fast on the order in which profilers write events: a few long sorted
// segments, in which an event may come a few places late.
template <typename Iterator, typename Less>
void SortNearlySorted(Iterator first, Iterator last, Less less) {
  constexpr std::ptrdiff_t kReach = 32;
  std::vector<size_t> bounds{0};
  for (Iterator segment = first, next = first; next != last; ++next) {
    if (next == segment || !less(*next, next[-1])) continue;
    if (next - segment > kReach && less(*next, next[-kReach - 1])) {
      bounds.push_back(next - first);
      segment = next;
    } else {
      std::rotate(std::upper_bound(next - std::min(kReach, next - segment), next, *next, less),
                  next, next + 1);
    }
  }
  bounds.push_back(last - first);
  MergeSortedRuns(first, std::move(bounds), less);
}

}  // namespace stepscope
