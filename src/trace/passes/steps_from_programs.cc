// Infers steps from the repeats of the dominant program, for captures without markers.

#include <algorithm>
#include <map>
#include <tuple>

#include "base/parallel.h"
#include "trace/passes/draft.h"
#include "trace/user_words.h"

namespace stepscope {
namespace {

struct Usage {
  PicoSum time = 0;
  size_t most_executions = 0;  // On one device.
  uint32_t most_work = 0;      // In one execution.
};

std::vector<Usage> UsageByProgram(const Trace& trace) {
  std::vector<Usage> usage(trace.programs.size());
  for (const Device& device : trace.devices) {
    if (!device.times_steps()) continue;
    std::vector<size_t> executions(usage.size());
    for (const Execution& execution : device.executions) {
      Usage& used = usage[execution.program];
      used.time += execution.time.duration();
      used.most_executions = std::max(used.most_executions, ++executions[execution.program]);
      used.most_work = std::max(used.most_work, execution.work_count);
    }
  }
  return usage;
}

// Whether two programs of one name are the same function, compiled for different shapes. Eager
// dispatch also gives many programs one name, but those have very few ops.
bool AreVariants(const Usage& a, const Usage& b) {
  constexpr uint32_t kFewestOps = 8;
  constexpr double kLargestSizeRatio = 1.25;
  const auto [fewer, more] = std::minmax(a.most_work, b.most_work);
  return fewer >= kFewestOps && fewer * kLargestSizeRatio >= more;
}

// For each program, whether it is the repeating one with the most time or a variant of it.
std::vector<bool> DominantPrograms(const Trace& trace) {
  const std::vector<Usage> usage = UsageByProgram(trace);
  std::vector<ProgramId> order;
  for (ProgramId id = 0; id < usage.size(); ++id) {
    if (usage[id].most_executions > 0 && !trace.programs[id].autotuning) order.push_back(id);
  }
  std::sort(order.begin(), order.end(), [&](ProgramId a, ProgramId b) {
    return std::tie(usage[b].time, trace.programs[a].name, trace.programs[a].id) <
           std::tie(usage[a].time, trace.programs[b].name, trace.programs[b].id);
  });
  HashMap<std::string_view, std::vector<ProgramId>> by_name;
  for (const ProgramId id : order) by_name[trace.programs[id].name].push_back(id);
  for (const ProgramId id : order) {
    std::vector<ProgramId> family;
    size_t executions = 0;
    for (const ProgramId other : by_name[trace.programs[id].name]) {
      if (other != id && !AreVariants(usage[id], usage[other])) continue;
      family.push_back(other);
      executions += usage[other].most_executions;
    }
    if (executions < 2) continue;
    std::vector<bool> dominant(usage.size());
    for (const ProgramId member : family) dominant[member] = true;
    return dominant;
  }
  return {};
}

// Groups one device's executions into steps. Each execution of the dominant program is an "anchor",
// and makes one step.
class Grouping {
 public:
  Grouping(std::vector<Execution>& executions, const std::vector<bool>& dominant)
      : executions_(executions) {
    for (size_t i = 0; i < executions.size(); ++i) {
      if (dominant[executions[i].program]) anchors_.push_back(i);
    }
  }

  size_t size() const { return anchors_.size(); }
  const Execution& anchor(size_t i) const { return executions_[anchors_[i]]; }

  // Programs that recur between anchors, like an optimizer's, join the step on their side of the
  // longest pause. One-off programs stay in the gaps.
  void Assign(StepId first_step) {
    const std::vector<std::vector<size_t>> between = RecurringExecutions();
    std::vector<size_t> pause(between.size());
    for (size_t i = 1; i < size(); ++i) pause[i] = LongestPause(i, between[i]);
    if (size() > 1) MatchEdges(between, pause);
    for (size_t i = 0; i < size(); ++i) {
      const auto step = static_cast<StepId>(first_step + i);
      executions_[anchors_[i]].step = step;
      for (size_t k = pause[i]; k < between[i].size(); ++k) executions_[between[i][k]].step = step;
      for (size_t k = 0; k < pause[i + 1]; ++k) executions_[between[i + 1][k]].step = step;
    }
  }

