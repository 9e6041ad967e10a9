#include "trace/unrecorded_time.h"

#include <algorithm>

namespace stepscope {

IntervalSet BusyOnAnyDevice(const Trace& trace, Picos bridged) {
  std::vector<TimeRange> times;
  for (const Device& device : trace.devices) {
    const size_t first = times.size();
    for (const EventId event : device.work.event) {
      const TimeRange time = trace.events.time(event);
      if (time.duration() == 0) continue;
      if (times.size() > first && time.start - times.back().end <= bridged) {
        times.back().Include(time);
      } else {
        times.push_back(time);
      }
    }
  }
  return IntervalSet(std::move(times));
}

IntervalSet UnrecordedGpuTime(const Trace& trace) {
  // A waiting thread wakes, and a queued kernel starts, well within this time.
  constexpr Picos kLongestLatency = 200 * kMicrosecond;
  if (trace.device_kind != DeviceKind::kGpu) return {};
  std::vector<TimeRange> waits;
  for (const Track& track : trace.tracks) {
    for (EventId event = track.first; track.drives && event < track.end; ++event) {
      if (trace.events.duration[event] > kLongestLatency &&
          trace.label(event).traits.synchronizes_gpu)
        waits.push_back(trace.events.time(event));
    }
  }
  // A call that copies a result to the host first waits for the work that is queued before the
  // copy.
  for (const Device& device : trace.devices) {
    for (const EventId copy : device.work.event) {
      const EventId call =
          trace.label(copy).traits.copies_to_host ? trace.events.cause[copy] : kNone;
      if (call == kNone || !trace.tracks[trace.TrackOf(call)].drives) continue;
      const TimeRange wait =
          trace.events.time(call).ClippedTo({-kTimeLimit, trace.events.start[copy]});
      if (wait.duration() > kLongestLatency) waits.push_back(wait);
    }
  }
  if (waits.empty()) return {};
  const IntervalSet idle =
      IntervalSet(std::move(waits)).Without(BusyOnAnyDevice(trace, kLongestLatency));
  std::vector<TimeRange> long_idle;
  std::ranges::copy_if(idle.ranges(), std::back_inserter(long_idle),
                       [](TimeRange time) { return time.duration() > kLongestLatency; });
  return IntervalSet(std::move(long_idle));
}

}  // namespace stepscope
