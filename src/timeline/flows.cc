#include "timeline/flows.h"

namespace stepscope::timeline {

Flows FlowsOf(const Timeline& timeline, Place place, size_t most) {
  const Row& row = timeline.rows()[place.row];
  Flows flows;
  if (row.derived && !row.derived->launches.empty()) {
    const EventId launch = row.derived->launches[place.event];
    if (launch != kNone) return {{{timeline.PlaceOf(row.host, launch), place}}, 1};
  }
  if (row.track == kNone) return flows;
  const Events& events = row.trace->events;
  const auto add = [&](EventId effect) {
    if (++flows.total > most) return;
    flows.kept.push_back(
        {timeline.PlaceOf(row.host, events.cause[effect]), timeline.PlaceOf(row.host, effect)});
  };
  if (events.cause[place.event] != kNone) add(place.event);

  const EventId end =
      std::max(place.event + 1, row.spans.FirstFrom(row.spans.time(place.event).end));
  std::vector<bool> inside(end - place.event);
  const auto is_inside = [&](EventId event) {
    return event >= place.event && event < end && inside[event - place.event];
  };
  inside[0] = true;
  for (EventId event = place.event + 1; event < end; ++event)
    inside[event - place.event] = is_inside(events.parent[event]);
  for (const Track& track : row.trace->tracks) {
    for (EventId event = track.first; event < track.end; ++event) {
      if (is_inside(events.cause[event]) && !is_inside(event)) add(event);
    }
  }
  return flows;
}

Flows FlowsIn(const Timeline& timeline, TimeRange window, size_t most) {
  Flows flows;
  for (size_t id = 0; id < timeline.rows().size(); ++id) {
    const Row& row = timeline.rows()[id];
    if (row.track == kNone) continue;
    const EventId end = row.spans.FirstFrom(window.end);
    for (EventId event = row.spans.FirstFrom(window.start); event < end; ++event) {
      const EventId cause = row.trace->events.cause[event];
      if (cause == kNone) continue;
      if (++flows.total > most) return flows;
      flows.kept.push_back({timeline.PlaceOf(row.host, cause), {id, event}});
    }
  }
  return flows;
}

}  // namespace stepscope::timeline