 private:
  // List i comes before anchor i; the last list comes after the last anchor.
  std::vector<std::vector<size_t>> RecurringExecutions() const {
    std::vector<std::vector<size_t>> between(size() + 1);
    HashMap<ProgramId, std::pair<size_t, size_t>> last_list_and_count;
    for (size_t execution = 0, list = 0; execution < executions_.size(); ++execution) {
      if (list < size() && anchors_[list] == execution) {
        ++list;
        continue;
      }
      between[list].push_back(execution);
      auto& [last_list, count] = last_list_and_count[executions_[execution].program];
      if (std::exchange(last_list, list + 1) != list + 1) ++count;
    }
    for (std::vector<size_t>& list : between) {
      std::erase_if(list, [&](size_t execution) {
        const size_t count = last_list_and_count[executions_[execution].program].second;
        return count < 2 || count * 2 < size();
      });
    }
    return between;
  }

  // How many of the executions between anchors i - 1 and i come before the longest pause.
  size_t LongestPause(size_t i, const std::vector<size_t>& list) const {
    size_t best = 0;
    Picos longest = -kTimeLimit;
    Picos end = anchor(i - 1).time.end;
    for (size_t k = 0; k <= list.size(); ++k) {
      const TimeRange next = k < list.size() ? executions_[list[k]].time : anchor(i).time;
      if (next.start - end >= longest) std::tie(best, longest) = std::pair(k, next.start - end);
      end = std::max(end, next.end);
    }
    return best;
  }

  // Before the first anchor and after the last there is no pause to divide at, so those steps take
  // as many executions as their neighbours do.
  void MatchEdges(const std::vector<std::vector<size_t>>& between,
                  std::vector<size_t>& pause) const {
    const size_t leading = between[1].size() - pause[1];
    pause[0] = between[0].size() - std::min(leading, between[0].size());
    pause[size()] = std::min(pause[size() - 1], between[size()].size());
  }

  std::vector<Execution>& executions_;
  std::vector<size_t> anchors_;
};

// The step of a device's first anchor. Devices may join the capture at different steps, but the
// executions of one step end at about the same time.
StepId FirstStep(const Grouping& device, const Grouping& fullest) {
  const auto distance = [&](size_t step) {
    return std::abs(fullest.anchor(step).time.end - device.anchor(0).time.end);
  };
  size_t best = 0;
  for (size_t step = 1; step + device.size() <= fullest.size(); ++step) {
    if (distance(step) < distance(best)) best = step;
  }
  return static_cast<StepId>(best);
}

// With gradient accumulation, a program that applies the update follows every few executions of the
// dominant one. Only its name tells it from an evaluation or a metric that is just as regular.
ProgramId FindUpdate(const Trace& trace, const Device& device, const std::vector<bool>& dominant) {
  std::map<ProgramId, std::vector<size_t>> seen_after;
  size_t anchors = 0;
  for (const Execution& execution : device.executions) {
    anchors += dominant[execution.program] ? 1 : 0;
    if (!dominant[execution.program]) seen_after[execution.program].push_back(anchors);
  }
  for (const auto& [program, at] : seen_after) {
    if (at.size() < 2 || at[1] - at[0] < 2 || !NamesUpdate(trace.programs[program].name)) continue;
    const auto uneven = [period = at[1] - at[0]](size_t a, size_t b) { return b - a != period; };
    if (std::adjacent_find(at.begin(), at.end(), uneven) == at.end()) return program;
  }
  return kNone;
}

// Joins the steps up to each update into one. A joined step with fewer parts than the others is
// partial.
void JoinAccumulatedSteps(Trace& trace, const std::vector<bool>& dominant) {
  const Device& device =
      *std::ranges::max_element(trace.devices, {}, [](auto& d) { return d.executions.size(); });
  const ProgramId update = FindUpdate(trace, device, dominant);
  if (update == kNone) return;
  std::vector<StepId> new_ids(trace.steps.size(), kNone);
  std::vector<size_t> parts{0};
  for (const Execution& execution : device.executions) {
    if (execution.program == update && parts.back() > 0) parts.push_back(0);
    if (!dominant[execution.program] || execution.step == kNone) continue;
    new_ids[execution.step] = static_cast<StepId>(parts.size() - 1);
    ++parts.back();
  }
  RenumberSteps(trace, new_ids);
  const size_t whole = std::ranges::max(parts);
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    trace.steps[i].number = static_cast<int64_t>(i);
    if (parts[i] < whole || i + 1 == parts.size()) trace.steps[i].phase = Phase::kPartial;
  }
  for (Device& each : trace.devices) {
    StepId open = kNone;
    for (Execution& execution : each.executions) {
      if (dominant[execution.program]) {
        open = execution.step;
      } else if (open != kNone) {
        execution.step = open;
        if (execution.program == update) open = kNone;
      }
    }
  }
}

// A small program that repeats beside one long execution must not define the steps.
bool StepsCoverEnoughWork(const Trace& trace) {
  constexpr PicoSum kLeastPercentInSteps = 10;
  PicoSum all = 0;
  PicoSum in_steps = 0;
  for (const Device& device : trace.devices) {
    for (const Execution& execution : device.executions) {
      if (!trace.programs[execution.program].autotuning) all += execution.time.duration();
      if (execution.step != kNone) in_steps += execution.time.duration();
    }
  }
  return in_steps * 100 >= all * kLeastPercentInSteps;
}

}  // namespace

