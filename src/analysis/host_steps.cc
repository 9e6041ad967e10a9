#include "analysis/host_steps.h"

#include <algorithm>
#include <map>

namespace stepscope {
namespace {

std::string LongestWait(const Trace& trace, const IntervalSet& busy, TimeRange during,
                        Activity activity) {
  std::map<std::string_view, PicoSum> idle_by_subject;
  for (const HostWait& wait : trace.host_waits) {
    const TimeRange time = wait.time.ClippedTo(during);
    if (wait.activity != activity || time.duration() == 0) continue;
    idle_by_subject[wait.subject] += time.duration() - busy.Covered(time);
  }
  const auto longest = std::max_element(idle_by_subject.begin(), idle_by_subject.end(),
                                        [](auto& a, auto& b) { return a.second < b.second; });
  return longest == idle_by_subject.end() ? "" : std::string(longest->first);
}

}  // namespace

HostSteps SummarizeSteps(const Trace& trace, const std::vector<DeviceActivity>& activities,
                         const StepFilter& filter) {
  const std::vector<bool> kept = filter.Kept(trace);
  const TypicalSteps typical = FindTypicalSteps(trace, kept);
  HostSteps steps{.host = trace.host,
                  .kind = typical.kind,
                  .steady = typical.steady,
                  .inferred = trace.steps_inferred};
  TimeRange during = TimeRange::Nothing();
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    const Step& step = trace.steps[i];
    if (!kept[i] || step.kind != typical.kind) continue;
    ++steps.count;
    steps.total += ToMs(step.time.duration());
    if (!typical.used[i]) continue;
    during.Include(step.time);
    TypicalStep& row = steps.typical.emplace_back();
    row.duration = ToMs(step.time.duration());
    row.parts = BreakdownOf(trace, activities, step, step.time);
    if (!step.gap) continue;
    row.gap = ToMs(*step.gap);
    row.gap_parts =
        BreakdownOf(trace, activities, step, {step.time.end, step.time.end + *step.gap});
  }
  for (size_t id = 0; id < trace.devices.size(); ++id) {
    if (!trace.devices[id].times_steps()) continue;
    steps.loader = LongestWait(trace, activities[id].busy(), during, Activity::kInput);
    steps.compiled = LongestWait(trace, activities[id].busy(), during, Activity::kCompile);
    break;
  }
  return steps;
}

}  // namespace stepscope
