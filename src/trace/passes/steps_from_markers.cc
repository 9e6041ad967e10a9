// Finds steps from the markers that the job recorded, on the host or on the devices.

#include <algorithm>
#include <map>
#include <tuple>

#include "trace/passes/draft.h"
#include "trace/passes/marker_index.h"

namespace stepscope {
namespace {

constexpr std::string_view kUnnamedKind = "step";

bool IsInnerMarker(const Trace& trace, EventId marker) {
  const Label& label = trace.label(marker);
  for (EventId outer = trace.events.parent[marker]; outer != kNone;
       outer = trace.events.parent[outer]) {
    const Label& around = trace.label(outer);
    if (label.role == Role::kStep) {
      if (around.role == Role::kStep && around.subject == label.subject) return true;
    } else if (around.role == Role::kImplicitStep || around.activity == Activity::kInput) {
      return true;
    }
  }
  // A runtime's range is also an inner one if another function called it from a different thread.
  if (label.role == Role::kStep) return false;
  EventId caused = trace.events.parent[marker];
  while (caused != kNone && trace.events.cause[caused] == kNone) {
    caused = trace.events.parent[caused];
  }
  return caused != kNone;
}

std::vector<EventId> HostMarkers(const Draft& draft) {
  std::vector<EventId> markers = draft.KeyEvents(Role::kStep);
  if (markers.empty()) markers = draft.KeyEvents(Role::kImplicitStep);
  std::erase_if(markers, [&](EventId marker) { return IsInnerMarker(draft.trace, marker); });
  return markers;
}

std::vector<Step> StepsOf(const Trace& trace, const std::vector<EventId>& markers,
                          const HashMap<EventId, uint64_t>& numbers) {
  std::vector<Step> steps;
  HashMap<uint64_t, int64_t> earlier;
  HashMap<EventId, StepId> step_of;
  for (const EventId marker : markers) {
    const Label& label = trace.label(marker);
    const std::string_view kind = label.subject.empty() ? kUnnamedKind : label.subject;
    const uint64_t series = HashOf(kind, label.role == Role::kStep ? trace.TrackOf(marker) : 0);
    const auto number = static_cast<int64_t>(FindOr(numbers, marker, earlier[series]++));
    const EventId outer = trace.Enclosing(trace.events.parent[marker], Role::kStep);
    step_of[marker] = static_cast<StepId>(steps.size());
    steps.push_back(
        {.kind = kind,
         .number = number,
         .phase = trace.recorded_durations.contains(marker) ? Phase::kPartial : Phase::kSteady,
         .time = trace.events.time(marker),
         .marker = trace.events.time(marker),
         .outer = FindOr(step_of, outer, kNone)});
  }
  return steps;
}

const Track* StepTrack(const Trace& trace, DeviceId device) {
  return trace.devices[device].times_steps() ? trace.FindTrack(device, TrackKind::kSteps) : nullptr;
}

// Joins the markers on the devices' own step lines into steps.
class DeviceMarkers {
 public:
  DeviceMarkers(Draft& draft, std::vector<Step> host_steps, const MarkerIndex& index,
                const HashMap<EventId, uint64_t>& numbers)
      : draft_(draft),
        trace_(draft.trace),
        host_steps_(std::move(host_steps)),
        index_(index),
        numbers_(numbers) {}

  void Build() {
    for (DeviceId id = 0; id < trace_.devices.size(); ++id) {
      if (const Track* track = StepTrack(trace_, id)) AddDevice(id, *track);
    }
    // Unnamed markers around different programs are different kinds of step.
    if (programs_of_unnamed_.size() < 2) {
      for (const StepId step : unnamed_) trace_.steps[step].kind = kUnnamedKind;
    }
    for (DeviceId id = 0; id < trace_.devices.size(); ++id) {
      if (StepTrack(trace_, id) == nullptr) AssignWithin(id, {});
    }
  }

 private:
  struct Marked {
    TimeRange time;
    StepId step;
  };

  void AddDevice(DeviceId id, const Track& track) {
    Device& device = trace_.devices[id];
    std::vector<Marked> marked;
    HashMap<int64_t, int> repeats;
    size_t execution = 0;
    size_t item = 0;
    for (EventId marker = track.first; marker < track.end; ++marker) {
      const TimeRange time = trace_.events.time(marker);
      const Execution* longest = nullptr;
      for (; execution < device.executions.size() &&
             device.executions[execution].time.middle() < time.end;
           ++execution) {
        const Execution& candidate = device.executions[execution];
        if (candidate.time.middle() < time.start) continue;
        if (!longest || candidate.time.duration() > longest->time.duration()) longest = &candidate;
      }
      uint32_t host_step = longest ? longest->step : kNone;
      for (; item < device.work.size(); ++item) {
        const Picos start = trace_.events.start[device.work.event[item]];
        if (start >= time.end) break;
        if (host_step == kNone && !longest && start >= time.start) {
          host_step = device.work.step[item];
        }
      }
      const EventId cause = trace_.events.cause[marker];
      if (cause != kNone) host_step = index_.MarkerOf(cause);

      const auto number = static_cast<int64_t>(FindOr(numbers_, marker, marker - track.first));
      const StepId step = host_step != kNone
                              ? FindOrAdd({host_step, 0, 0}, host_steps_[host_step])
                              : AddUnlinked(marker, number, repeats[number]++, longest);
      device.step_windows.resize(trace_.steps.size(), TimeRange::Nothing());
      device.step_windows[step].Include(time);
      marked.push_back({time, step});
    }
    AssignWithin(id, marked);
  }

