#include "analysis/memory/allocators.h"

#include <algorithm>
#include <map>

#include "analysis/common/selection.h"
#include "base/search.h"
#include "base/sort.h"
#include "base/statistics.h"

namespace stepscope {

std::vector<Allocator> FindAllocators(const Trace& trace) {
  std::map<std::pair<std::string_view, int>, Allocator> by_name;
  for (const Column<Allocation>& batch : trace.allocations) {
    for (const Allocation& allocation : batch) {
      const std::string_view name = trace.label(allocation.event).subject;
      by_name[{name, name.empty() ? allocation.number : 0}].events.push_back(&allocation);
    }
  }
  std::vector<Allocator> allocators;
  for (auto& [key, allocator] : by_name) {
    allocator.name = key.first.empty() ? std::to_string(key.second) : std::string(key.first);
    std::vector<const Allocation*>& events = allocator.events;
    SortNearlySorted(events.begin(), events.end(), [&](auto* a, auto* b) {
      return std::pair(trace.events.start[a->event], a->event) <
             std::pair(trace.events.start[b->event], b->event);
    });
    allocators.push_back(std::move(allocator));
  }
  return allocators;
}

std::vector<StepUse> UseByStep(const Trace& trace, const Allocator& allocator) {
  const std::vector<const Allocation*>& events = allocator.events;
  auto latest = events.begin();
  const auto first_from = [&](Picos time) {
    return latest = PartitionPointNear(events.begin(), events.end(), latest, [&](auto* event) {
             return trace.events.start[event->event] < time;
           });
  };
  std::vector<StepUse> steps;
  for (StepId id = 0; id < trace.steps.size(); ++id) {
    const Step& step = trace.steps[id];
    const auto first = first_from(step.time.start);
    const auto end = first_from(step.cycle().end);
    if (first >= end) continue;
    const auto [least, most] =
        std::minmax_element(first, end, [](auto* a, auto* b) { return a->in_use < b->in_use; });
    steps.push_back({id, (*most)->in_use, (*least)->in_use, end[-1]->in_use});
  }
  return steps;
}

std::optional<double> GrowthPerStep(const Trace& trace, const std::vector<StepUse>& steps) {
  const TypicalSteps typical = FindTypicalSteps(trace, std::vector<bool>(trace.steps.size(), true));
  std::vector<double> changes;
  const StepUse* last = nullptr;
  for (const StepUse& use : steps) {
    if (!typical.used[use.step]) continue;
    if (last != nullptr) changes.push_back(static_cast<double>(use.least - last->least));
    last = &use;
  }
  if (changes.size() < 2) return std::nullopt;
  // This is the lower median, so that one rise in two is no trend.
  return Percentile(changes, 0.5);
}

}  // namespace stepscope
