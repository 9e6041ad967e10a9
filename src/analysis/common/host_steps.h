#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/common/breakdown.h"
#include "analysis/common/selection.h"

namespace stepscope {

// How long a step's marker outlasts its work. The last step's gap is at least this long.
inline Picos MarkerOverhang(const Step& step) {
  return std::max<Picos>(0, step.marker.end - step.time.end);
}

// A step that statistics use; see TypicalSteps. Times are in milliseconds.
struct TypicalStep {
  double duration = 0;
  std::optional<double> gap;
  std::optional<Breakdown> parts;
  std::optional<Breakdown> gap_parts;
  double marker_overhang = 0;
};

// One host's steps of the kind with the most time.
struct HostSteps {
  std::string host;
  std::string kind;
  int64_t count = 0;  // In all phases.
  double total = 0;
  bool steady = false;
  bool inferred = false;
  bool timed_on_device = false;
};

// Passes each typical step to `take`, in order.
HostSteps SummarizeSteps(const Trace& trace, const StepFilter& filter,
                         const std::function<void(const TypicalStep&)>& take);

}  // namespace stepscope
