#include "analysis/diagnosis/cycle_contents.h"

#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "analysis/ops/op_cost.h"

namespace stepscope::diagnosis {
namespace {

// A range that takes under a hundredth of its cycle cannot explain that cycle.
constexpr Picos kShortestRangeDivisor = 100;
// A range that lasts over this many cycles surrounds the training loop.
constexpr Picos kLongestRangeCycles = 2;

// Finds the window that holds a time. The times must come in order.
class WindowCursor {
 public:
  explicit WindowCursor(const std::vector<TimeRange>& windows) : windows_(windows) {}

  std::optional<size_t> At(Picos time) {
    while (next_ < windows_.size() && windows_[next_].end <= time) ++next_;
    return next_ < windows_.size() && windows_[next_].Contains(time) ? std::optional(next_)
                                                                     : std::nullopt;
  }

 private:
  const std::vector<TimeRange>& windows_;
  size_t next_ = 0;
};

// Counts the cycles in which one name occurs.
struct Presence {
  size_t cycles = 0;
  size_t last = SIZE_MAX;

  Picos until = -kTimeLimit;  // The end of its latest event, inside which it may recur.

  void See(size_t cycle) { cycles += std::exchange(last, cycle) == cycle ? 0 : 1; }
};

// An event that only marks a step, or starts or awaits its work, does not say why it was slow.
bool CanExplain(const Label& label) {
  const Role role = label.role;
  return role != Role::kStep && role != Role::kImplicitStep && role != Role::kDispatch &&
         role != Role::kEnqueue && role != Role::kLaunch && label.activity != Activity::kInput &&
         label.activity != Activity::kCompile && !label.traits.waits_for_device &&
         !label.traits.reads_value && !label.traits.profiler_step;
}

bool InsideRuntime(const Trace& trace, EventId event) {
  for (EventId outer = trace.events.parent[event]; outer != kNone;
       outer = trace.events.parent[outer]) {
    const Label& label = trace.label(outer);
    if (label.role == Role::kDispatch || label.role == Role::kEnqueue ||
        label.activity == Activity::kInput || label.traits.reads_value)
      return true;
  }
  return false;
}

void AddHostRanges(const Trace& trace, const std::vector<TimeRange>& windows,
                   const IntervalSet& idle, std::vector<Cycle>& cycles) {
  // Names are interned, so their addresses tell them apart.
  std::map<const char*, Presence> by_name;
  const std::vector<Presence*> presence = Collect(trace.labels, [&](const Label& label) {
    return CanExplain(label) ? &by_name[label.name.data()] : nullptr;
  });
  std::vector<std::tuple<size_t, size_t, const Presence*>> added;
  for (const Track& track : trace.tracks) {
    WindowCursor cursor(windows);
    IntervalSet::Cursor idle_time(idle);
    for (EventId event = track.first; track.drives && event < track.end; ++event) {
      Presence* seen = presence[trace.events.label[event]];
      const TimeRange time = trace.events.time(event);
      const std::optional<size_t> at = seen ? cursor.At(time.start) : std::nullopt;
      if (!at) continue;
      seen->See(*at);
      const Picos length = windows[*at].duration();
      if (time.duration() < length / kShortestRangeDivisor ||
          time.duration() / kLongestRangeCycles > length || time.end <= seen->until ||
          InsideRuntime(trace, event))
        continue;
      seen->until = time.end;
      std::vector<NamedTime>& named_times = cycles[*at].named_times;
      const std::string_view name = trace.label(event).name;
      auto named = std::ranges::find(named_times, name, &NamedTime::name);
      if (named == named_times.end()) {
        added.emplace_back(*at, named_times.size(), seen);
        named = named_times.insert(named, {std::string(name)});
      }
      named->time += ToMs(time.duration());
      named->idle += ToMs(idle_time.Covered(time));
    }
  }
  for (const auto& [cycle, index, seen] : added)
    cycles[cycle].named_times[index].cycles = seen->cycles;
}

void AddEvaluations(const Trace& trace, const std::vector<TimeRange>& windows,
                    const IntervalSet& idle, std::vector<Cycle>& cycles) {
  WindowCursor cursor(windows);
  for (const TimeRange time : trace.evaluations) {
    const std::optional<size_t> at = cursor.At(time.middle());
    if (!at) continue;
    cycles[*at].named_times.push_back({std::string(kEvaluation), ToMs(time.duration()),
                                       ToMs(idle.Covered(time)), trace.evaluations.size()});
  }
}

void AddPrograms(const Trace& trace, const Device& device, const std::vector<TimeRange>& windows,
                 std::vector<Cycle>& cycles) {
  std::vector<Presence> presence(trace.programs.size());
  std::map<std::pair<size_t, ProgramId>, double> times;
  WindowCursor counting(windows);
  for (const Execution& execution : device.executions) {
    if (const std::optional<size_t> at = counting.At(execution.time.start))
      presence[execution.program].See(*at);
  }
  WindowCursor timing(windows);
  for (const Execution& execution : device.executions) {
    const std::optional<size_t> at = timing.At(execution.time.start);
    if (at && presence[execution.program].cycles * 2 < cycles.size())
      times[{*at, execution.program}] += ToMs(execution.time.duration());
  }
  for (const auto& [key, time] : times)
    cycles[key.first].named_times.push_back(
        {std::string(trace.programs[key.second].name), time, 0, presence[key.second].cycles});
}

}  // namespace

void FindCycleContents(const Trace& trace, const std::vector<TimeRange>& windows,
                       const IntervalSet& idle, std::vector<Cycle>& cycles) {
  const Device& device = *std::ranges::find_if(trace.devices, &Device::times_steps);
  AddEvaluations(trace, windows, idle, cycles);
  AddHostRanges(trace, windows, idle, cycles);
  AddPrograms(trace, device, windows, cycles);
}

void AddWorkloads(const Trace& trace, const Device& device, const std::vector<StepId>& steps,
                  size_t column, std::vector<Cycle>& cycles) {
  const std::vector<Workload> by_label = Collect(trace.labels, [&](const Label& label) {
    if (label.activity != Activity::kCompute) return Workload();
    const auto& [x, y, z] = label.shape.grid;
    return Workload{label.op == kNone ? 0 : trace.ops[label.op].cost.flops.value_or(0),
                    static_cast<double>(x) * y * z, 1,
                    label.part == LayerPart::kExperts ? 1.0 : 0.0};
  });
  std::vector<Workload*> by_step(trace.steps.size());
  for (size_t i = 0; i < steps.size(); ++i) by_step[steps[i]] = &cycles[i].devices[column].work;
  for (size_t step = 0; step < by_step.size(); ++step) {
    const StepId outer = trace.steps[step].outer;
    if (by_step[step] == nullptr && outer != kNone) by_step[step] = by_step[outer];
  }
  Workload* outside_steps = steps.empty() ? &cycles[0].devices[column].work : nullptr;
  const Work& work = device.work;
  const CostLevels levels(trace, work);
  for (size_t item = 0; item < work.size(); ++item) {
    Workload* sum = work.step[item] == kNone ? outside_steps : by_step[work.step[item]];
    if (sum == nullptr) continue;
    const Workload& own = by_label[trace.events.label[work.event[item]]];
    if (work.BeginsOp(item) && levels[item] == CostLevel::kOwn) sum->flops += own.flops;
    sum->blocks += own.blocks;
    sum->items += own.items;
    if (own.experts > 0 && (work.parent.empty() || work.parent[item] == kNone))
      sum->experts += ToMs(trace.events.duration[work.event[item]]);
  }
}

}  // namespace stepscope::diagnosis
