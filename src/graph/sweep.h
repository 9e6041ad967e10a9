#pragma once

#include <algorithm>
#include <vector>

#include "trace/trace.h"

namespace stepscope::graph {

// Goes through a window of a thread in order of time. enter(event, outer) is given the context of
// what encloses an event, and returns the event's own. visit(time, context) is called for each
// stretch of time, even an empty one, with the context of the innermost event.
template <typename Context, typename Enter, typename Visit>
void SweepThread(const Trace& trace, TrackId thread, TimeRange window, const Context& outside,
                 Enter enter, Visit visit) {
  struct Open {
    Picos end;
    EventId event;
    Context context;
  };
  std::vector<Open> open{{window.end, kNone, outside}};
  Picos now = window.start;
  const auto close_until = [&](Picos time) {
    while (open.size() > 1 && open.back().end <= time) {
      visit(TimeRange{now, open.back().end}, open.back().context);
      now = open.back().end;
      open.pop_back();
    }
    visit(TimeRange{now, time}, open.back().context);
    now = time;
  };
  const auto begin = [&](EventId event) {
    // An event that only overlaps this one's start is not its parent, and must not cut it short.
    const EventId parent = trace.events.parent[event];
    while (open.size() > 1 && (parent == kNone || open.back().event > parent)) open.pop_back();
    const Picos end = std::clamp(trace.events.time(event).end, now, open.back().end);
    open.push_back({end, event, enter(event, open.back().context)});
  };
  std::vector<EventId> enclosing;
  for (EventId event = trace.At(thread, window.start - 1); event != kNone;
       event = trace.events.parent[event])
    enclosing.push_back(event);
  std::for_each(enclosing.rbegin(), enclosing.rend(), begin);
  const EventId end = trace.FirstFrom(thread, window.end);
  for (EventId event = trace.FirstFrom(thread, window.start); event < end; ++event) {
    if (trace.label(event).role == Role::kInFlight) continue;
    close_until(trace.events.start[event]);
    begin(event);
  }
  close_until(window.end);
}

}  // namespace stepscope::graph
