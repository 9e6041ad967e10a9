// Decides whether each execution and each step is warm-up, steady or partial.

#include <algorithm>
#include <numeric>

#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// A compilation made the next program of the same function that is executed for the first time.
void MarkCompiledPrograms(Trace& trace) {
  std::vector<Picos> first_execution(trace.programs.size(), kTimeLimit);
  for (const Device& device : trace.devices) {
    for (const Execution& execution : device.executions) {
      Picos& first = first_execution[execution.program];
      first = std::min(first, execution.time.start);
    }
  }
  std::vector<ProgramId> order(trace.programs.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](ProgramId id) { return trace.programs[id].autotuning; });
  const auto start_of = [&](ProgramId id) { return first_execution[id]; };
  std::ranges::sort(order, {}, start_of);
  HashMap<std::string_view, std::vector<ProgramId>> by_function;
  for (const ProgramId id : order) by_function[trace.programs[id].function].push_back(id);
  for (Compilation& compilation : trace.compilations) {
    const std::vector<ProgramId>* candidates =
        compilation.program.empty() ? &order : Find(by_function, compilation.function);
    if (candidates == nullptr) continue;
    const auto next =
        std::ranges::lower_bound(*candidates, compilation.time.middle(), {}, start_of);
    if (next == candidates->end()) continue;
    trace.programs[*next].compiled_in_capture = true;
    compilation.result = *next;
    if (!compilation.program.empty()) compilation.program = trace.programs[*next].name;
  }
}

bool HasCommunication(const Trace& trace) {
  std::vector<bool> communicates(trace.labels.size());
  for (size_t i = 0; i < trace.labels.size(); ++i) {
    communicates[i] = trace.labels[i].activity == Activity::kCommunication;
  }
  if (std::ranges::count(communicates, true) == 0) return false;
  return std::ranges::any_of(trace.devices, [&](const Device& device) {
    return std::ranges::any_of(
        device.work.event, [&](EventId event) { return communicates[trace.events.label[event]]; });
  });
}

// Whether an amount of work at the edge of the capture is below the others by more than they vary.
bool FallsShort(uint64_t amount, const std::vector<uint64_t>& others) {
  if (others.empty()) return false;
  const auto [least, most] = std::ranges::minmax(others);
  const bool mostly_least = std::ranges::count(others, least) * 2 > std::ssize(others);
  return amount + (mostly_least ? 0 : std::min(most - least, least / 2)) < least;
}

void MarkCutExecutions(std::vector<Execution>& executions) {
  if (executions.size() < 2) return;
  for (Execution* edge : {&executions.front(), &executions.back()}) {
    std::vector<uint64_t> inner;
    std::vector<uint64_t> outer;
    for (const Execution& execution : executions) {
      if (&execution == edge || execution.program != edge->program) continue;
      (&execution == &executions.front() || &execution == &executions.back() ? outer : inner)
          .push_back(execution.work_count);
    }
    if (FallsShort(edge->work_count, inner.empty() ? outer : inner)) edge->phase = Phase::kPartial;
  }
}

std::vector<uint64_t> WorkPerStep(const Trace& trace) {
  std::vector<uint64_t> counts(trace.steps.size());
  for (const Device& device : trace.devices) {
    if (!device.times_steps()) continue;
    for (size_t item = 0; item < device.work.size(); ++item) {
      if (const StepId step = device.work.step[item]; step != kNone) ++counts[step];
    }
  }
  for (size_t i = counts.size(); i-- > 0;) {
    if (trace.steps[i].outer != kNone) counts[trace.steps[i].outer] += counts[i];
  }
  return counts;
}

// PyTorch closes an open marker only once it has processed the trace, long after its window.
void MarkStepsPastTheWindow(Trace& trace) {
  constexpr EventId kFewEvents = 4;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first; track.end - track.first <= kFewEvents && event < track.end;
         ++event) {
      if (!trace.label(event).traits.ends_capture) continue;
      Step& last = trace.steps.back();
      if (last.host_time().middle() > trace.events.start[event]) last.phase = Phase::kPartial;
    }
  }
}