  StepId AddUnlinked(EventId marker, int64_t number, int repeat, const Execution* longest) {
    Step step{.kind = trace_.label(marker).subject, .number = number};
    const bool unnamed = step.kind.empty();
    if (unnamed) step.kind = longest ? trace_.programs[longest->program].name : kUnnamedKind;
    const StepId id = FindOrAdd({kNone, number, repeat}, step);
    if (unnamed) {
      programs_of_unnamed_.insert(step.kind);
      unnamed_.push_back(id);
    }
    return id;
  }

  using Key = std::tuple<uint32_t, int64_t, int>;
  StepId FindOrAdd(const Key& key, const Step& step) {
    const auto [entry, added] = by_key_.try_emplace(key, trace_.steps.size());
    if (added) trace_.steps.emplace_back(step).outer = kNone;
    return entry->second;
  }

  // Assigns a device's work to the marker around it. If the device has no markers, its work keeps
  // the host step that launched it.
  void AssignWithin(DeviceId id, const std::vector<Marked>& marked) {
    Device& device = trace_.devices[id];
    const auto translate = [&](TimeRange time, StepId host_step) {
      if (marked.empty())
        return host_step == kNone ? kNone : FindOr(by_key_, Key{host_step, 0, 0}, kNone);
      const auto after = std::ranges::partition_point(
          marked, [&](const Marked& m) { return m.time.start <= time.middle(); });
      const bool inside = after != marked.begin() && time.middle() <= after[-1].time.end;
      return inside ? after[-1].step : kNone;
    };
    for (Execution& execution : device.executions)
      execution.step = translate(execution.time, execution.step);
    for (size_t item = 0; item < device.work.size(); ++item) {
      const uint32_t execution = draft_.execution_of_work[id][item];
      Work& work = device.work;
      work.step.Set(item, execution != kNone
                              ? device.executions[execution].step
                              : translate(trace_.events.time(work.event[item]), work.step[item]));
    }
  }

  Draft& draft_;
  Trace& trace_;
  std::vector<Step> host_steps_;
  const MarkerIndex& index_;
  const HashMap<EventId, uint64_t>& numbers_;
  std::map<Key, StepId> by_key_;
  HashSet<std::string_view> programs_of_unnamed_;
  std::vector<StepId> unnamed_;
};

// A runtime marks every function that it runs, most of which do nothing on a device.
void DropStepsWithoutCompute(Trace& trace) {
  std::vector<StepId> new_ids(trace.steps.size(), kNone);
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item) {
      const StepId step = device.work.step[item];
      const bool computes = trace.label(device.work.event[item]).activity == Activity::kCompute;
      if (step != kNone && computes) new_ids[step] = 0;
    }
  }
  StepId kept = 0;
  for (StepId& id : new_ids) id = id == kNone ? kNone : kept++;
  RenumberSteps(trace, new_ids);
}

}  // namespace

void JoinSimultaneousSteps(Trace& trace) {
  std::map<std::pair<std::string_view, int64_t>, size_t> latest;
  std::vector<StepId> new_ids(trace.steps.size());
  StepId count = 0;
  for (size_t i = 0; i < new_ids.size(); ++i) {
    Step& step = trace.steps[i];
    const auto [entry, added] = latest.try_emplace({step.kind, step.number}, i);
    const size_t other = std::exchange(entry->second, i);
    const bool same = !added && trace.steps[other].time.end > step.time.start;
    new_ids[i] = same ? new_ids[other] : count++;
    if (same) step.time.Include(trace.steps[other].time);
    step.marker = step.time;
  }
  if (count < new_ids.size()) RenumberSteps(trace, new_ids);
}

void ChooseStepTiming(Draft& draft) {
  Trace& trace = draft.trace;
  WindowsFromWork(trace);
  if (trace.device_kind != DeviceKind::kCpu && !draft.conventions.markers_time_steps) return;
  if (HostRunsAhead(trace)) {
    trace.caveats.Add("steps-timed-by-work",
                      "The host ran ahead of the device or waited for earlier work, so its markers "
                      "do not time the steps. Each is timed by its own work on the device; "
                      "`steps --wide` has the markers' lengths.");
  } else {
    for (Device& device : trace.devices) device.step_windows.clear();
  }
}

bool StepsFromMarkers(Draft& draft) {
  Trace& trace = draft.trace;
  const std::vector<EventId> markers = HostMarkers(draft);
  std::vector<Marker> placed;
  placed.reserve(markers.size());
  for (const EventId marker : markers)
    placed.push_back({trace.events.time(marker), trace.TrackOf(marker)});
  const MarkerIndex index(trace, placed);
  const HashMap<EventId, uint64_t> numbers = draft.Collect(&Hints::step_numbers);
  if (!markers.empty()) AssignToMarkers(draft, index);
  std::vector<Step> host_steps = StepsOf(trace, markers, numbers);
  for (DeviceId id = 0; id < trace.devices.size(); ++id) {
    if (StepTrack(trace, id) == nullptr) continue;
    DeviceMarkers(draft, std::move(host_steps), index, numbers).Build();
    return true;
  }
  if (markers.empty()) return false;
  trace.steps = std::move(host_steps);
  JoinSimultaneousSteps(trace);
  // A runtime's own marker ends as soon as the work is scheduled.
  if (trace.label(markers[0]).role == Role::kImplicitStep) {
    DropStepsWithoutCompute(trace);
    WindowsFromWork(trace);
  } else {
    ChooseStepTiming(draft);
  }
  return !trace.steps.empty();
}

}  // namespace stepscope
