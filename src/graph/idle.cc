#include "graph/idle.h"

#include <algorithm>
#include <map>

#include "trace/unrecorded_time.h"

namespace stepscope::graph {
namespace {

// A pause counts as the cost of a launch only if it is also under a twentieth of a cycle.
constexpr Picos kLaunchPauseDivisor = 20;

template <typename Wanted>
IntervalSet TimeOnThreads(const Trace& trace, bool only_drivers, Wanted wanted) {
  std::vector<TimeRange> times;
  if (std::ranges::none_of(trace.labels, wanted)) return {};
  for (const Track& track : trace.tracks) {
    if (track.kind != TrackKind::kThread || (only_drivers && !track.drives)) continue;
    for (EventId event = track.first; event < track.end; ++event) {
      if (wanted(trace.label(event))) times.push_back(trace.events.time(event));
    }
  }
  return IntervalSet(std::move(times));
}

// Finds the call that a paused device was waiting for. Pauses must come in order.
class PauseCursor {
 public:
  PauseCursor(const Trace& trace, const Device& device)
      : trace_(trace), device_(device), launches_(trace, device) {}

  // The call's time. If it is unknown, the host is taken to have sent the work as the pause ended.
  TimeRange CallThatEnds(TimeRange pause) {
    const Work& work = device_.work;
    while (item_ < work.size() && trace_.events.start[work.event[item_]] < pause.end) ++item_;
    if (device_.kind != DeviceKind::kGpu) {
      // A TPU or CPU runs a whole program without the host.
      const Execution* execution = launches_.ExecutionFrom(pause.middle());
      if (execution != nullptr && execution->time.start <= pause.middle())
        return {pause.start, pause.start};
    }
    const EventId call =
        launches_.CallFor(item_ < work.size() ? work.event[item_] : kNone, pause.middle());
    return call == kNone ? TimeRange{pause.end, pause.end} : trace_.events.time(call);
  }

 private:
  const Trace& trace_;
  const Device& device_;
  LaunchCursor launches_;
  size_t item_ = 0;
};

}  // namespace

HostActivity::HostActivity(const Trace& trace)
    : unrecorded(UnrecordedGpuTime(trace)), reads(FindReads(trace)) {
  std::vector<TimeRange> times;
  times.reserve(trace.host_waits.size());
  for (const HostWait& wait : trace.host_waits) times.push_back(wait.time);
  waits = IntervalSet(std::move(times)).Union(unrecorded);
  dispatching = TimeOnThreads(trace, /*only_drivers=*/true, [](const Label& label) {
    return label.role == Role::kDispatch || label.role == Role::kEnqueue;
  });
  if (trace.device_kind != DeviceKind::kGpu) return;
  staging = TimeOnThreads(trace, /*only_drivers=*/false, [](const Label& label) {
    return label.role == Role::kOther && label.traits.copies_to_device;
  });
}

Pauses ExplainPauses(const Trace& trace, const HostActivity& host, const Device& device,
                     DisjointSets busy, TimeRange window, Picos cycle) {
  const Picos longest_short_pause = std::min(kLongestLatency, cycle / kLaunchPauseDivisor);
  std::vector<TimeRange> sync;
  std::vector<TimeRange> long_pauses;
  std::vector<TimeRange> short_pauses;
  std::map<std::string_view, PicoSum> by_read;
  // A GPU has a pause after nearly every kernel. Room that is not used takes no memory.
  if (device.kind == DeviceKind::kGpu) short_pauses.reserve(device.work.size());
  PauseCursor calls(trace, device);
  auto read = host.reads.begin();
  const auto explain = [&](TimeRange pause) {
    const bool is_short = pause.duration() <= longest_short_pause;
    const TimeRange call = calls.CallThatEnds(pause);
    // On a GPU, even the pause before a queued kernel is the price of launching it.
    if (!is_short || device.kind != DeviceKind::kGpu)
      pause.end = std::clamp(call.end, pause.start, pause.end);
    if (pause.duration() == 0) return;
    while (read != host.reads.end() && read->time.end < pause.start) ++read;
    if (read != host.reads.end() && read->time.end <= pause.end) {
      sync.push_back({std::max(pause.start, read->time.start), pause.end});
      by_read[read->name] += sync.back().duration();
      pause.end = sync.back().start;
    }
    if (const Picos called = std::max(pause.start, call.start); !is_short && called < pause.end) {
      short_pauses.push_back({called, pause.end});
      pause.end = called;
    }
    if (pause.duration() > 0) (is_short ? short_pauses : long_pauses).push_back(pause);
  };
  busy.ForEachGap(window, explain);

  Pauses pauses{IntervalSet(std::move(sync)), IntervalSet(std::move(long_pauses)),
                IntervalSet(std::move(short_pauses))};
  for (IntervalSet* set : {&pauses.sync, &pauses.gap, &pauses.launch}) set->Remove(host.waits);
  if (host.dispatching.total() > 0) {
    pauses.launch = pauses.launch.Union(pauses.gap.Intersection(host.dispatching));
    pauses.gap.Remove(host.dispatching);
  }
  if (host.staging.total() > 0) {
    pauses.staging =
        pauses.gap.Intersection(host.staging).Union(pauses.launch.Intersection(host.staging));
    pauses.gap.Remove(host.staging);
    pauses.launch.Remove(host.staging);
  }
  const auto longest =
      std::ranges::max_element(by_read, {}, [](auto& each) { return each.second; });
  if (longest != by_read.end()) pauses.read = longest->first;
  return pauses;
}

std::vector<IdleRange> ListIdleTime(const Trace& trace, const Pauses& pauses, DisjointSets busy,
                                    TimeRange window) {
  const auto waits_for = [&](Activity activity) {
    std::vector<TimeRange> times;
    for (const HostWait& wait : trace.host_waits) {
      if (wait.activity == activity) times.push_back(wait.time.ClippedTo(window));
    }
    return IntervalSet(std::move(times));
  };
  std::vector<IdleRange> list;
  IntervalSet left = busy.Gaps(window);
  const auto take = [&](const IntervalSet& times, Part part) {
    if (times.total() == 0) return;
    const IntervalSet taken = left.Intersection(times);
    for (const TimeRange time : taken.ranges()) list.push_back({time, part});
    left = left.Without(taken);
  };
  take(pauses.launch, kLaunch);
  take(pauses.gap, kHostGap);
  take(pauses.sync, kSync);
  take(pauses.staging, kCopy);
  take(waits_for(Activity::kCompile), kCompile);
  take(waits_for(Activity::kInput), kInput);
  for (const TimeRange time : left.ranges()) list.push_back({time, kUnexplained});
  std::ranges::stable_sort(list, {}, [](const IdleRange& idle) { return idle.time.start; });
  return list;
}

}  // namespace stepscope::graph