// A step at either end of the capture is partial if it has less work than its kind usually has.
void MarkCutSteps(Draft& draft) {
  std::vector<Step>& steps = draft.trace.steps;
  const std::vector<uint64_t> counts = WorkPerStep(draft.trace);
  HashMap<std::string_view, std::vector<uint64_t>> by_kind;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (counts[i] > 0) by_kind[steps[i].kind].push_back(counts[i]);
  }
  HashMap<std::string_view, uint64_t> usual;
  for (auto kind = by_kind.begin(); kind != by_kind.end(); ++kind) {
    std::vector<uint64_t>& amounts = kind.value();
    std::sort(amounts.begin(), amounts.end());
    // Of only two steps, the larger may include one-off set-up. The smaller is then taken as usual,
    // unless the file is known to be cut.
    usual[kind->first] = amounts[(amounts.size() - (draft.conventions.cut ? 0 : 1)) / 2];
  }
  const auto mark_if_short = [&](size_t i, bool at_end) {
    const uint64_t expected = FindOr(usual, steps[i].kind, 0);
    const bool is_short =
        at_end && draft.conventions.cut ? counts[i] < expected : counts[i] * 2 < expected;
    if (is_short) steps[i].phase = Phase::kPartial;
    return is_short;
  };
  MarkStepsWithLostLaunches(draft, counts);
  MarkStepsWithLostReplays(draft.trace);
  MarkStepsPastTheWindow(draft.trace);
  mark_if_short(0, false);
  // The host can be several steps ahead of the device when the capture stops.
  for (size_t i = steps.size(); i > 0 && mark_if_short(i - 1, true); --i) {
    if (counts[i - 1] > 0 && !draft.conventions.cut) break;
  }
  for (const Device& device : draft.trace.devices) {
    for (const Execution& execution : device.executions) {
      if (execution.phase != Phase::kPartial || execution.step == kNone) continue;
      // A step that is timed by its host marker is complete even if one of its executions is cut.
      if (steps[execution.step].timed_by != kNone) steps[execution.step].phase = Phase::kPartial;
    }
  }
}

// Marks the leading steps that compile a function or warm a program up. Recompiling a function is a
// fault and not warm-up, so such a step stays in the statistics.
void MarkWarmupSteps(Trace& trace) {
  std::vector<std::vector<const Execution*>> warmup_executions(trace.steps.size());
  for (const Device& device : trace.devices) {
    for (const Execution& execution : device.executions) {
      if (execution.step != kNone && execution.phase == Phase::kWarmup)
        warmup_executions[execution.step].push_back(&execution);
    }
  }
  HashSet<std::string_view> earlier_names;
  HashSet<ProgramId> earlier_programs;
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    Step& step = trace.steps[i];
    bool warm =
        i == 0 && std::ranges::any_of(trace.compilations, [&](const Compilation& c) {
          return c.time.ClippedTo(step.time).exists() || c.time.ClippedTo(step.marker).exists();
        });
    for (const Execution* execution : warmup_executions[i]) {
      warm = warm || earlier_programs.contains(execution->program) ||
             !earlier_names.contains(trace.programs[execution->program].name);
    }
    for (const Execution* execution : warmup_executions[i]) {
      earlier_programs.insert(execution->program);
      earlier_names.insert(trace.programs[execution->program].name);
    }
    if (step.phase == Phase::kPartial) continue;
    if (!warm) return;
    step.phase = Phase::kWarmup;
  }
}

}  // namespace

void SetExecutionPhases(Draft& draft) {
  Trace& trace = draft.trace;
  MarkCompiledPrograms(trace);
  // The first collective of a program waits for connections and for the slowest starter.
  const int executions_to_connect = HasCommunication(trace) ? 1 : 0;
  for (Device& device : trace.devices) {
    std::vector<int> earlier_executions(trace.programs.size());
    for (Execution& execution : device.executions) {
      const Program& program = trace.programs[execution.program];
      const int warmup = executions_to_connect + (program.compiled_in_capture ? 1 : 0);
      if (earlier_executions[execution.program]++ < warmup || program.autotuning)
        execution.phase = Phase::kWarmup;
    }
    MarkCutExecutions(device.executions);
  }
}

void SetStepPhases(Draft& draft) {
  MarkCutSteps(draft);
  MarkWarmupSteps(draft.trace);
  MarkSlowFirstSteps(draft.trace);
}

}  // namespace stepscope
