// Finds when each step ran on each device, from the work that it launched.

#include <algorithm>

#include "base/parallel.h"
#include "base/statistics.h"
#include "trace/passes/draft.h"
#include "trace/work.h"

namespace stepscope {
namespace {

// One step's work on one stream. A device without streams counts as having one.
struct StreamWork {
  TrackId stream;
  TimeRange time = TimeRange::Nothing();
  // Compute time is compared first, since a collective or a copy can be long only because it waits.
  std::pair<PicoSum, PicoSum> compute_and_all;
};

// Finds the steps' windows on one device. A step's main stream is the one on which it computes
// most, and its work there is the core of its window. Work on other streams ("side work"), such as
// a prefetched batch or a trailing collective, often overlaps a neighbouring step. It lengthens its
// own step's window only where it does not.
class WindowFinder {
 public:
  WindowFinder(const Trace& trace, Device& device)
      : trace_(trace), work_(device.work), windows_(device.step_windows) {}

  void Run() {
    windows_.assign(trace_.steps.size(), TimeRange::Nothing());
    GroupByStream();
    SetCores();
    if (has_side_work_ && !order_.empty()) {
      FollowStreamThatFallsBehind();
      AddSideWork(/*after_core=*/true);
      AddSideWork(/*after_core=*/false);
    }
    for (size_t i = windows_.size(); i-- > 0;) {
      if (trace_.steps[i].outer != kNone) windows_[trace_.steps[i].outer].Include(windows_[i]);
    }
  }

 private:
  TrackId StreamOf(EventId event) {
    if (event < trace_.tracks[track_].first || event >= trace_.tracks[track_].end)
      track_ = trace_.TrackOf(event);
    return trace_.tracks[track_].kind == TrackKind::kStream ? track_ : kNone;
  }

  void GroupByStream() {
    streams_.resize(windows_.size());
    for (size_t item = 0; item < work_.size(); ++item) {
      const StepId step = work_.step[item];
      if (step == kNone) continue;
      const EventId event = work_.event[item];
      const TrackId stream = StreamOf(event);
      std::vector<StreamWork>& list = streams_[step];
      auto own =
          std::find_if(list.rbegin(), list.rend(), [&](auto& s) { return s.stream == stream; });
      has_side_work_ = has_side_work_ || (own == list.rend() && !list.empty());
      StreamWork& entry = own == list.rend() ? list.emplace_back(StreamWork{stream}) : *own;
      const TimeRange time = trace_.ActiveTime(event);
      entry.time.Include(time);
      entry.compute_and_all.second += time.duration();
      if (trace_.label(event).activity == Activity::kCompute)
        entry.compute_and_all.first += time.duration();
    }
  }

  // A step that encloses other steps has no core. Its window covers all of its work.
  void SetCores() {
    std::vector<bool> encloses(windows_.size());
    for (const Step& step : trace_.steps) {
      if (step.outer != kNone) encloses[step.outer] = true;
    }
    for (StepId step = 0; step < windows_.size(); ++step) {
      const std::vector<StreamWork>& list = streams_[step];
      if (encloses[step]) {
        for (const StreamWork& stream : list) windows_[step].Include(stream.time);
      } else if (!list.empty()) {
        windows_[step] = std::ranges::max_element(list, {}, &StreamWork::compute_and_all)->time;
        order_.push_back(step);
      }
    }
    SortByEnd();
  }

  void SortByEnd() {
    std::ranges::stable_sort(order_, {}, [&](StepId step) { return windows_[step].end; });
  }

  TimeRange TimeOn(StepId step, TrackId stream) const {
    const auto found = std::ranges::find(streams_[step], stream, &StreamWork::stream);
    return found == streams_[step].end() ? TimeRange::Nothing() : found->time;
  }

  // A stream that falls further behind the main one with each step is the bottleneck, as when
  // sending takes longer than computing. Its work then becomes the core.
  void FollowStreamThatFallsBehind() {
    constexpr Picos kToleratedParts = 20;  // It may fall behind by 1/N of the steps' time.
    if (order_.size() < 2) return;
    const StepId first = order_.front();
    const StepId last = order_.back();
    Picos most_lost = (windows_[last].end - windows_[first].start) / kToleratedParts;
    std::optional<TrackId> slowest;
    for (const StreamWork& work : streams_[last]) {
      const TimeRange at_first = TimeOn(first, work.stream);
      const TimeRange before_last = TimeOn(order_[order_.size() - 2], work.stream);
      if (!at_first.exists() || before_last.end <= windows_[last].start) continue;
      const Picos lost =
          (work.time.end - windows_[last].end) - (at_first.end - windows_[first].end);
      if (lost > most_lost) std::tie(most_lost, slowest) = std::pair(lost, work.stream);
    }
    if (!slowest) return;
    for (const StepId step : order_) {
      if (const TimeRange time = TimeOn(step, *slowest); time.exists()) windows_[step] = time;
    }
    SortByEnd();
  }

