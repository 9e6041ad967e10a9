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
  std::vector<std::pair<Picos, Context>> open{{window.end, outside}};
  Picos now = window.start;
  const auto close_until = [&](Picos time) {
    while (open.size() > 1 && open.back().first <= time) {
      visit(TimeRange{now, open.back().first}, open.back().second);
      now = open.back().first;
      open.pop_back();
    }
    visit(TimeRange{now, time}, open.back().second);
    now = time;
  };
  const auto begin = [&](EventId event) {
    const Picos end = std::clamp(trace.events.time(event).end, now, open.back().first);
    open.emplace_back(end, enter(event, open.back().second));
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
