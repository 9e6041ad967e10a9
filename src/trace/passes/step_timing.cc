// Gives steps their duration, order and gaps, however they were found.

#include <algorithm>

#include "trace/passes/draft.h"

namespace stepscope {
namespace {

std::vector<StepId> InOrderOfStart(const std::vector<TimeRange>& windows) {
  std::vector<StepId> order;
  for (StepId step = 0; step < windows.size(); ++step) {
    if (windows[step].exists()) order.push_back(step);
  }
  std::ranges::stable_sort(order, {}, [&](StepId step) { return windows[step].start; });
  return order;
}

// Where steps overlap, the later one is made to begin when the earlier one ends, so that no time
// counts twice.
void RemoveOverlaps(const std::vector<Step>& steps, std::vector<TimeRange>& windows) {
  std::vector<StepId> order = InOrderOfStart(windows);
  const auto end_of = [&](StepId step) { return windows[step].end; };
  if (!std::ranges::is_sorted(order, {}, end_of)) std::ranges::stable_sort(order, {}, end_of);
  HashMap<StepId, Picos> end_by_outer;
  for (const StepId step : order) {
    Picos& end = end_by_outer.try_emplace(steps[step].outer, windows[step].start).first.value();
    windows[step].start = std::max(windows[step].start, end);
    end = windows[step].end;
  }
}

bool IsOnDevice(const Step& step) { return step.timed_by != kNone; }

std::vector<TimeRange> TimesOf(const std::vector<Step>& steps, bool (*wanted)(const Step&)) {
  std::vector<TimeRange> times;
  times.reserve(steps.size());
  for (const Step& step : steps) times.push_back(wanted(step) ? step.time : TimeRange::Nothing());
  return times;
}

bool AnyOverlap(const std::vector<Step>& steps) {
  const std::vector<TimeRange> times = TimesOf(steps, IsOnDevice);
  std::vector<TimeRange> apart = times;
  RemoveOverlaps(steps, apart);
  return apart != times;
}

void TimeBySlowestDevice(Trace& trace) {
  for (DeviceId id = 0; id < trace.devices.size(); ++id) {
    const std::vector<TimeRange>& windows = trace.devices[id].step_windows;
    for (size_t i = 0; i < windows.size(); ++i) {
      Step& step = trace.steps[i];
      if (windows[i].exists() &&
          (!IsOnDevice(step) || windows[i].duration() > step.time.duration())) {
        step.time = windows[i];
        step.timed_by = id;
      }
    }
  }
}

// If devices drift apart, the slowest window of each step would add up to more than the wall time.
// The device that is slowest overall then times every step in which it takes part.
void TimeByOneDevice(Trace& trace) {
  std::vector<PicoSum> totals(trace.devices.size());
  for (DeviceId id = 0; id < totals.size(); ++id) {
    for (const TimeRange window : trace.devices[id].step_windows) totals[id] += window.duration();
  }
  if (totals.empty()) return;
  const auto slowest = static_cast<DeviceId>(std::ranges::max_element(totals) - totals.begin());
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    const TimeRange window = trace.devices[slowest].step_windows[i];
    if (window.exists())
      std::tie(trace.steps[i].time, trace.steps[i].timed_by) = std::pair(window, slowest);
  }
}

// If other steps are timed by their device work, a step with no work keeps only the part of its
// marker that lies between its neighbours.
void FitStepsWithoutWork(std::vector<Step>& steps) {
  if (std::ranges::all_of(steps, IsOnDevice) || std::ranges::none_of(steps, IsOnDevice)) return;
  HashMap<StepId, StepId> neighbour_by_outer;
  for (StepId i = 0; i < steps.size(); ++i) {
    const StepId before = FindOr(neighbour_by_outer, steps[i].outer, kNone);
    neighbour_by_outer[steps[i].outer] = i;
    if (before == kNone || IsOnDevice(steps[i])) continue;
    const Picos earliest = steps[before].time.end;
    steps[i].time = {std::max(steps[i].time.start, earliest),
                     std::max(steps[i].time.end, earliest)};
  }
  neighbour_by_outer.clear();
  for (auto i = static_cast<StepId>(steps.size()); i-- > 0;) {
    const StepId after = FindOr(neighbour_by_outer, steps[i].outer, kNone);
    neighbour_by_outer[steps[i].outer] = i;
    if (after == kNone) continue;
    Step& step = steps[i];
    const Picos latest = steps[after].time.start;
    if (!IsOnDevice(step))
      step.time = {std::min(step.time.start, latest), std::min(step.time.end, latest)};
    // The last steps have no work because the capture missed it, so the time before them is not a
    // gap.
    if (!IsOnDevice(step) || (!IsOnDevice(steps[after]) && step.gap))
      step.gap = std::max<Picos>(0, latest - step.time.end);
  }
}

// Sets the gap after each step that `timed_by` times. Steps nested inside it are skipped when
// looking for the next step.
void SetGaps(std::vector<Step>& steps, const std::vector<TimeRange>& windows, DeviceId timed_by) {
  const std::vector<StepId> order = InOrderOfStart(windows);
  for (auto step = order.begin(); step != order.end(); ++step) {
    if (steps[*step].timed_by != timed_by) continue;
    const Picos end = windows[*step].end;
    const auto next = std::find_if(step + 1, order.end(), [&](StepId other) {
      return windows[other].end > end || windows[other].start >= end;
    });
    if (next != order.end()) steps[*step].gap = std::max<Picos>(0, windows[*next].start - end);
  }
}

}  // namespace

