#include "graph/launches.h"

#include <algorithm>
#include <vector>

#include "base/statistics.h"
#include "graph/dependencies.h"

namespace stepscope::graph {
namespace {

EventId LaunchOf(const Trace& trace, EventId work) {
  const EventId cause = trace.events.cause[work];
  return cause != kNone && trace.label(cause).role == Role::kLaunch ? cause : kNone;
}

void SplitIdleTime(const Trace& trace, std::span<const EventId> work, LaunchTimes& times) {
  PicoSum host = 0;
  PicoSum kernel = 0;
  PicoSum other = 0;
  Picos busy_until = trace.events.start[work.front()];
  for (const EventId event : work) {
    const TimeRange time = trace.events.time(event);
    const EventId launch = LaunchOf(trace, event);
    const Picos pause = std::max<Picos>(0, time.start - busy_until);
    if (launch != kNone && trace.events.start[launch] > busy_until) {
      host += pause;
    } else {
      (pause < kShortestWait ? kernel : other) += pause;
    }
    busy_until = std::max(busy_until, time.end);
  }
  times.host_wait = ToMs(host);
  times.kernel_wait = ToMs(kernel);
  times.other_wait = ToMs(other);
}

// Work is in the queue from the start of its launch to its own start.
void MeasureQueue(const std::vector<TimeRange>& waits, LaunchTimes& times) {
  std::vector<std::pair<Picos, int>> changes;
  TimeRange span = TimeRange::Nothing();
  PicoSum waited = 0;
  for (const TimeRange wait : waits) {
    changes.insert(changes.end(), {{wait.start, 1}, {wait.end, -1}});
    span.Include(wait);
    waited += wait.duration();
  }
  std::sort(changes.begin(), changes.end());
  int64_t depth = 0;
  times.deepest_queue = 0;
  for (const auto& [time, change] : changes) {
    times.deepest_queue = std::max(*times.deepest_queue, depth += change);
  }
  times.mean_queue = span.duration() == 0 ? 0 : ToMs(waited) / ToMs(span.duration());
}

}  // namespace

LaunchTimes MeasureLaunches(const Trace& trace, std::span<const EventId> work) {
  std::vector<double> delays;
  std::vector<TimeRange> waits;
  for (const EventId event : work) {
    const EventId launch = LaunchOf(trace, event);
    if (launch == kNone) continue;
    const TimeRange call = trace.events.time(launch);
    const Picos start = trace.events.start[event];
    delays.push_back(ToMs(std::max<Picos>(0, start - call.end)));
    waits.push_back({call.start, std::max(call.start, start)});
  }
  if (delays.empty()) return {};
  const Statistics delay = Describe(delays);
  LaunchTimes times{.median_delay = delay.median, .longest_delay = delay.max};
  SplitIdleTime(trace, work, times);
  MeasureQueue(waits, times);
  return times;
}

}  // namespace stepscope::graph
