#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/common/breakdown.h"
#include "analysis/common/selection.h"

namespace stepscope {

// How long a step's marker outlasts its work. The last step has no gap, but this much is known of
// it.
inline Picos HostTail(const Step& step) {
  return std::max<Picos>(0, step.marker.end - step.time.end);
}

struct TypicalStep {
  double duration = 0;
  std::optional<double> gap;
  std::optional<Breakdown> parts;
  std::optional<Breakdown> gap_parts;
  double host_tail = 0;
};

// One host's steps of its leading kind.
struct HostSteps {
  std::string host;
  std::string kind;
  int64_t count = 0;  // In all phases.
  double total = 0;
  bool steady = false;
  bool inferred = false;
  bool timed_on_device = false;
  std::vector<TypicalStep> typical;
};

HostSteps SummarizeSteps(const Trace& trace, const std::vector<DeviceActivity>& activities,
                         const StepFilter& filter);

}  // namespace stepscope
