#include "analysis/common/breakdown.h"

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
  ForEachSelfRange(trace, work, [&](size_t item, TimeRange range) {
    const EventId event = work.event[item];
    range.end = std::min(range.end, trace.ActiveTime(event).end);
    if (range.exists()) add(trace.label(event).activity, range);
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
  layers_[0] = IntervalSet(std::move(ranges[kCompute]));
  if (barriers.total() > 0) layers_[0] = layers_[0].Without(barriers);
  for (size_t layer = kCommunication; layer < kCount; ++layer) {
    if (!ranges[layer].empty()) {
      layers_.push_back(layers_.back().Union(IntervalSet(std::move(ranges[layer]))));
    }
    layer_of_[layer] = layers_.size() - 1;
  }
}

DeviceActivity::Cursor::Cursor(const DeviceActivity& activity)
    : activity_(activity),
      communication_(activity.communication_),
      layers_(activity.layers_.begin(), activity.layers_.end()) {}

Breakdown DeviceActivity::Cursor::During(TimeRange window) {
  if (window.duration() == 0) return {};
  std::array<Picos, kCount> covered{};
  for (size_t i = 0; i < kCount; ++i) {
    const size_t layer = activity_.layer_of_[i];
    const bool same = i > 0 && layer == activity_.layer_of_[i - 1];
    covered[i] = same ? covered[i - 1] : layers_[layer].Covered(window);
  }
  const auto added_by = [&](Layer layer) { return covered[layer] - covered[layer - 1]; };
  return {.compute = ToMs(covered[kCompute] + added_by(kInExecution)),
          .communication = ToMs(added_by(kCommunication)),
          .copy = ToMs(added_by(kCopy)),
          .input = ToMs(added_by(kInfeed) + added_by(kInput)),
          .compile = ToMs(added_by(kCompile)),
          .other = ToMs(window.duration() - covered[kInput] + added_by(kBusy)),
          .hidden_communication = ToMs(communication_.Covered(window) - added_by(kCommunication)),
          .idle = ToMs(window.duration() - covered[kBusy])};
}

std::vector<DeviceActivity> ActivityOfDevices(const Trace& trace) {
  std::vector<DeviceActivity> activities(trace.devices.size());
  ParallelFor(activities.size(), [&](size_t id) {
    if (trace.devices[id].work.size() == 0) return;
    activities[id] = DeviceActivity(trace, static_cast<DeviceId>(id));
  });
  return activities;
}

std::vector<const IntervalSet*> ComputeOfDevices(const std::vector<DeviceActivity>& activities) {
  std::vector<const IntervalSet*> compute;
  compute.reserve(activities.size());
  for (const DeviceActivity& activity : activities) compute.push_back(&activity.compute());
  return compute;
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
