#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "trace/trace.h"

namespace stepscope {

// One allocator's events, in order of time.
struct Allocator {
  std::string name;
  std::vector<const Allocation*> events;

  const Allocation& at_peak() const { return *std::ranges::max(events, {}, &Allocation::in_use); }
};

std::vector<Allocator> FindAllocators(const Trace& trace);

// The bytes that an allocator has in use during one step and its gap.
struct StepUse {
  StepId step;
  int64_t peak;
  int64_t least;
  int64_t at_end;
};

std::vector<StepUse> UseByStep(const Trace& trace, const Allocator& allocator);
// The median rise of the least use from one steady step to the next. It needs three steps.
std::optional<double> GrowthPerStep(const Trace& trace, const std::vector<StepUse>& steps);

}  // namespace stepscope
