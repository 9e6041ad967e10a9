// Finds the host's compilations and waits for input, which can explain an idle device.

#include <algorithm>

#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// One compilation is logged as overlapping events on several threads, which are merged here. It
// starts at the call that triggered it, because not every version of JAX logs tracing and lowering.
void FindCompilations(Draft& draft) {
  Trace& trace = draft.trace;
  for (const EventId event : draft.KeyEvents(Role::kCompile)) {
    Compilation found{.program = trace.label(event).subject,
                      .time = trace.events.time(event),
                      .function = trace.label(event).traits.function};
    const EventId dispatch = trace.Enclosing(event, Role::kDispatch);
    Compilation* last = trace.compilations.empty() ? nullptr : &trace.compilations.back();
    if (last != nullptr && found.time.start < last->time.end) {
      last->time.Include(found.time);
      if (last->program.empty())
        std::tie(last->program, last->function) = std::tie(found.program, found.function);
      continue;
    }
    if (dispatch != kNone) {
      found.program = trace.label(dispatch).subject;
      found.function = trace.label(dispatch).traits.function;
      found.time.start = trace.events.start[dispatch];
      if (last != nullptr) found.time.start = std::max(found.time.start, last->time.end);
    }
    trace.compilations.push_back(found);
  }
  for (const Compilation& compilation : trace.compilations) {
    trace.host_waits.push_back({compilation.time, Activity::kCompile, compilation.program});
  }
}

// Marks the threads that run the training loop. A loader on any other thread is prefetching, so no
// device waits for it directly.
void MarkDrivingThreads(Draft& draft) {
  Trace& trace = draft.trace;
  for (const Role role : {Role::kStep, Role::kDispatch, Role::kOptimizerStep}) {
    const std::vector<EventId> events = draft.KeyEvents(role);
    for (const EventId event : events) trace.tracks[trace.TrackOf(event)].drives = true;
    if (!events.empty()) return;
  }
  // Threads that only copy are prefetching, unless nothing computes.
  for (const Activity activity : {Activity::kCompute, Activity::kCopy}) {
    for (const Device& device : trace.devices) {
      for (const EventId event : device.work.event) {
        const Label& label = trace.label(event);
        if (label.activity != activity) continue;
        const EventId on_host = label.role == Role::kOperator ? event : trace.events.cause[event];
        if (on_host != kNone) trace.tracks[trace.TrackOf(on_host)].drives = true;
      }
    }
    if (std::ranges::any_of(trace.tracks, &Track::drives)) return;
  }
}

bool InsideSameActivity(const Trace& trace, EventId event) {
  const Activity activity = trace.label(event).activity;
  for (EventId outer = trace.events.parent[event]; outer != kNone;
       outer = trace.events.parent[outer]) {
    if (trace.label(outer).activity == activity) return true;
  }
  return false;
}

// The step markers and the dispatches of the program with the most time, in order of start.
std::vector<EventId> StepCalls(const Draft& draft) {
  const Trace& trace = draft.trace;
  std::vector<EventId> calls = draft.KeyEvents(Role::kStep);
  std::vector<PicoSum> time(trace.programs.size());
  for (const Device& device : trace.devices) {
    for (const Execution& execution : device.executions)
      time[execution.program] += execution.time.duration();
  }
  if (time.empty()) return calls;
  const std::string_view main =
      trace.programs[std::ranges::max_element(time) - time.begin()].function;
  for (const EventId call : draft.KeyEvents(Role::kDispatch)) {
    if (trace.label(call).traits.function == main) calls.push_back(call);
  }
  std::ranges::stable_sort(calls, {}, [&](EventId call) { return trace.events.start[call]; });
  return calls;
}

// Whether a range contains a whole step. If so, it is not a wait for input, whatever its name.
bool HoldsStep(const Trace& trace, const std::vector<EventId>& markers, EventId event) {
  const TimeRange time = trace.events.time(event);
  const auto next = std::ranges::partition_point(
      markers, [&](EventId marker) { return trace.events.start[marker] < time.start; });
  return next != markers.end() && trace.events.time(*next).end <= time.end &&
         trace.TrackOf(*next) == trace.TrackOf(event);
}

}  // namespace

void FindHostWaits(Draft& draft) {
  Trace& trace = draft.trace;
  FindCompilations(draft);
  MarkDrivingThreads(draft);
  const std::vector<EventId> markers = StepCalls(draft);
  // TensorFlow's graph executor has no dispatch events, and waits for input on its own threads.
  const bool graph_executor = draft.KeyEvents(Role::kDispatch).empty();
  for (const EventId event : draft.key_events) {
    const Label& label = trace.label(event);
    const bool waits = trace.tracks[trace.TrackOf(event)].drives ||
                       (graph_executor && label.role == Role::kInputWait);
    if (!waits || label.role == Role::kCompile) continue;
    if (label.activity == Activity::kCompile && !InsideSameActivity(trace, event)) {
      const EventId dispatch = trace.Enclosing(event, Role::kDispatch);
      trace.host_waits.push_back({trace.events.time(event), Activity::kCompile,
                                  dispatch == kNone ? label.name : trace.label(dispatch).subject});
    } else if (label.activity == Activity::kInput && !HoldsStep(trace, markers, event)) {
      draft.input_waits.push_back(event);
    }
  }
}

}  // namespace stepscope
