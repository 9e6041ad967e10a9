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

IntervalSet::IntervalSet(std::vector<TimeRange> ranges) {
  SortNearlySorted(ranges.begin(), ranges.end(), kByStart);
  size_t kept = 0;
  for (const TimeRange range : ranges) {
    if (range.duration() == 0) continue;
    if (kept > 0 && range.start <= ranges[kept - 1].end) {
      ranges[kept - 1].Include(range);
    } else {
      ranges[kept++] = range;
    }
  }
  ranges.resize(kept);
  *this = Ordered(std::move(ranges));
}

IntervalSet IntervalSet::Ordered(std::vector<TimeRange> ranges) {
  // A few ranges in much room would hold a whole huge page.
  if (ranges.size() < ranges.capacity() / 4) ranges.shrink_to_fit();
  IntervalSet set;
  set.covered_before_.resize((ranges.size() + kBlock - 1) / kBlock);
  Picos total = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i % kBlock == 0) set.covered_before_[i / kBlock] = total;
    total += ranges[i].end - ranges[i].start;
  }
  set.total_ = total;
  set.ranges_ = std::move(ranges);
  return set;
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
  return Ordered(std::move(both));
}

// Takes time in proportion to this set and the result, however large the other is.
IntervalSet IntervalSet::Intersection(const IntervalSet& other) const {
  std::vector<TimeRange> shared;
  Overlaps overlaps(other.ranges_);
  for (const TimeRange range : ranges_) {
    for (const TimeRange theirs : overlaps.With(range)) shared.push_back(theirs.ClippedTo(range));
  }
  return Ordered(std::move(shared));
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
  return Ordered(std::move(left));
}

void IntervalSet::Remove(const IntervalSet& other) {
  const bool fewer = ranges_.size() < other.ranges_.size();
  Overlaps overlaps(fewer ? other.ranges_ : ranges_);
  if (std::ranges::any_of(fewer ? ranges_ : other.ranges_,
                          [&](TimeRange range) { return !overlaps.With(range).empty(); }))
    *this = Without(other);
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

Picos IntervalSet::Cursor::CoveredBefore(Picos time) {
  if (pause_.Contains(time)) return covered_;
  const std::vector<TimeRange>& ranges = set_->ranges_;
  next_ = PartitionPointNear(ranges.begin(), ranges.end(), ranges.begin() + next_,
                             [&](TimeRange range) { return range.end <= time; }) -
          ranges.begin();
  const bool is_past = next_ == ranges.size();
  pause_ = {next_ == 0 ? INT64_MIN : ranges[next_ - 1].end,
            is_past ? INT64_MAX : ranges[next_].start};
  if (is_past) return covered_ = set_->total_;
  covered_ = set_->covered_before_[next_ / kBlock];
  for (size_t i = next_ - next_ % kBlock; i < next_; ++i)
    covered_ += ranges[i].end - ranges[i].start;
  return covered_ + std::max<Picos>(0, time - ranges[next_].start);
}

Picos DisjointSets::Covered(TimeRange window) const {
  Picos covered = 0;
  for (const IntervalSet& set : sets_) covered += set.Covered(window);
  return covered;
}

IntervalSet DisjointSets::Gaps(TimeRange window) const {
  std::vector<TimeRange> gaps;
  ForEachGap(window, [&](TimeRange gap) { gaps.push_back(gap); });
  return IntervalSet(std::move(gaps));
}

Picos DisjointSets::total() const {
  Picos total = 0;
  for (const IntervalSet& set : sets_) total += set.total();
  return total;
}

}  // namespace stepscope
