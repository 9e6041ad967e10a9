// Gives steps their duration, order and gaps, however they were found.

#include <algorithm>

#include "base/intervals.h"
#include "base/parallel.h"
#include "trace/draft.h"

namespace stepscope {
namespace {

std::vector<StepId> InOrderOfStart(const std::vector<TimeRange>& windows) {
  std::vector<StepId> order;
  for (StepId step = 0; step < windows.size(); ++step) {
    if (windows[step].exists()) order.push_back(step);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](StepId a, StepId b) { return windows[a].start < windows[b].start; });
  return order;
}

// A batch is often copied in while earlier steps still run, which does not lengthen its step.
void SetWindows(const Trace& trace, Device& device) {
  std::vector<TimeRange>& windows = device.step_windows;
  windows.assign(trace.steps.size(), TimeRange::Nothing());
  std::vector<TimeRange> with_copies = windows;
  for (size_t item = 0; item < device.work.size(); ++item) {
    const StepId step = device.work.step[item];
    if (step == kNone) continue;
    const EventId event = device.work.event[item];
    const Label& label = trace.label(event);
    with_copies[step].Include(trace.events.time(event));
    const bool side_copy = label.activity == Activity::kCopy &&
                           (label.role == Role::kKernel || label.role == Role::kTransfer);
    if (!side_copy) windows[step].Include(trace.events.time(event));
  }
  const std::vector<StepId> order = InOrderOfStart(windows);
  const std::vector<TimeRange> cores = windows;
  for (size_t i = 0; i < order.size(); ++i) {
    TimeRange& window = windows[order[i]];
    const TimeRange all = with_copies[order[i]];
    if (i == 0 || all.start >= cores[order[i - 1]].end) window.start = all.start;
    if (i + 1 == order.size() || all.end <= cores[order[i + 1]].start) window.end = all.end;
  }
  if (order.empty()) windows = std::move(with_copies);
  for (size_t i = windows.size(); i-- > 0;) {
    if (trace.steps[i].outer != kNone) windows[trace.steps[i].outer].Include(windows[i]);
  }
}

// A step that encloses others is followed by the first one to start after it.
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

// Markers around asynchronous calls time the dispatch, and would pass for a very fast step.
void CheckMarkersCoverWork(Trace& trace, const std::vector<TimeRange>& times) {
  const IntervalSet markers(times);
  PicoSum launched = 0;
  PicoSum inside = 0;
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item) {
      const StepId step = device.work.step[item];
      if (step == kNone || trace.steps[step].timed_by != kNone) continue;
      const TimeRange time = trace.events.time(device.work.event[item]);
      launched += time.duration();
      inside += markers.Covered(time);
    }
  }
  const Picos marked = markers.Covered(trace.extent);
  if (inside * 3 >= launched * 2 || (launched - inside) * 10 < marked) return;
  trace.caveats.Add("steps-not-synchronized",
                    "Over a third of the steps' device work ran outside their markers, so step "
                    "times show how long the host took to dispatch it. Wait for a result inside "
                    "each step, or read device time from `programs` and `devices`.");
}

}  // namespace

void WindowsFromWork(Trace& trace) {
  ParallelFor(trace.devices.size(), [&](size_t id) {
    if (trace.devices[id].times_steps()) SetWindows(trace, trace.devices[id]);
  });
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
  const auto renumber = [&](StepId& step) { step = step == kNone ? kNone : new_ids[step]; };
  move_to_new_ids(trace.steps);
  for (Step& step : trace.steps) renumber(step.outer);
  for (Device& device : trace.devices) {
    move_to_new_ids(device.step_windows);
    for (Run& run : device.runs) renumber(run.step);
    for (StepId& step : device.work.step) renumber(step);
  }
}

void TimeSteps(Draft& draft) {
  Trace& trace = draft.trace;
  std::vector<Step>& steps = trace.steps;
  for (DeviceId id = 0; id < trace.devices.size(); ++id) {
    std::vector<TimeRange>& windows = trace.devices[id].step_windows;
    windows.resize(steps.size(), TimeRange::Nothing());
    for (size_t i = 0; i < steps.size(); ++i) {
      Step& step = steps[i];
      if (windows[i].exists() &&
          (step.timed_by == kNone || windows[i].duration() > step.time.duration())) {
        step.time = windows[i];
        step.timed_by = id;
      }
    }
  }

  std::vector<TimeRange> times;
  times.reserve(steps.size());
  for (const Step& step : steps) times.push_back(step.time);
  SetGaps(steps, times, kNone);
  for (DeviceId id = 0; id < trace.devices.size(); ++id) {
    Device& device = trace.devices[id];
    SetGaps(steps, device.step_windows, id);
    for (size_t i = 0; device.times_steps() && i < steps.size(); ++i) {
      if (steps[i].timed_by == kNone) device.step_windows[i] = steps[i].time;
    }
  }
  CheckMarkersCoverWork(trace, times);

  // Markers on the host are in order already, and a step without device work must keep its place.
  const bool all_on_devices =
      std::all_of(steps.begin(), steps.end(), [](auto& step) { return step.timed_by != kNone; });
  const std::vector<StepId> order = InOrderOfStart(times);
  if (!all_on_devices || std::is_sorted(order.begin(), order.end())) return;
  std::vector<StepId> new_ids(order.size());
  for (StepId i = 0; i < order.size(); ++i) new_ids[order[i]] = i;
  RenumberSteps(trace, new_ids);
}

}  // namespace stepscope
