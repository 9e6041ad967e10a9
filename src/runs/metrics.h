#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/caveats.h"
#include "runs/series.h"

namespace stepscope::runs {

struct MetricFilter {
  std::vector<std::string> names;  // Empty for all. A * stands for any text.
  std::optional<int64_t> process;
  // Reads only the few segments written around this Unix time. It requires `process`.
  std::optional<double> near_time;
};

// The result is sorted by process, name and kind. Throws Error.
std::vector<Series> ReadMetrics(const std::string& run, const MetricFilter& filter,
                                Caveats& caveats);

}  // namespace stepscope::runs