StepId HostStepFrom(const Trace& trace, Picos time) {
  const auto next = std::ranges::partition_point(
      trace.steps, [&](const Step& step) { return step.host_time().start <= time; });
  const bool inside = next != trace.steps.begin() && next[-1].host_time().Contains(time);
  return static_cast<StepId>(next - trace.steps.begin() - (inside ? 1 : 0));
}

void RenumberSteps(Trace& trace, const std::vector<StepId>& new_ids) {
  size_t kept = 0;
  for (const StepId id : new_ids) kept = id == kNone ? kept : std::max<size_t>(kept, id + 1);
  const auto move_to_new_ids = [&](auto& list) {
    if (list.empty()) return;
    const auto old = list;
    list.resize(kept);
    for (size_t i = 0; i < new_ids.size(); ++i) {
      if (new_ids[i] != kNone) list[new_ids[i]] = old[i];
    }
  };
  const auto new_id = [&](StepId step) { return step == kNone ? kNone : new_ids[step]; };
  move_to_new_ids(trace.steps);
  for (Step& step : trace.steps) step.outer = new_id(step.outer);
  for (Device& device : trace.devices) {
    move_to_new_ids(device.step_windows);
    for (Execution& execution : device.executions) execution.step = new_id(execution.step);
    device.work.step.ChangeAll(new_id);
  }
}

void TimeSteps(Draft& draft) {
  Trace& trace = draft.trace;
  std::vector<Step>& steps = trace.steps;
  for (Device& device : trace.devices) {
    device.step_windows.resize(steps.size(), TimeRange::Nothing());
    RemoveOverlaps(steps, device.step_windows);
  }
  TimeBySlowestDevice(trace);
  // The cores of a TPU have clocks of their own, so one's start cannot follow another's end.
  const bool one_clock = trace.device_kind != DeviceKind::kTpu;
  const bool recorded = std::ranges::any_of(trace.tracks, [](const Track& track) {
    return track.kind == TrackKind::kSteps && track.first < track.end;
  });
  if (!recorded && (!one_clock || AnyOverlap(steps))) TimeByOneDevice(trace);

  const std::vector<TimeRange> times = TimesOf(steps, [](const Step&) { return true; });
  SetGaps(steps, times, kNone);
  const std::vector<TimeRange> on_devices = TimesOf(steps, IsOnDevice);
  for (DeviceId id = 0; id < trace.devices.size(); ++id)
    SetGaps(steps, one_clock && !recorded ? on_devices : trace.devices[id].step_windows, id);
  FitStepsWithoutWork(steps);
  for (Device& device : trace.devices) {
    for (size_t i = 0; device.times_steps() && i < steps.size(); ++i) {
      if (steps[i].timed_by == kNone) device.step_windows[i] = steps[i].time;
    }
  }

  // Markers on the host are in order already, and a step without device work must keep its place.
  const std::vector<StepId> order = InOrderOfStart(times);
  if (!std::ranges::all_of(steps, IsOnDevice) || std::ranges::is_sorted(order)) return;
  std::vector<StepId> new_ids(order.size());
  for (StepId i = 0; i < order.size(); ++i) new_ids[order[i]] = i;
  RenumberSteps(trace, new_ids);
}

}  // namespace stepscope
