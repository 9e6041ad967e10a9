#include "analysis/common/host_steps.h"

namespace stepscope {

HostSteps SummarizeSteps(const Trace& trace, const StepFilter& filter,
                         const std::function<void(const TypicalStep&)>& take) {
  const std::vector<bool> kept = filter.Kept(trace);
  const TypicalSteps typical = FindTypicalSteps(trace, kept);
  HostSteps steps{.host = trace.host,
                  .kind = typical.kind,
                  .steady = typical.steady,
                  .inferred = trace.steps_inferred};
  StepBreakdowns breakdowns(trace);
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    const Step& step = trace.steps[i];
    if (!kept[i] || step.kind != typical.kind) continue;
    ++steps.count;
    steps.total += ToMs(step.time.duration());
    if (!typical.used[i]) continue;
    steps.timed_on_device = step.timed_by != kNone;
    TypicalStep row{.duration = ToMs(step.time.duration()),
                    .parts = breakdowns.Of(step, step.time),
                    .marker_overhang = ToMs(MarkerOverhang(step))};
    if (step.gap) {
      row.gap = ToMs(*step.gap);
      row.gap_parts = breakdowns.Of(step, {step.time.end, step.time.end + *step.gap});
    }
    take(row);
  }
  return steps;
}

}  // namespace stepscope
