#include "analysis/common/breakdown.h"

#include <numeric>

#include "analysis/common/rows.h"
#include "base/parallel.h"
#include "trace/work.h"

namespace stepscope {

void Breakdown::Add(const Breakdown& more, double weight) {
  for (const BreakdownPart& part : kBreakdownParts) this->*part.ms += more.*part.ms * weight;
  hidden_communication += more.hidden_communication * weight;
  idle += more.idle * weight;
}

DeviceActivity::DeviceActivity(const Trace& trace, DeviceId device) {
  std::array<std::vector<TimeRange>, kCount> ranges;
  const auto add = [&](Activity activity, TimeRange range) {
    static constexpr std::array kLayers{kBusy,   kCompute, kCommunication, kCopy,
                                        kInfeed, kBusy,    kBusy};
    std::vector<TimeRange>& list = ranges[kLayers[static_cast<size_t>(activity)]];
    span_.Include(range);
    if (!list.empty() && list.back().end == range.start) {
      list.back().end = range.end;
    } else {
      list.push_back(range);
    }
  };
  const Work& work = trace.devices[device].work;
  // Room that is not used takes no memory, but a list that grows is copied.
  for (const Layer layer : {kCompute, kCommunication, kCopy}) ranges[layer].reserve(work.size());
  const std::vector<Activity> activity_of = Collect(trace.labels, &Label::activity);
  ForEachSelfRange(trace, work, [&](size_t item, TimeRange range) {
    const EventId event = work.event[item];
    range.end = std::min(range.end, trace.ActiveTime(event).end);
    if (range.exists()) add(activity_of[trace.events.label[event]], range);
  });
  // On a TPU, communication that overlaps compute shows only on the asynchronous line.
  for (const Track& track : trace.tracks) {
    if (track.device != device || track.kind != TrackKind::kInFlight) continue;
    for (EventId event = track.first; event < track.end; ++event) {
      const Activity activity = trace.label(event).activity;
      if (activity == Activity::kCommunication) add(activity, trace.events.time(event));
    }
  }
  const IntervalSet barriers = TimeAtBarriers(trace, device);
  ranges[kCommunication].insert(ranges[kCommunication].end(), barriers.ranges().begin(),
                                barriers.ranges().end());
  if (trace.devices[device].ops_miss_work) {
    for (const Execution& execution : trace.devices[device].executions)
      ranges[kInExecution].push_back(execution.time);
  }
  for (const HostWait& wait : trace.host_waits) {
    ranges[wait.activity == Activity::kCompile ? kCompile : kInput].push_back(wait.time);
  }

  communication_ = IntervalSet(ranges[kCommunication]);
  for (size_t layer = 0; layer < kCount; ++layer) {
    layers_[layer] = IntervalSet(std::move(ranges[layer]));
    if (layer == kCompute) layers_[layer].Remove(barriers);
    for (size_t earlier = 0; earlier < layer; ++earlier) layers_[layer].Remove(layers_[earlier]);
  }
}

DeviceActivity::Cursor::Cursor(const DeviceActivity& activity)
    : communication_(activity.communication_),
      layers_(activity.layers_.begin(), activity.layers_.end()) {}

Breakdown DeviceActivity::Cursor::During(TimeRange window) {
  if (window.duration() == 0) return {};
  std::array<Picos, kCount> in{};
  for (size_t layer = 0; layer < kCount; ++layer) in[layer] = layers_[layer].Covered(window);
  const Picos idle = window.duration() - std::reduce(in.begin(), in.begin() + kBusy + 1);
  return {.compute = ToMs(in[kCompute] + in[kInExecution]),
          .communication = ToMs(in[kCommunication]),
          .copy = ToMs(in[kCopy]),
          .input = ToMs(in[kInfeed] + in[kInput]),
          .compile = ToMs(in[kCompile]),
          .other = ToMs(idle - in[kCompile] - in[kInput] + in[kBusy]),
          .hidden_communication = ToMs(communication_.Covered(window) - in[kCommunication]),
          .idle = ToMs(idle)};
}

const std::vector<DeviceActivity>& ActivityOfDevices(const Trace& trace) {
  return trace.memo.Get([&] {
    std::vector<DeviceActivity> activities(trace.devices.size());
    ParallelFor(activities.size(), [&](size_t id) {
      if (trace.devices[id].work.size() == 0) return;
      activities[id] = DeviceActivity(trace, static_cast<DeviceId>(id));
    });
    return activities;
  });
}

std::vector<const IntervalSet*> ComputeOfDevices(const Trace& trace) {
  return Collect(ActivityOfDevices(trace), [](auto& activity) { return &activity.compute(); });
}

std::optional<Breakdown> StepBreakdowns::Of(const Step& step, TimeRange window) {
  if (step.timed_by != kNone) return On(step.timed_by, window);
  Breakdown sum;
  int devices = 0;
  for (DeviceId id = 0; id < devices_.size(); ++id) {
    if (!trace_.devices[id].times_steps()) continue;
    sum.Add(On(id, window));
    ++devices;
  }
  if (devices == 0) return std::nullopt;
  Breakdown mean;
  mean.Add(sum, 1.0 / devices);
  return mean;
}

}  // namespace stepscope
