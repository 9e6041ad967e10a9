// Assigns device work to the step in which the host launched it.

#include <algorithm>

#include "base/parallel.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// A stream runs in order, so what precedes its first known launch was launched before the capture.
bool LaunchedBeforeCapture(const Trace& trace, EventId event, HashMap<TrackId, EventId>& cache) {
  const TrackId id = trace.TrackOf(event);
  const Track& track = trace.tracks[id];
  const auto [first_linked, added] = cache.try_emplace(id, track.first);
  while (added && first_linked->second < track.end &&
         trace.events.cause[first_linked->second] == kNone) {
    ++first_linked.value();
  }
  return event < first_linked->second && first_linked->second < track.end;
}

void AssignDevice(const Trace& trace, const MarkerIndex& index, const IdRuns& execution_of,
                  Device& device) {
  Work& work = device.work;
  const auto has_launch = [&](const Execution& execution) { return execution.launch != kNone; };
  const auto has_cause = [&](EventId event) { return trace.events.cause[event] != kNone; };
  const bool linked = std::ranges::any_of(device.executions, has_launch) ||
                      std::ranges::any_of(work.event, has_cause);
  const bool by_time = !linked || device.kind == DeviceKind::kCpu;
  for (Execution& execution : device.executions) {
    if (has_launch(execution)) {
      execution.step = index.MarkerOf(execution.launch);
    } else if (by_time) {
      execution.step = index.At(execution.time.start);
    }
  }
  // Work whose launch was lost joins a step only if that step's work surrounds it.
  size_t unlinked_from = 0;
  HashMap<TrackId, EventId> first_linked;
  for (size_t item = 0; item < work.size(); ++item) {
    const EventId event = work.event[item];
    const EventId launch =
        trace.label(event).role == Role::kOperator ? event : trace.events.cause[event];
    if (execution_of[item] != kNone &&
        (by_time || has_launch(device.executions[execution_of[item]]))) {
      work.step.Set(item, device.executions[execution_of[item]].step);
    } else if (launch != kNone) {
      work.step.Set(item, index.MarkerOf(launch));
    } else if (by_time) {
      work.step.Set(item, index.At(trace.events.start[event]));
    } else {
      continue;
    }
    const bool surrounded = unlinked_from > 0 && work.step[unlinked_from - 1] == work.step[item];
    for (size_t i = unlinked_from; surrounded && i < item; ++i) {
      if (!LaunchedBeforeCapture(trace, work.event[i], first_linked))
        work.step.Set(i, work.step[item]);
    }
    unlinked_from = item + 1;
  }
}

}  // namespace

void AssignToMarkers(Draft& draft, const MarkerIndex& index) {
  Trace& trace = draft.trace;
  ParallelFor(trace.devices.size(), [&](size_t id) {
    AssignDevice(trace, index, draft.execution_of_work[id], trace.devices[id]);
  });
}

}  // namespace stepscope
