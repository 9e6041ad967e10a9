#include "analysis/diagnosis/facts.h"

#include <algorithm>
#include <map>

#include "analysis/common/host_steps.h"
#include "analysis/common/rows.h"
#include "analysis/diagnosis/cycle_contents.h"
#include "analysis/diagnosis/host_time.h"
#include "analysis/steps/compile_reasons.h"
#include "base/parallel.h"
#include "base/search.h"
#include "base/statistics.h"
#include "trace/work.h"

namespace stepscope::diagnosis {
namespace {

using graph::Pauses;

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

  // Also adds to `other` the parts that the breakdown counts as that.
  PartTimes Of(TimeRange window, PartTimes* other = nullptr) {
    const Breakdown parts = activity_.During(window);
    const double staging = ToMs(staging_.Covered(window));
    PartTimes times{{parts.compute, parts.communication, parts.copy + staging, parts.input,
                     parts.compile, ToMs(sync_.Covered(window)), ToMs(gap_.Covered(window)),
                     ToMs(launch_.Covered(window))}};
    times[kUnexplained] =
        std::max(0.0, parts.other - staging - times[kSync] - times[kHostGap] - times[kLaunch]);
    if (other == nullptr) return times;
    (*other)[kCopy] += staging;
    for (const Part part : {kSync, kHostGap, kLaunch, kUnexplained}) (*other)[part] += times[part];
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
std::string LongestWait(const Trace& trace, DisjointSets busy, const IntervalSet& during,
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

void CountPythonCalls(const Trace& trace, DisjointSets busy, TimeRange during, HostFacts& facts) {
  const std::vector<Role> roles = Collect(trace.labels, &Label::role);
  if (std::ranges::count(roles, Role::kPythonFrame) == 0) return;
  const IntervalSet idle = busy.Gaps(during);
  const std::span<const TimeRange> pauses = idle.ranges();
  for (const Track& track : trace.tracks) {
    auto pause = pauses.begin();
    for (EventId event = track.first; track.drives && event < track.end; ++event) {
      const Picos start = trace.events.start[event];
      const auto ended = [&](TimeRange each) { return each.end <= start; };
      if (pause != pauses.end() && ended(*pause))
        pause = PartitionPointNear(pause, pauses.end(), pause, ended);
      if (pause == pauses.end()) break;
      if (pause->start <= start && roles[trace.events.label[event]] == Role::kPythonFrame)
        ++facts.idle_python_calls;
    }
  }
  facts.idle_python_calls /= static_cast<double>(facts.cycles.size());
}

// A product may also launch small helper kernels, and a job has small copies of every kind, so
// these go by where most of the time is.
Setup SetupOfGpu(const Trace& trace) {
  constexpr int kFirstWithTf32 = 80;
  constexpr size_t kEnoughKernels = 20'000;
  const auto device = std::ranges::find_if(trace.devices, &Device::times_steps);
  if (device == trace.devices.end() || device->kind != DeviceKind::kGpu) return {};
  PicoSum without_tf32 = 0;
  PicoSum on_device = 0;
  const Work& work = device->work;
  for (size_t item = work.size() - std::min(work.size(), kEnoughKernels); item < work.size();
       ++item) {
    const Label& label = trace.label(work.event[item]);
    const Picos time = trace.events.duration[work.event[item]];
    if (label.op != kNone && trace.ops[label.op].cost.precision == Precision::k32Bit)
      without_tf32 += label.traits.tensor_cores == false ? time : -time;
    if (label.activity == Activity::kCopy)
      on_device += label.traits.copies_to_device || label.traits.copies_to_host ? -time : time;
  }
  const bool offers_tf32 = device->hardware.capability >= kFirstWithTf32 && !device->hardware.amd;
  return {.copies_on_device = on_device > 0, .lacks_tf32 = offers_tf32 && without_tf32 > 0};
}

Setup SetupOf(const Trace& trace) {
  Setup setup = SetupOfGpu(trace);
  for (const Label& label : trace.labels) {
    const NameTraits& traits = label.traits;
    setup.has_loader |= label.activity == Activity::kInput;
    setup.copies_pageable |= traits.copies_to_device && traits.pinned == false;
    setup.copies_pinned |= traits.copies_to_device && traits.pinned == true;
    setup.traces_python |= label.role == Role::kPythonFrame;
    setup.compiles |= traits.from_torch_compile;
    setup.replays_graphs |= traits.launches_graph;
    setup.ddp |= traits.from_ddp;
    setup.fsdp |= traits.from_fsdp;
  }
  return setup;
}

class CycleFinder {
 public:
  // Without steps, `all` is the one cycle.
  CycleFinder(const HostSources& sources, std::vector<StepId> steps, TimeRange all,
              HostFacts& facts)
      : sources_(sources),
        trace_(sources.trace),
        activities_(ActivityOfDevices(trace_)),
        steps_(std::move(steps)),
        facts_(facts) {
    if (steps_.empty()) windows_.push_back(all);
    for (const StepId id : steps_) {
      const Step& step = trace_.steps[id];
      // Steps can overlap on a device, and no instant may count twice.
      if (!windows_.empty())
        windows_.back().end =
            std::clamp(step.time.start, windows_.back().start, windows_.back().end);
      windows_.push_back(
          {step.time.start, step.time.end + step.gap.value_or(MarkerOverhang(step))});
    }
    facts.cycles.reserve(windows_.size());
    for (size_t i = 0; i < windows_.size(); ++i) {
      during_.Include(windows_[i]);
      facts.cycles.push_back({steps_.empty() ? 0 : trace_.steps[steps_[i]].number,
                              ToMs(windows_[i].start - trace_.extent.start),
                              ToMs(windows_[i].end - trace_.extent.start)});
    }
    replayed_ = graph::ChooseWindow(trace_, steps_, during_, sources.detail);
  }

  void FillFacts() {
    const std::vector<DeviceId>& devices = facts_.device_ids;
    for (Cycle& cycle : facts_.cycles) cycle.devices.resize(devices.size());
    std::vector<DeviceOutcome> outcomes(devices.size());
    std::vector<graph::DeviceTime> times(devices.size());
    ParallelFor(devices.size(), [&](size_t i) { outcomes[i] = AddDevice(i, times[i]); });
    const auto count = static_cast<double>(devices.size());
    for (Cycle& cycle : facts_.cycles) {
      for (const DeviceCycle& device : cycle.devices) {
        for (size_t part = 0; part < kParts; ++part)
          cycle.parts[part] += device.parts[part] / count;
      }
    }
    for (const DeviceOutcome& outcome : outcomes) {
      for (size_t part = 0; part < kParts; ++part) {
        facts_.other_in_steps[part] += outcome.other[part] - outcome.other_in_gaps[part];
        facts_.other_in_gaps[part] += outcome.other_in_gaps[part];
      }
    }
    const Pauses& pauses = outcomes[0].pauses;
    RunInParallel(
        {[&] { ShareOutHostTime(pauses); },
         [&] {
           facts_.graph = graph::BuildGraph(trace_, sources_.host, sources_.arrivals, replayed_,
                                            times, sources_.detail);
         },
         [&] { FindCycleContents(trace_, windows_, pauses.gap.Union(pauses.sync), facts_.cycles); },
         [&] { Describe(pauses); }});
    facts_.graph.lead_in = outcomes[0].lead_in;
  }

 private:
  struct DeviceOutcome {
    Pauses pauses;  // Only the first device's are kept.
    PartTimes other{};
    PartTimes other_in_gaps{};
    PartTimes lead_in{};
  };

  void Describe(const Pauses& pauses) {
    const std::vector<DeviceId>& devices = facts_.device_ids;
    const auto count = static_cast<double>(devices.size());
    const DisjointSets busy = activities_[devices[0]].busy();
    const Work& work = trace_.devices[devices[0]].work;
    const auto cycles = static_cast<double>(windows_.size());
    const auto first_from = [&](Picos time) { return work.FirstFrom(trace_.events, time); };
    facts_.work_items =
        static_cast<double>(first_from(during_.end) - first_from(during_.start)) / cycles;

    facts_.staging = ToMs(pauses.staging.Covered(during_)) / cycles;
    for (const DeviceId id : devices)
      facts_.barriers += ToMs(TimeAtBarriers(trace_, id).Covered(during_)) / cycles / count;
    facts_.read = pauses.read;
    for (const TimeRange pause : pauses.launch.Touching(during_))
      facts_.longest_launch = std::max(facts_.longest_launch, ToMs(pause.duration()));
    facts_.loader = LongestWait(trace_, busy, TimesOfOwnInput(), Activity::kInput);
    facts_.compiled = LongestWait(trace_, busy, IntervalSet({during_}), Activity::kCompile);
    DescribeCompilations(trace_, during_, facts_);
    CountPythonCalls(trace_, busy, during_, facts_);
  }

  void ShareOutHostTime(const Pauses& pauses) {
    std::vector<TimeRange> windows = windows_;
    windows[0].start = LeadIn().start;
    FindHostShares(trace_, windows, pauses.gap, kHostGap, facts_);
    FindHostShares(trace_, windows, pauses.sync, kSync, facts_);
  }

  // A lone step has no gap. The time from its marker's start to its first work, in which the host
  // may wait for the batch, is used as its gap.
  TimeRange LeadIn() const {
    if (steps_.empty()) return {during_.start, during_.start};
    const Step& step = trace_.steps[steps_[0]];
    const bool stands_in = steps_.size() == 1 && !step.gap && step.marker.start < step.time.start;
    return {stands_in ? step.marker.start : step.time.start, step.time.start};
  }

  // A wait for input in a gap belongs to the step that follows. If that step is of another kind,
  // this returns the gap before the next step of this kind, or an empty range if there is none.
  std::optional<TimeRange> InputGapElsewhere(size_t index) const {
    if (steps_.empty()) return std::nullopt;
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
    if (steps_.empty()) return during_;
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

  // When the step's work ends on the device.
  Picos StepEndOn(const Device& device, size_t index) const {
    if (steps_.empty()) return during_.end;
    const TimeRange own = device.step_windows[steps_[index]];
    return own.exists() ? own.end : trace_.steps[steps_[index]].time.end;
  }

  DeviceOutcome AddDevice(size_t column, graph::DeviceTime& replayed) {
    const DeviceId id = facts_.device_ids[column];
    const Device& device = trace_.devices[id];
    const DisjointSets busy = activities_[id].busy();
    TimeRange during = during_;
    during.Include(LeadIn());
    if (replayed_.cycles > 0) during.Include(replayed_.time);
    during.Include(WindowOn(device, 0));
    during.Include(WindowOn(device, windows_.size() - 1));
    Pauses pauses = graph::ExplainPauses(trace_, sources_.host, device, busy, during,
                                         windows_[windows_.size() / 2].duration());
    DeviceOutcome outcome;
    PartTimer timer(activities_[id], pauses);
    replayed.id = id;
    for (size_t i = 0; i < windows_.size(); ++i) {
      DeviceCycle& cycle = facts_.cycles[i].devices[column];
      cycle.window = WindowOn(device, i);
      cycle.parts = timer.Of(cycle.window, &outcome.other);
      if (const Picos end = StepEndOn(device, i); end < cycle.window.end)
        timer.Of({end, cycle.window.end}, &outcome.other_in_gaps);
      if (const std::optional<TimeRange> gap = InputGapElsewhere(i)) {
        const double next_steps = timer.Of(GapAfter(trace_.steps[steps_[i]]))[kInput];
        const double own = timer.Of(*gap)[kInput];
        cycle.parts[kInput] = std::max(0.0, cycle.parts[kInput] - next_steps) + own;
        if (column == 0 && own + next_steps > 0) facts_.input_moved = true;
      }
      if (i < replayed_.cycles) replayed.cycles.push_back(cycle.window);
    }
    if (!steps_.empty() && !trace_.steps[steps_.back()].gap)
      outcome.lead_in = AddLastGap(timer, facts_.cycles.back().devices[column].parts);
    AddWorkloads(trace_, device, steps_, column, facts_.cycles);
    if (replayed_.cycles > 0) replayed.idle = ListIdleTime(trace_, pauses, busy, replayed_.time);
    if (column == 0) outcome.pauses = std::move(pauses);
    return outcome;
  }

  // The capture ends before the last step's gap does. Returns the waits of a lone step's lead-in.
  PartTimes AddLastGap(PartTimer& timer, PartTimes& cycle) const {
    PartTimes usual = UsualGap(trace_, steps_, timer);
    if (const std::optional<TimeRange> gap = InputGapElsewhere(0))
      usual[kInput] = timer.Of(*gap)[kInput];
    const PartTimes lead = timer.Of(LeadIn());
    const PartTimes seen = timer.Of({trace_.steps[steps_.back()].time.end, windows_.back().end});
    PartTimes added{};
    for (const Part part : {kInput, kHostGap}) {
      usual[part] += lead[part];
      added[part] = std::max(0.0, lead[part] - seen[part]);
    }
    for (size_t part = 0; part < kParts; ++part)
      cycle[part] += std::max(0.0, usual[part] - seen[part]);
    return added;
  }

  const HostSources& sources_;
  const Trace& trace_;
  const std::vector<DeviceActivity>& activities_;
  std::vector<StepId> steps_;
  HostFacts& facts_;
  std::vector<TimeRange> windows_;
  TimeRange during_ = TimeRange::Nothing();
  graph::Window replayed_;
};

void AddThrottling(const Trace& trace, HostFacts& facts) {
  for (const Sensor& sensor : trace.sensors) {
    const auto device = std::ranges::find(facts.device_ids, sensor.device);
    if (sensor.kind != Sensor::Kind::kThrottle || device == facts.device_ids.end()) continue;
    for (Cycle& cycle : facts.cycles) {
      DeviceCycle& own = cycle.devices[device - facts.device_ids.begin()];
      if (const std::optional<double> percent = sensor.MeanIn(own.window))
        own.throttled = std::max(own.throttled.value_or(0), std::min(*percent / 100, 1.0));
    }
  }
}

}  // namespace

PartTimes MedianParts(const std::vector<const Cycle*>& cycles) {
  PartTimes medians{};
  std::vector<double> values(cycles.size());
  for (size_t part = 0; part < kParts; ++part) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = cycles[i]->parts[part];
    medians[part] = MedianInPlace(values);
  }
  return medians;
}

PartTimes MedianParts(const HostFacts& host) {
  return MedianParts(Collect(host.cycles, [](const Cycle& cycle) { return &cycle; }));
}

HostFacts GatherFacts(const HostSources& sources, const TypicalSteps& typical) {
  const Trace& trace = sources.trace;
  const auto is_bare_marker = [&](const Label& label) {
    return label.traits.profiler_step && label.subject == typical.kind;
  };
  HostFacts facts{.host = trace.host,
                  .kind = typical.kind,
                  .steady = typical.steady || trace.steps.empty(),
                  .has_steps = !trace.steps.empty(),
                  .steps_inferred = trace.steps_inferred,
                  .framework = trace.framework,
                  .device_kind = trace.device_kind,
                  .host_recorded = std::ranges::any_of(trace.tracks, &Track::drives),
                  .unread_device_events = trace.unread_device_events,
                  .kind_unknown = std::ranges::any_of(trace.labels, is_bare_marker),
                  .span = ToMs(trace.extent.duration()),
                  .setup = SetupOf(trace),
                  .engine = trace.engine,
                  .names = std::vector<HostName>(1)};
  std::vector<StepId> steps;
  TimeRange all = TimeRange::Nothing();
  for (StepId id = 0; id < typical.used.size(); ++id) {
    if (!typical.used[id]) continue;
    steps.push_back(id);
    all.Include(trace.steps[id].time);
  }
  const std::vector<DeviceActivity>& activities = ActivityOfDevices(trace);
  std::vector<Picos> busy(trace.devices.size());
  for (DeviceId id = 0; id < busy.size(); ++id) {
    if (!trace.devices[id].times_steps()) continue;
    const DisjointSets time = activities[id].busy();
    busy[id] = facts.has_steps ? (all.exists() ? time.Covered(all) : 0) : time.total();
  }
  const Picos busiest = busy.empty() ? 0 : std::ranges::max(busy);
  for (DeviceId id = 0; id < busy.size(); ++id) {
    if (busy[id] <= busiest / kHelperDeviceDivisor) continue;
    facts.device_ids.push_back(id);
    facts.devices.emplace_back(trace.devices[id].name);
    if (!facts.has_steps) all.Include(activities[id].span());
  }
  if (!facts.devices.empty()) CycleFinder(sources, steps, all, facts).FillFacts();
  AddThrottling(trace, facts);
  const ServerTimes server = FindTokenTimes(trace);
  std::tie(facts.usual_decode, facts.all_decodes) =
      std::tie(server.usual_decode, server.all_decodes);
  for (size_t i = 0; !server.by_step.empty() && i < facts.cycles.size(); ++i) {
    facts.cycles[i].batch = trace.steps[steps[i]].batch;
    facts.cycles[i].tokens = server.by_step[steps[i]];
  }
  return facts;
}

}  // namespace stepscope::diagnosis
