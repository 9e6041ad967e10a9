#include "base/intervals.h"

#include <algorithm>

#include "base/search.h"
#include "base/sort.h"

namespace stepscope {
namespace {

constexpr auto kByStart = [](TimeRange a, TimeRange b) { return a.start < b.start; };

// Finds the ranges that overlap each of a series of windows, which come in order.
class Overlaps {
 public:
  explicit Overlaps(std::span<const TimeRange> ranges) : rest_(ranges) {}

  std::span<const TimeRange> With(TimeRange window) {
    const auto skip = [&](auto from, auto is_before) {
      return PartitionPointNear(from, rest_.end(), from, is_before);
    };
    rest_ = {skip(rest_.begin(), [&](TimeRange range) { return range.end <= window.start; }),
             rest_.end()};
    return {rest_.begin(),
            skip(rest_.begin(), [&](TimeRange range) { return range.start < window.end; })};
  }

 private:
  std::span<const TimeRange> rest_;
};

}  // namespace

IntervalSet::IntervalSet(std::vector<TimeRange> ranges) : ranges_(std::move(ranges)) {
  SortNearlySorted(ranges_.begin(), ranges_.end(), kByStart);
  size_t kept = 0;
  for (const TimeRange range : ranges_) {
    if (range.duration() == 0) continue;
    if (kept > 0 && range.start <= ranges_[kept - 1].end) {
      ranges_[kept - 1].Include(range);
    } else {
      ranges_[kept++] = range;
    }
  }
  ranges_.resize(kept);
  covered_before_.resize(kept + 1);
  for (size_t i = 0; i < kept; ++i) {
    covered_before_[i + 1] = covered_before_[i] + ranges_[i].duration();
  }
}

IntervalSet IntervalSet::Union(const IntervalSet& other) const {
  std::vector<TimeRange> both;
  both.reserve(ranges_.size() + other.ranges_.size());
  auto theirs = other.ranges_.begin();
  for (auto ours = ranges_.begin(); ours != ranges_.end() || theirs != other.ranges_.end();) {
    const bool ours_first =
        theirs == other.ranges_.end() || (ours != ranges_.end() && kByStart(*ours, *theirs));
    const TimeRange next = ours_first ? *ours++ : *theirs++;
    if (!both.empty() && next.start <= both.back().end) {
      both.back().Include(next);
    } else {
      both.push_back(next);
    }
  }
  return IntervalSet(std::move(both));
}

// Takes time in proportion to this set and the result, however large the other is.
IntervalSet IntervalSet::Intersection(const IntervalSet& other) const {
  std::vector<TimeRange> shared;
  Overlaps overlaps(other.ranges_);
  for (const TimeRange range : ranges_) {
    for (const TimeRange theirs : overlaps.With(range)) shared.push_back(theirs.ClippedTo(range));
  }
  return IntervalSet(std::move(shared));
}

IntervalSet IntervalSet::Without(const IntervalSet& other) const {
  std::vector<TimeRange> left;
  left.reserve(ranges_.size() + std::min(ranges_.size(), other.ranges_.size()));
  Overlaps overlaps(other.ranges_);
  for (TimeRange range : ranges_) {
    for (const TimeRange theirs : overlaps.With(range)) {
      if (theirs.start > range.start) left.push_back({range.start, theirs.start});
      range.start = theirs.end;
    }
    if (range.duration() > 0) left.push_back(range);
  }
  return IntervalSet(std::move(left));
}

std::span<const TimeRange> IntervalSet::Touching(TimeRange window) const {
  const auto first = std::partition_point(
      ranges_.begin(), ranges_.end(), [&](TimeRange range) { return range.end <= window.start; });
  return {first, std::partition_point(first, ranges_.end(),
                                      [&](TimeRange range) { return range.start < window.end; })};
}

Picos IntervalSet::Covered(TimeRange window) const {
  if (ranges_.empty()) return 0;
  // Steps repeat, so ranges are evenly spread and a window's time predicts its index.
  const double origin = static_cast<double>(ranges_.front().start);
  const double share = (static_cast<double>(window.start) - origin) /
                       (static_cast<double>(ranges_.back().end) - origin + 1);
  const auto guess =
      static_cast<size_t>(std::clamp(share, 0.0, 1.0) * static_cast<double>(ranges_.size()));
  return Cursor(*this, guess).Covered(window);
}

Picos IntervalSet::Cursor::Covered(TimeRange window) {
  if (!window.exists() || set_->ranges_.empty()) return 0;
  const Picos before = CoveredBefore(window.start);
  return CoveredBefore(window.end) - before;
}

Picos IntervalSet::Cursor::CoveredBefore(Picos time) {
  const std::vector<TimeRange>& ranges = set_->ranges_;
  next_ = PartitionPointNear(ranges.begin(), ranges.end(), ranges.begin() + next_,
                             [&](TimeRange range) { return range.end <= time; }) -
          ranges.begin();
  if (next_ == ranges.size()) return set_->total();
  return set_->covered_before_[next_] + std::max<Picos>(0, time - ranges[next_].start);
}

}  // namespace stepscope
