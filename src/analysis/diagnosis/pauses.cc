#include "analysis/diagnosis/pauses.h"

#include <algorithm>
#include <map>

#include "analysis/common/rows.h"
#include "trace/unrecorded_time.h"

namespace stepscope::diagnosis {
namespace {

// A copy to the host blocks the host if its call lasts until the copy is done, or if one of the
// next few calls waits for the device.
std::optional<Read> BlockingCopy(const Trace& trace, EventId copy) {
  constexpr EventId kNearbyCalls = 4;
  const EventId call = trace.events.cause[copy];
  // A read on another thread, such as a logger's, does not delay the steps.
  if (call == kNone || !trace.tracks[trace.TrackOf(call)].drives) return std::nullopt;
  Read read{trace.events.time(call), trace.label(call).name};
  const EventId end = std::min(trace.tracks[trace.TrackOf(call)].end, call + 1 + kNearbyCalls);
  for (EventId next = call + 1; next < end && trace.label(next).role != Role::kLaunch; ++next) {
    if (!trace.label(next).traits.waits_for_device) continue;
    read.time.Include(trace.events.time(next));
    break;
  }
  for (EventId outer = trace.events.parent[call]; outer != kNone;
       outer = trace.events.parent[outer]) {
    const Label& label = trace.label(outer);
    if (label.role == Role::kOperator && label.traits.builtin_operator) read.name = label.name;
  }
  return read.time.end >= trace.events.time(copy).middle() ? std::optional(read) : std::nullopt;
}

IntervalSet Staging(const Trace& trace) {
  std::vector<TimeRange> times;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first; track.kind == TrackKind::kThread && event < track.end;
         ++event) {
      const Label& label = trace.label(event);
      if (label.role == Role::kOther && label.traits.copies_to_device)
        times.push_back(trace.events.time(event));
    }
  }
  return IntervalSet(std::move(times));
}

// Finds the time until which a paused device was waiting for the host. Pauses must come in order.
class LaunchCursor {
 public:
  LaunchCursor(const Trace& trace, const Device& device) : trace_(trace), device_(device) {}

  Picos HostUntil(TimeRange pause) {
    const std::vector<Execution>& executions = device_.executions;
    const Work& work = device_.work;
    while (execution_ < executions.size() && executions[execution_].time.end <= pause.middle())
      ++execution_;
    while (item_ < work.size() && trace_.events.start[work.event[item_]] < pause.end) ++item_;
    EventId launch = item_ < work.size() ? trace_.events.cause[work.event[item_]] : kNone;
    if (device_.kind != DeviceKind::kGpu) {
      // A TPU or CPU runs a whole program without the host.
      if (execution_ < executions.size() && executions[execution_].time.start <= pause.middle())
        return pause.start;
      launch = execution_ < executions.size() ? executions[execution_].launch : kNone;
    }
    launch_start_ = launch == kNone ? kTimeLimit : trace_.events.start[launch];
    return launch == kNone ? pause.end
                           : std::clamp(trace_.events.time(launch).end, pause.start, pause.end);
  }

  // The start of the launch call that ended the latest pause.
  Picos launch_start() const { return launch_start_; }

 private:
  Picos launch_start_ = kTimeLimit;
  const Trace& trace_;
  const Device& device_;
  size_t execution_ = 0;
  size_t item_ = 0;
};

}  // namespace

HostActivity::HostActivity(const Trace& trace) {
  waits = IntervalSet(Collect(trace.host_waits, &HostWait::time)).Union(UnrecordedGpuTime(trace));
  std::vector<TimeRange> times;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first;
         (track.drives || track.kind == TrackKind::kStream) && event < track.end; ++event) {
      const Label& label = trace.label(event);

      if (label.role == Role::kDispatch || label.role == Role::kEnqueue)
        times.push_back(trace.events.time(event));
      if (track.drives && label.traits.reads_value)
        reads.push_back({trace.events.time(event), label.name});
      if (label.activity != Activity::kCopy || !label.traits.copies_to_host) continue;
      if (const std::optional<Read> read = BlockingCopy(trace, event)) reads.push_back(*read);
    }
  }
  dispatching = IntervalSet(std::move(times));
  if (trace.device_kind == DeviceKind::kGpu) staging = Staging(trace);
  std::sort(reads.begin(), reads.end(),
            [](const Read& a, const Read& b) { return a.time.end < b.time.end; });
}

Pauses ExplainPauses(const Trace& trace, const HostActivity& host, const Device& device,
                     const IntervalSet& busy, TimeRange window, Picos longest_short_pause) {
  std::vector<TimeRange> sync;
  std::vector<TimeRange> long_pauses;
  std::vector<TimeRange> short_pauses;
  std::map<std::string_view, PicoSum> by_read;
  LaunchCursor launches(trace, device);
  auto read = host.reads.begin();
  const auto explain = [&](TimeRange pause) {
    const bool is_short = pause.duration() <= longest_short_pause;
    // On a GPU, even the pause before a queued kernel is the price of launching it.
    if (const Picos until = launches.HostUntil(pause); !is_short || device.kind != DeviceKind::kGpu)
      pause.end = until;
    if (pause.duration() == 0) return;
    while (read != host.reads.end() && read->time.end < pause.start) ++read;
    if (read != host.reads.end() && read->time.end <= pause.end) {
      sync.push_back({std::max(pause.start, read->time.start), pause.end});
      by_read[read->name] += sync.back().duration();
      pause.end = sync.back().start;
    }
    if (const Picos call = std::max(pause.start, launches.launch_start());
        !is_short && call < pause.end) {
      short_pauses.push_back({call, pause.end});
      pause.end = call;
    }
    if (pause.duration() > 0) (is_short ? short_pauses : long_pauses).push_back(pause);
  };
  Picos idle_since = window.start;
  for (const TimeRange work : busy.Touching(window)) {
    if (work.start > idle_since) explain({idle_since, work.start});
    idle_since = work.end;
  }
  if (idle_since < window.end) explain({idle_since, window.end});

  Pauses pauses{.sync = IntervalSet(std::move(sync)).Without(host.waits)};
  const IntervalSet waiting = IntervalSet(std::move(long_pauses)).Without(host.waits);
  pauses.gap = waiting.Without(host.dispatching);
  pauses.launch = IntervalSet(std::move(short_pauses))
                      .Without(host.waits)
                      .Union(waiting.Intersection(host.dispatching));
  if (host.staging.total() > 0) {
    pauses.staging = pauses.gap.Union(pauses.launch).Intersection(host.staging);
    pauses.gap = pauses.gap.Without(host.staging);
    pauses.launch = pauses.launch.Without(host.staging);
  }
  pauses.read = KeyOfLargest(by_read);
  return pauses;
}

}  // namespace stepscope::diagnosis
