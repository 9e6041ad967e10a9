#include "analysis/diagnosis/facts.h"

#include <algorithm>
#include <map>

#include "analysis/common/host_steps.h"
#include "analysis/common/rows.h"
#include "analysis/diagnosis/cycle_contents.h"
#include "analysis/diagnosis/pauses.h"
#include "analysis/memory/allocators.h"
#include "analysis/steps/compile_reasons.h"
#include "base/parallel.h"
#include "base/statistics.h"
#include "trace/work.h"

namespace stepscope::diagnosis {
namespace {

// A pause up to this long, and up to a twentieth of a cycle, counts as the cost of a launch.
constexpr Picos kLongestLaunchPause = kMillisecond;
constexpr Picos kLaunchPauseDivisor = 20;
// A device with under a fiftieth of the busiest one's work only helps, and is idle by design.
constexpr Picos kHelperDeviceDivisor = 50;

// Splits windows of one device's time into parts. It is fastest if they come in order of time.
class PartTimer {
 public:
  PartTimer(const DeviceActivity& activity, const Pauses& pauses)
      : activity_(activity),
        staging_(pauses.staging),
        sync_(pauses.sync),
        gap_(pauses.gap),
        launch_(pauses.launch) {}

  PartTimes Of(TimeRange window) {
    const Breakdown parts = activity_.During(window);
    const double staging = ToMs(staging_.Covered(window));
    PartTimes times{{parts.compute, parts.communication, parts.copy + staging, parts.input,
                     parts.compile, ToMs(sync_.Covered(window)), ToMs(gap_.Covered(window)),
                     ToMs(launch_.Covered(window))}};
    times[kUnexplained] =
        std::max(0.0, parts.other - staging - times[kSync] - times[kHostGap] - times[kLaunch]);
    return times;
  }

 private:
  DeviceActivity::Cursor activity_;
  IntervalSet::Cursor staging_;
  IntervalSet::Cursor sync_;
  IntervalSet::Cursor gap_;
  IntervalSet::Cursor launch_;
};

TimeRange GapAfter(const Step& step) { return {step.time.end, step.cycle().end}; }

// Estimates the last step's gap, which the capture does not hold, from the earlier gaps.
PartTimes UsualGap(const Trace& trace, const std::vector<StepId>& steps, PartTimer& timer) {
  constexpr size_t kEnoughGaps = 64;
  std::array<std::vector<double>, kParts> parts;
  for (size_t i = 0; i + 1 < std::min(steps.size(), kEnoughGaps); ++i) {
    const PartTimes gap = timer.Of(GapAfter(trace.steps[steps[i]]));
    for (size_t part = 0; part < kParts; ++part) parts[part].push_back(gap[part]);
  }
  PartTimes usual{};
  // This is the lower median, so that one stall in two gaps is not taken to recur.
  for (size_t part = 0; part < kParts; ++part)
    usual[part] = Percentile(parts[part], 0.5).value_or(0);
  return usual;
}

// The subject of the host's waits of this activity in which the device is idle the longest.
std::string LongestWait(const Trace& trace, const IntervalSet& busy, const IntervalSet& during,
                        Activity activity) {
  std::map<std::string_view, PicoSum> idle_by_subject;
  for (const HostWait& wait : trace.host_waits) {
    if (wait.activity != activity) continue;
    for (const TimeRange range : during.Touching(wait.time)) {
      const TimeRange time = wait.time.ClippedTo(range);
      idle_by_subject[wait.subject] += time.duration() - busy.Covered(time);
    }
  }
  return std::string(KeyOfLargest(idle_by_subject));
}

void DescribeCompilations(const Trace& trace, TimeRange during, HostFacts& facts) {
  const auto time_in_steps = [&](const Compilation& compilation) {
    return compilation.time.ClippedTo(during).duration();
  };
  const auto longest = std::ranges::max_element(trace.compilations, {}, time_in_steps);
  if (longest == trace.compilations.end() || time_in_steps(*longest) == 0) return;
  facts.compile_reason = ReasonsForCompiling(trace)[longest - trace.compilations.begin()];
}

void CountPythonCalls(const Trace& trace, const IntervalSet& busy, TimeRange during,
                      HostFacts& facts) {
  if (std::ranges::count(trace.labels, Role::kPythonFrame, &Label::role) == 0) return;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first; track.drives && event < track.end; ++event) {
      const Picos start = trace.events.start[event];
      if (trace.label(event).role == Role::kPythonFrame && during.Contains(start) &&
          busy.Covered({start, start + 1}) == 0)
        ++facts.idle_python_calls;
    }
  }
  facts.idle_python_calls /= static_cast<double>(facts.cycles.size());
}