bool InferStepsFromPrograms(Draft& draft) {
  Trace& trace = draft.trace;
  const std::vector<bool> dominant = DominantPrograms(trace);
  if (dominant.empty()) return false;
  std::vector<Grouping> groupings;
  for (Device& device : trace.devices) {
    if (device.times_steps()) groupings.emplace_back(device.executions, dominant);
  }
  const Grouping& fullest = *std::ranges::max_element(groupings, {}, &Grouping::size);
  ParallelFor(groupings.size(), [&](size_t i) {
    if (groupings[i].size() > 0) groupings[i].Assign(FirstStep(groupings[i], fullest));
  });
  const std::string_view program = trace.programs[fullest.anchor(0).program].name;
  trace.steps.reserve(fullest.size());
  for (size_t i = 0; i < fullest.size(); ++i) {
    trace.steps.push_back({.kind = program, .number = static_cast<int64_t>(i)});
  }
  const size_t repeats = trace.steps.size();
  JoinAccumulatedSteps(trace, dominant);
  const std::string basis =
      trace.steps.size() < repeats ? "the work up to each update after " : "each run of ";
  if (!StepsCoverEnoughWork(trace)) {
    RenumberSteps(trace, std::vector<StepId>(trace.steps.size(), kNone));
    return false;
  }

  ParallelFor(trace.devices.size(), [&](size_t id) {
    Device& device = trace.devices[id];
    device.step_windows.assign(trace.steps.size(), TimeRange::Nothing());
    for (const Execution& execution : device.executions) {
      if (execution.step != kNone) device.step_windows[execution.step].Include(execution.time);
    }
    for (size_t item = 0; item < device.work.size(); ++item) {
      const uint32_t execution = draft.execution_of_work[id][item];
      if (execution != kNone) device.work.step.Set(item, device.executions[execution].step);
    }
  });
  trace.steps_inferred = true;
  trace.caveats.Add("steps-inferred",
                    "The capture marks no steps, so " + basis + std::string(program) +
                        " is taken as one, timed on the device. To mark them, wrap each step in "
                        "jax.profiler.StepTraceAnnotation or your framework's equivalent.");
  return true;
}

}  // namespace stepscope
