#include "timeline/series.h"

namespace stepscope::timeline {
namespace {

constexpr size_t kBlock = 8;

}  // namespace

Series::Series(std::vector<Sample> samples) : samples_(std::move(samples)) {
  for (size_t size = samples_.size() / kBlock; size > 0; size /= kBlock) {
    std::vector<Extremes> tier(size);
    for (size_t i = 0; i < size * kBlock; ++i) {
      const Extremes part =
          tiers_.empty() ? Extremes{samples_[i].value, samples_[i].value} : tiers_.back()[i];
      Extremes& block = tier[i / kBlock];
      if (i % kBlock == 0) block = part;
      block = {std::min(block.least, part.least), std::max(block.most, part.most)};
    }
    tiers_.push_back(std::move(tier));
  }
}

Swing Series::Between(size_t first, size_t end) const {
  const double last = samples_[end - 1].value;
  Swing swing{samples_[first].time, last, last, last};
  for (size_t tier = 0; first < end; ++tier, first /= kBlock, end /= kBlock) {
    const auto take = [&](size_t i) {
      swing.least =
          std::min(swing.least, tier == 0 ? samples_[i].value : tiers_[tier - 1][i].least);
      swing.most = std::max(swing.most, tier == 0 ? samples_[i].value : tiers_[tier - 1][i].most);
    };
    while (first < end && first % kBlock != 0) take(first++);
    while (first < end && end % kBlock != 0) take(--end);
  }
  return swing;
}

std::vector<Swing> Series::Summarize(TimeRange window, int level) const {
  const Picos width = Picos{1} << level;
  const auto first_from = [&](size_t from, Picos time) -> size_t {
    return std::partition_point(samples_.begin() + from, samples_.end(),
                                [&](const Sample& sample) { return sample.time < time; }) -
           samples_.begin();
  };
  std::vector<Swing> swings;
  size_t next = first_from(0, window.start & -width);
  if (next > 0) swings.push_back(Between(next - 1, next));
  while (next < samples_.size() && (samples_[next].time & -width) < window.end) {
    const size_t end = first_from(next, (samples_[next].time & -width) + width);
    swings.push_back(Between(next, end));
    next = end;
  }
  return swings;
}

}  // namespace stepscope::timeline
