#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "runs/series.h"

namespace stepscope::runs {

// How many steps a metric was logged at, and the lowest.
struct Extent {
  uint64_t points = 0;
  int64_t lowest = INT64_MAX;
};

// The step at which an attempt resumed, and that step's kind.
struct Start {
  std::string kind;
  int64_t step = 0;
};

// Finds the step at which each attempt of one process resumed. It uses all metrics together, so
// that old points are superseded even in a metric that the new attempt has not logged yet.
class Restarts {
 public:
  void Add(uint32_t attempt, const std::string& name, const std::string& kind, Extent extent);

  // Keyed by attempt. An attempt that has not reached a step has no entry.
  std::map<uint32_t, Start> Starts() const;

 private:
  // By attempt, and then by name and kind.
  std::map<uint32_t, std::map<std::pair<std::string, std::string>, Extent>> extents_;
};

// Sets `superseded`, and moves an initial evaluation to the step at which training then began.
void ApplyStarts(const std::map<uint32_t, Start>& starts, Series& series);

}  // namespace stepscope::runs