std::vector<AllocatorFacts> DescribeAllocators(const Trace& trace) {
  std::vector<AllocatorFacts> all;
  for (const Allocator& allocator : FindAllocators(trace)) {
    const Allocation& peak = allocator.at_peak();
    all.push_back({trace.host, allocator.name, static_cast<double>(peak.in_use),
                   static_cast<double>(peak.capacity),
                   ToMs(trace.events.start[peak.event] - trace.extent.start),
                   GrowthPerStep(trace, UseByStep(trace, allocator)).value_or(0)});
  }
  return all;
}

class CycleFinder {
 public:
  CycleFinder(const Trace& trace, const std::vector<DeviceActivity>& activities,
              std::vector<StepId> steps, HostFacts& facts)
      : trace_(trace),
        activities_(activities),
        steps_(std::move(steps)),
        facts_(facts),
        host_(trace) {
    for (const StepId id : steps_) {
      const Step& step = trace.steps[id];
      // Steps can overlap on a device, and no instant may count twice.
      if (!windows_.empty())
        windows_.back().end =
            std::clamp(step.time.start, windows_.back().start, windows_.back().end);
      windows_.push_back(
          {step.time.start, step.time.end + step.gap.value_or(MarkerOverhang(step))});
      during_.Include(windows_.back());
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      facts.cycles.push_back({trace.steps[steps_[i]].number,
                              ToMs(windows_[i].start - trace.extent.start),
                              ToMs(windows_[i].end - trace.extent.start)});
    }
  }

  void FillFacts(const std::vector<DeviceId>& devices) {
    for (Cycle& cycle : facts_.cycles) cycle.by_device.resize(devices.size());
    std::vector<Pauses> pauses(devices.size());
    ParallelFor(devices.size(), [&](size_t i) { pauses[i] = AddDevice(devices[i], i); });
    const auto count = static_cast<double>(devices.size());
    for (Cycle& cycle : facts_.cycles) {
      for (const PartTimes& device : cycle.by_device) {
        for (size_t part = 0; part < kParts; ++part) cycle.parts[part] += device[part] / count;
      }
    }
    const IntervalSet& busy = activities_[devices[0]].busy();
    const Work& work = trace_.devices[devices[0]].work;
    const auto cycles = static_cast<double>(steps_.size());
    const auto first_from = [&](Picos time) {
      return std::partition_point(work.event.begin(), work.event.end(),
                                  [&](EventId e) { return trace_.events.start[e] < time; });
    };
    facts_.work_items =
        static_cast<double>(first_from(during_.end) - first_from(during_.start)) / cycles;

    facts_.staging = ToMs(pauses[0].staging.Covered(during_)) / cycles;
    for (const DeviceId id : devices)
      facts_.barriers += ToMs(TimeAtBarriers(trace_, id).Covered(during_)) / cycles / count;
    facts_.read = pauses[0].read;
    facts_.loader = LongestWait(trace_, busy, TimesOfOwnInput(), Activity::kInput);
    facts_.compiled = LongestWait(trace_, busy, IntervalSet({during_}), Activity::kCompile);
    DescribeCompilations(trace_, during_, facts_);
    CountPythonCalls(trace_, busy, during_, facts_);
    FindCycleContents(trace_, windows_, pauses[0].gap.Union(pauses[0].sync), facts_.cycles);
  }

 private:
  // A lone step has no gap. The time from its marker's start to its first work, in which the host
  // may wait for the batch, is used as its gap.
  TimeRange LeadIn() const {
    const Step& step = trace_.steps[steps_[0]];
    const bool stands_in = steps_.size() == 1 && !step.gap && step.marker.start < step.time.start;
    return {stands_in ? step.marker.start : step.time.start, step.time.start};
  }

  // A wait for input in a gap belongs to the step that follows. If that step is of another kind,
  // this returns the gap before the next step of this kind, or an empty range if there is none.
  std::optional<TimeRange> InputGapElsewhere(size_t index) const {
    const Step& step = trace_.steps[steps_[index]];
    StepId last = steps_[index];
    for (StepId id = last + 1; id < trace_.steps.size(); ++id) {
      if (trace_.steps[id].outer != step.outer) continue;
      if (trace_.steps[id].kind == step.kind)
        return last == steps_[index] ? std::nullopt : std::optional(GapAfter(trace_.steps[last]));
      last = id;
    }
    return last == steps_[index] ? std::nullopt : std::optional(TimeRange());
  }

