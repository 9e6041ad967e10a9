#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/picos.h"

namespace stepscope {

// A union of time ranges, which answers how much of any window it covers in logarithmic time.
class IntervalSet {
 public:
  IntervalSet() = default;
  // The ranges may overlap and come in any order.
  explicit IntervalSet(std::vector<TimeRange> ranges);

  IntervalSet Union(const IntervalSet& other) const;
  IntervalSet Intersection(const IntervalSet& other) const;
  IntervalSet Without(const IntervalSet& other) const;
  // Like Without, but copies nothing if the two do not overlap.
  void Remove(const IntervalSet& other);
  Picos Covered(TimeRange window) const;
  Picos total() const { return total_; }
  // Sorted, and neither overlapping nor touching.
  std::span<const TimeRange> ranges() const { return ranges_; }

  // The ranges that overlap the window.
  std::span<const TimeRange> Touching(TimeRange window) const;

  // A faster Covered for a sequence of windows in which each lies near the previous one.
  class Cursor {
   public:
    explicit Cursor(const IntervalSet& set, size_t guess = 0) : set_(&set), next_(guess) {}
    Picos Covered(TimeRange window) {
      if (set_->total_ == 0 || !window.exists()) return 0;
      const Picos before = CoveredBefore(window.start);
      return CoveredBefore(window.end) - before;
    }

   private:
    Picos CoveredBefore(Picos time);

    const IntervalSet* set_;
    size_t next_;
    // The latest answer, and the pause between two ranges in which it holds.
    Picos covered_ = 0;
    TimeRange pause_;
  };

 private:
  static constexpr size_t kBlock = 8;

  // The ranges must already be as `ranges` returns them.
  static IntervalSet Ordered(std::vector<TimeRange> ranges);

  std::vector<TimeRange> ranges_;
  std::vector<Picos> covered_before_;  // The first range of each block.
  Picos total_ = 0;
};

// Sets that share no instant, seen as their union without being copied into one.
class DisjointSets {
 public:
  explicit DisjointSets(std::span<const IntervalSet> sets) : sets_(sets) {}

  Picos Covered(TimeRange window) const;
  Picos total() const;
  IntervalSet Gaps(TimeRange window) const;

  // Calls visit(range), in order, for each stretch of the window that no set covers.
  template <typename Visit>
  void ForEachGap(TimeRange window, Visit visit) const {
    std::vector<std::span<const TimeRange>> rest;
    for (const IntervalSet& set : sets_) rest.push_back(set.Touching(window));
    const auto next_start = [](std::span<const TimeRange> ranges) {
      return ranges.empty() ? INT64_MAX : ranges[0].start;
    };
    Picos since = window.start;
    for (std::ranges::sort(rest, {}, next_start); !rest.empty() && !rest[0].empty();) {
      if (rest[0][0].start > since) visit(TimeRange{since, rest[0][0].start});
      since = rest[0][0].end;
      rest[0] = rest[0].subspan(1);
      for (size_t i = 1; i < rest.size() && next_start(rest[i]) < next_start(rest[i - 1]); ++i)
        std::swap(rest[i], rest[i - 1]);
    }
    if (since < window.end) visit(TimeRange{since, window.end});
  }

 private:
  std::span<const IntervalSet> sets_;
};

}  // namespace stepscope
