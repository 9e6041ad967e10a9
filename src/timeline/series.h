#pragma once

#include <vector>

#include "base/picos.h"

namespace stepscope::timeline {

struct Sample {
  Picos time = 0;
  double value = 0;
};

// A summary of the samples in one bucket of time.
struct Swing {
  Picos time = 0;  // The time of the first sample.
  double least = 0;
  double most = 0;
  double last = 0;
  bool operator==(const Swing&) const = default;
};

// A counter's values, indexed so that no spike is lost at any zoom.
class Series {
 public:
  // In order of time.
  explicit Series(std::vector<Sample> samples);

  // Summarizes the buckets of 2^level picoseconds that the window touches. The last sample before
  // them comes first, if there is one.
  std::vector<Swing> Summarize(TimeRange window, int level) const;
  Swing Whole() const { return samples_.empty() ? Swing() : Between(0, samples_.size()); }
  const std::vector<Sample>& samples() const { return samples_; }

 private:
  struct Extremes {
    double least;
    double most;
  };

  Swing Between(size_t first, size_t end) const;

  std::vector<Sample> samples_;
  std::vector<std::vector<Extremes>> tiers_;  // Each tier summarizes blocks of the tier before it.
};

}  // namespace stepscope::timeline