  // The times in which the host may be fetching batches for steps of this kind.
  IntervalSet TimesOfOwnInput() const {
    std::vector<TimeRange> times = windows_;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const std::optional<TimeRange> gap = InputGapElsewhere(i);
      if (!gap) continue;
      times[i] = trace_.steps[steps_[i]].time;
      times.push_back(*gap);
    }
    times.push_back(LeadIn());
    return IntervalSet(std::move(times));
  }

  // Devices that do not wait for each other drift apart, so each has its own bounds for a step.
  TimeRange WindowOn(const Device& device, size_t index) const {
    const StepId id = steps_[index];
    const Step& step = trace_.steps[id];
    const TimeRange own = device.step_windows[id];
    if (step.timed_by == kNone || !own.exists()) return windows_[index];
    if (!step.gap) return {own.start, own.end + MarkerOverhang(step)};
    const bool follows = id + 1 < trace_.steps.size() && trace_.steps[id + 1].outer == step.outer &&
                         device.step_windows[id + 1].exists();
    return {own.start,
            follows ? std::max(own.start, device.step_windows[id + 1].start) : own.end + *step.gap};
  }

  Pauses AddDevice(DeviceId id, size_t column) {
    const Device& device = trace_.devices[id];
    TimeRange during = during_;
    during.Include(LeadIn());
    during.Include(WindowOn(device, 0));
    during.Include(WindowOn(device, steps_.size() - 1));
    const Picos longest_short_pause = std::min(
        kLongestLaunchPause, windows_[windows_.size() / 2].duration() / kLaunchPauseDivisor);
    Pauses pauses =
        ExplainPauses(trace_, host_, device, activities_[id].busy(), during, longest_short_pause);
    PartTimer timer(activities_[id], pauses);
    for (size_t i = 0; i < windows_.size(); ++i) {
      PartTimes& times = facts_.cycles[i].by_device[column] = timer.Of(WindowOn(device, i));
      if (const std::optional<TimeRange> gap = InputGapElsewhere(i)) {
        times[kInput] =
            std::max(0.0, times[kInput] - timer.Of(GapAfter(trace_.steps[steps_[i]]))[kInput]) +
            timer.Of(*gap)[kInput];
      }
    }
    if (!trace_.steps[steps_.back()].gap) {
      PartTimes usual = UsualGap(trace_, steps_, timer);
      if (const std::optional<TimeRange> gap = InputGapElsewhere(0))
        usual[kInput] = timer.Of(*gap)[kInput];
      const PartTimes lead = timer.Of(LeadIn());
      for (const Part part : {kInput, kHostGap}) usual[part] += lead[part];
      const Picos end = trace_.steps[steps_.back()].time.end;
      const PartTimes seen = timer.Of({end, windows_.back().end});
      for (size_t part = 0; part < kParts; ++part)
        facts_.cycles.back().by_device[column][part] += std::max(0.0, usual[part] - seen[part]);
    }
    if (column > 0) return {};  // Only the first device's pauses are used later.
    return pauses;
  }

  const Trace& trace_;
  const std::vector<DeviceActivity>& activities_;
  std::vector<StepId> steps_;
  HostFacts& facts_;
  HostActivity host_;
  std::vector<TimeRange> windows_;
  TimeRange during_ = TimeRange::Nothing();
};

}  // namespace

PartTimes MedianParts(const HostFacts& host) {
  PartTimes medians{};
  std::vector<double> values(host.cycles.size());
  for (size_t part = 0; part < kParts; ++part) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = host.cycles[i].parts[part];
    medians[part] = MedianInPlace(values);
  }
  return medians;
}

HostFacts GatherFacts(const Trace& trace, const std::vector<DeviceActivity>& activities,
                      const StepFilter& filter) {
  const TypicalSteps typical = FindTypicalSteps(trace, filter.Kept(trace));
  HostFacts facts{trace.host,
                  typical.kind,
                  trace.steps_inferred,
                  trace.framework,
                  trace.device_kind,
                  std::ranges::any_of(trace.tracks, &Track::drives),
                  trace.unread_device_events,
                  std::ranges::any_of(trace.labels, [&](const Label& label) {
                    return label.traits.profiler_step && label.subject == typical.kind;
                  })};
  std::vector<StepId> steps;
  for (StepId id = 0; typical.steady && id < trace.steps.size(); ++id) {
    if (typical.used[id]) steps.push_back(id);
  }
  std::vector<Picos> busy(trace.devices.size());
  for (DeviceId id = 0; !steps.empty() && id < busy.size(); ++id) {
    if (trace.devices[id].times_steps())
      busy[id] = activities[id].busy().Covered(
          {trace.steps[steps.front()].time.start, trace.steps[steps.back()].time.end});
  }
  const Picos busiest = busy.empty() ? 0 : std::ranges::max(busy);
  std::vector<DeviceId> devices;
  for (DeviceId id = 0; id < busy.size(); ++id) {
    if (busy[id] <= busiest / kHelperDeviceDivisor) continue;
    devices.push_back(id);
    facts.devices.emplace_back(trace.devices[id].name);
  }
  ParallelFor(2, [&](size_t task) {
    if (task == 1) facts.allocators = DescribeAllocators(trace);
    if (task == 0 && !devices.empty())
      CycleFinder(trace, activities, steps, facts).FillFacts(devices);
  });
  return facts;
}

}  // namespace stepscope::diagnosis
