#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/caveats.h"

namespace stepscope::runs {

struct Point {
  static constexpr int64_t kNoStep = std::numeric_limits<int64_t>::min();

  int64_t step = kNoStep;
  double time = 0;  // Unix seconds.
  double value = 0;
  uint32_t attempt = 1;     // Which start of its process wrote it.
  bool disturbed = false;   // A profiler was at work.
  bool warmup = false;      // The time of a process's first step.
  bool superseded = false;  // A later start went back to this step or an earlier one.
};

struct Series {
  int64_t process = 0;
  std::string name;
  std::string kind;
  std::vector<Point> points;  // By attempt, and then in the order of logging.
};

struct MetricFilter {
  std::vector<std::string> names;  // Empty for all. A * stands for any text.
  std::optional<int64_t> process;
};

// By process, name and kind. Throws Error.
std::vector<Series> ReadMetrics(const std::string& run, const MetricFilter& filter,
                                Caveats& caveats);

// At most that many points, in order, and no fewer than five allowed. It keeps both ends and, of
// each stretch, the lowest, the highest and the first that is not finite.
std::vector<Point> Thin(const std::vector<Point>& points, size_t most);

}  // namespace stepscope::runs
