#pragma once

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
  Picos Covered(TimeRange window) const;
  Picos total() const { return covered_before_.empty() ? 0 : covered_before_.back(); }
  // Sorted, and neither overlapping nor touching.
  std::span<const TimeRange> ranges() const { return ranges_; }

  // The ranges that overlap the window.
  std::span<const TimeRange> Touching(TimeRange window) const;

  // A faster Covered for a sequence of windows in which each lies near the previous one.
  class Cursor {
   public:
    explicit Cursor(const IntervalSet& set, size_t guess = 0) : set_(&set), next_(guess) {}
    Picos Covered(TimeRange window);

   private:
    Picos CoveredBefore(Picos time);

    const IntervalSet* set_;
    size_t next_;
  };

 private:
  std::vector<TimeRange> ranges_;
  std::vector<Picos> covered_before_;
};

}  // namespace stepscope
