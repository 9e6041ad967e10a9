#pragma once

#include <algorithm>
#include <vector>

namespace stepscope {

// Merges sorted runs in pairs, so that many cost little more than two. The bounds include both
// ends.
template <typename Iterator, typename Less>
void MergeSortedRuns(Iterator first, std::vector<size_t> bounds, Less less) {
  while (bounds.size() > 2) {
    std::vector<size_t> merged;
    for (size_t i = 0; i + 1 < bounds.size(); i += 2) {
      merged.push_back(bounds[i]);
      if (i + 2 == bounds.size()) break;
      // What is in place already need not be moved aside.
      const Iterator middle = first + bounds[i + 1];
      const Iterator from = std::upper_bound(first + bounds[i], middle, *middle, less);
      std::inplace_merge(from, middle,
                         std::lower_bound(middle, first + bounds[i + 2], middle[-1], less), less);
    }
    merged.push_back(bounds.back());
    bounds = std::move(merged);
  }
}

// A stable sort for what recorders write: a few long runs, in which an event may come a little
// late.
template <typename Iterator, typename Less>
void SortNearlySorted(Iterator first, Iterator last, Less less) {
  constexpr ptrdiff_t kReach = 32;
  std::vector<size_t> bounds{0};
  for (Iterator run = first, next = first; next != last; ++next) {
    if (next == run || !less(*next, next[-1])) continue;
    if (next - run > kReach && less(*next, next[-kReach - 1])) {
      bounds.push_back(next - first);
      run = next;
    } else {
      std::rotate(std::upper_bound(next - std::min(kReach, next - run), next, *next, less), next,
                  next + 1);
    }
  }
  bounds.push_back(last - first);
  MergeSortedRuns(first, std::move(bounds), less);
}

}  // namespace stepscope