  // The first step has no neighbour to overlap its early side work, and the last has none for its
  // late side work. So that they are timed like the other steps, they ignore the streams on which
  // the adjacent step's work is overlapped.
  HashSet<TrackId> StreamsHiddenAtEdge(bool at_end) const {
    HashSet<TrackId> hidden;
    if (order_.size() < 2) return hidden;
    const TimeRange edge = windows_[at_end ? order_.back() : order_.front()];
    for (const StreamWork& work : streams_[order_[at_end ? order_.size() - 2 : 1]]) {
      if (at_end ? work.time.end > edge.start : work.time.start < edge.end)
        hidden.insert(work.stream);
    }
    return hidden;
  }

  // The end of any work from before the first step that was still running.
  Picos EndOfEarlierWork() const {
    Picos end = -kTimeLimit;
    const Picos core = windows_[order_.front()].start;
    for (size_t item = 0; item < work_.size(); ++item) {
      const TimeRange time = trace_.events.time(work_.event[item]);
      if (time.start >= core) break;
      if (work_.step[item] == kNone && trace_.label(work_.event[item]).activity != Activity::kCopy)
        end = std::max(end, time.end);
    }
    return end;
  }

  void AddSideWork(bool after_core) {
    std::vector<TimeRange> room(windows_.size(), TimeRange::Nothing());
    for (size_t i = 0; i < order_.size(); ++i) {
      const TimeRange own = windows_[order_[i]];
      if (after_core) {
        room[order_[i]] = {own.end,
                           i + 1 < order_.size() ? windows_[order_[i + 1]].start : kTimeLimit};
      } else {
        room[order_[i]] = {i > 0 ? windows_[order_[i - 1]].end : EndOfEarlierWork(), own.start};
      }
    }
    const StepId edge = after_core ? order_.back() : order_.front();
    const HashSet<TrackId> hidden = StreamsHiddenAtEdge(after_core);
    for (size_t item = 0; item < work_.size(); ++item) {
      const StepId step = work_.step[item];
      if (step == kNone) continue;
      const TimeRange part = trace_.ActiveTime(work_.event[item]).ClippedTo(room[step]);
      if (part.duration() > 0 && (step != edge || !hidden.contains(StreamOf(work_.event[item]))))
        windows_[step].Include(part);
    }
  }

  const Trace& trace_;
  const Work& work_;
  std::vector<TimeRange>& windows_;
  std::vector<std::vector<StreamWork>> streams_;  // By step.
  std::vector<StepId> order_;                     // By the end of their cores.
  bool has_side_work_ = false;
  TrackId track_ = 0;
};

// A program waits at its barrier before its first op.
void IncludeBarriers(const Trace& trace, DeviceId id, Device& device) {
  for (const EventId event : BarriersOf(trace, id)) {
    const TimeRange barrier = trace.events.time(event);
    const auto after = std::ranges::partition_point(
        device.executions, [&](const Execution& e) { return e.time.start <= barrier.middle(); });
    if (after == device.executions.begin() || !after[-1].time.Contains(barrier.middle())) continue;
    if (after[-1].step != kNone) device.step_windows[after[-1].step].Include(barrier);
  }
}

// The longest time by which a step's work outlasts its marker, or by which work from outside any
// step reaches into the first. Copies may be prefetches, which hold nothing up.
Picos LongestLag(const Trace& trace, const Device& device) {
  Picos lag = 0;
  Picos earlier_work_end = -kTimeLimit;
  bool in_steps = false;
  for (size_t item = 0; item < device.work.size(); ++item) {
    const EventId event = device.work.event[item];
    const StepId step = device.work.step[item];
    const Label& label = trace.label(event);
    // An operator on the host is over when its call returns.
    if (label.activity == Activity::kCopy || !IsDeviceWork(label)) continue;
    // The true end of an event that had to be shortened is not known.
    if (trace.recorded_durations.contains(event)) continue;
    const Picos end = trace.ActiveTime(event).end;
    if (step == kNone) {
      earlier_work_end = std::max(earlier_work_end, end);
      continue;
    }
    const TimeRange marker = trace.steps[step].marker;
    lag = std::max(lag, end - marker.end);
    if (!in_steps && trace.events.start[event] >= device.step_windows[step].start) {
      lag = std::max(lag, earlier_work_end - marker.start);
      in_steps = true;
    }
  }
  return lag;
}

}  // namespace

void WindowsFromWork(Trace& trace) {
  ParallelFor(trace.devices.size(), [&](size_t id) {
    Device& device = trace.devices[id];
    if (!device.times_steps()) return;
    WindowFinder(trace, device).Run();
    if (device.kind == DeviceKind::kTpu) IncludeBarriers(trace, static_cast<DeviceId>(id), device);
  });
}

bool HostRunsAhead(const Trace& trace) {
  // Up to this share of a step, the marker is as good a measure and includes the host's own time.
  constexpr double kToleratedLag = 0.05;
  std::vector<double> markers;
  Picos lag = 0;
  for (const Device& device : trace.devices) {
    if (!device.times_steps()) continue;
    lag = std::max(lag, LongestLag(trace, device));
    for (size_t i = 0; i < trace.steps.size(); ++i) {
      if (device.step_windows[i].exists())
        markers.push_back(ToMs(trace.steps[i].marker.duration()));
    }
  }
  return !markers.empty() && ToMs(lag) > kToleratedLag * MedianInPlace(markers);
}

}  // namespace stepscope
