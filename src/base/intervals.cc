#include "base/intervals.h"

#include <algorithm>

#include "base/sort.h"

namespace stepscope {
namespace {

constexpr auto kByStart = [](TimeRange a, TimeRange b) { return a.start < b.start; };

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
  std::vector<TimeRange> both(ranges_.size() + other.ranges_.size());
  std::merge(ranges_.begin(), ranges_.end(), other.ranges_.begin(), other.ranges_.end(),
             both.begin(), kByStart);
  return IntervalSet(std::move(both));
}

// Takes time in proportion to this set and the result, however large the other is.
IntervalSet IntervalSet::Intersection(const IntervalSet& other) const {
  std::vector<TimeRange> shared;
  for (const TimeRange range : ranges_) {
    for (const TimeRange theirs : other.Touching(range)) shared.push_back(theirs.ClippedTo(range));
  }
  return IntervalSet(std::move(shared));
}

IntervalSet IntervalSet::Without(const IntervalSet& other) const {
  std::vector<TimeRange> left;
  for (TimeRange range : ranges_) {
    for (const TimeRange theirs : other.Touching(range)) {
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
  if (!window.exists()) return 0;
  const auto until = [&](const TimeRange* first, const TimeRange* last, Picos time) {
    return std::partition_point(first, last, [&](TimeRange range) { return range.end <= time; });
  };
  const TimeRange* end = ranges_.data() + ranges_.size();
  const auto covered = [&](const TimeRange* next, Picos time) {
    return next == end
               ? total()
               : covered_before_[next - ranges_.data()] + std::max<Picos>(0, time - next->start);
  };
  const TimeRange* first = until(ranges_.data(), end, window.start);
  // Windows are short, so their end is looked for nearby.
  ptrdiff_t reach = 1;
  while (reach < end - first && first[reach - 1].end <= window.end) reach *= 4;
  return covered(until(first, first + std::min(reach, end - first), window.end), window.end) -
         covered(first, window.start);
}

}  // namespace stepscope
