// Puts each track in order, sets aside events with impossible times, and finds parents.

#include <algorithm>

#include "base/parallel.h"
#include "base/sort.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// Deeper events get no parent, which bounds every walk up the tree.
constexpr size_t kDeepestNesting = 4096;

// The range of times that can be believed. A broken clock gives times days or years away from the
// rest of the capture.
TimeRange PlausibleTimes(const Trace& trace, bool compact) {
  constexpr size_t kSamples = 1024;
  // A time is implausible if it is beyond both of these from the middle half of the events.
  constexpr Picos kLeastReach = kSecond * 6 * 3600;
  constexpr Picos kReachInBulks = 1000;
  const Events& events = trace.events;
  std::vector<Picos> starts;
  for (size_t i = 0; i < events.start.size(); i += events.start.size() / kSamples + 1) {
    if (events.label[i] != kDropped) starts.push_back(events.start[i]);
  }
  if (starts.empty()) return {-kTimeLimit, 2 * kTimeLimit};
  std::sort(starts.begin(), starts.end());
  const TimeRange bulk{starts[starts.size() / 4], starts[starts.size() * 3 / 4]};
  const auto around = [&](Picos least) {
    const Picos reach =
        std::max(least, std::min(bulk.duration(), kTimeLimit / kReachInBulks) * kReachInBulks);
    return TimeRange{bulk.start - reach, bulk.end + reach};
  };
  const TimeRange far = around(kLeastReach);
  if (!compact) return far;
  // A compact capture has a nearer limit. Long events extend it, and it does not apply if many
  // events lie beyond it, since those cannot all be errors.
  constexpr Picos kCompactReach = 60 * kSecond;
  constexpr size_t kStraysAlwaysAllowed = 2;
  constexpr size_t kEventsPerStray = 1000;
  TimeRange near = around(kCompactReach);
  size_t beyond = 0;
  for (EventId event = 0; event < events.start.size(); ++event) {
    if (events.label[event] == kDropped || !far.Contains(events.start[event])) continue;
    const TimeRange time = events.time(event);
    if (time.ClippedTo(around(kCompactReach)).exists()) {
      near.Include({time.start - kCompactReach, time.end + kCompactReach});
    } else {
      ++beyond;
    }
  }
  return beyond > kStraysAlwaysAllowed + events.start.size() / kEventsPerStray
             ? far
             : near.ClippedTo(far);
}

// A tracer that cannot read the GPU's clock gives every kernel a duration of zero. Such kernels
// count as untimed, so that the GPU does not look idle.
void SetAsideTimelessKernels(Trace& trace) {
  Events& events = trace.events;
  size_t kernels = 0;
  for (const Track& track : trace.tracks) {
    for (EventId e = track.first; track.kind == TrackKind::kStream && e < track.end; ++e) {
      if (events.label[e] == kDropped || trace.label(e).role != Role::kKernel) continue;
      if (events.duration[e] > 0) return;
      ++kernels;
    }
  }
  if (kernels < 2) return;
  ForEachEvent(trace, TrackKind::kStream, [&](const Track& track, EventId event) {
    const LabelId label = events.label[event];
    events.label.Set(event, kDropped);
    if (label != kDropped)
      trace.untimed.push_back({label, track.device, 1, events.duration[event]});
  });
  trace.caveats.Add("device-events-missing",
                    "Every kernel was recorded with no duration: the GPU capture failed, and the "
                    "GPU was not idle. Check that the tracer supports this GPU and driver.");
}

struct TrackOutcome {
  std::vector<EventId> new_ids;  // By old position; empty if nothing moved.
  std::vector<EventId> key_events;
  std::vector<Untimed> untimed;
  uint64_t endless = 0;
  TimeRange extent = TimeRange::Nothing();
};

bool Precedes(const Events& events, EventId a, EventId b) {
  if (events.start[a] != events.start[b]) return events.start[a] < events.start[b];
  return events.duration[a] > events.duration[b];
}

// Sets aside events with implausible times. Returns false if the track then needs Sort, because it
// has dropped events or is out of order.
bool SetAsideBadTimes(Events& events, const Track& track, TimeRange plausible,
                      TrackOutcome& outcome) {
  const Picos* const starts = events.start.begin();
  Picos previous = INT64_MIN;
  bool ready = true;
  for (EventId event = track.first, end = track.end; event < end; ++event) {
    const Picos start = starts[event];
    if (start > std::exchange(previous, start) && events.label[event] != kDropped &&
        start >= plausible.start && start + events.duration[event] < plausible.end) [[likely]]
      continue;
    if (events.label[event] == kDropped) {
      ready = false;
      continue;
    }
    if (!plausible.Contains(events.start[event])) {
      outcome.untimed.push_back({events.label[event], track.device});
      events.label.Set(event, kDropped);
      ready = false;
    } else if (events.time(event).end > plausible.end) {
      events.duration.Set(event, 0);
      ++outcome.endless;
      ready = false;
    } else if (ready && event > track.first && Precedes(events, event, event - 1)) {
      ready = false;
    }
  }
  return ready;
}

template <typename T>
void Permute(Column<T>& column, EventId first, const std::vector<EventId>& order) {
  if (column.empty()) return;
  Column<T> sorted(order.size());
  for (size_t i = 0; i < order.size(); ++i) sorted[i] = column[order[i]];
  std::copy(sorted.begin(), sorted.end(), column.begin() + first);
}

void Permute(SmallIds& column, EventId first, const std::vector<EventId>& order) {
  Column<uint32_t> sorted(order.size());
  for (size_t i = 0; i < order.size(); ++i) sorted[i] = column[order[i]];
  for (size_t i = 0; i < order.size(); ++i) column.Set(first + i, sorted[i]);
}

void Sort(Events& events, Track& track, TrackOutcome& outcome) {
  std::vector<EventId> order;
  order.reserve(track.end - track.first);
  for (EventId event = track.first; event < track.end; ++event) {
    if (events.label[event] != kDropped) order.push_back(event);
  }
  const auto precedes = [&](EventId a, EventId b) { return Precedes(events, a, b); };
  SortNearlySorted(order.begin(), order.end(), precedes);
  outcome.new_ids.assign(track.end - track.first, kNone);
  for (EventId i = 0; i < order.size(); ++i) {
    outcome.new_ids[order[i] - track.first] = track.first + i;
  }
  Permute(events.start, track.first, order);
  Permute(events.duration.cells(), track.first, order);
  Permute(events.label, track.first, order);
  Permute(events.record, track.first, order);
  track.end = track.first + static_cast<EventId>(order.size());
}

struct NestingTraits {
  bool is_key_event = false;
  bool nests = true;
  bool marks_step = false;
};

std::vector<NestingTraits> TraitsOf(const std::vector<Label>& labels) {
  std::vector<NestingTraits> traits;
  traits.reserve(labels.size());
  for (const Label& label : labels) {
    const Role role = label.role;
    traits.push_back({role == Role::kStep || role == Role::kImplicitStep ||
                          role == Role::kOptimizerStep || role == Role::kDispatch ||
                          role == Role::kEnqueue || label.activity == Activity::kCompile ||
                          label.activity == Activity::kInput,
                      role != Role::kInFlight, role == Role::kStep});
  }
  return traits;
}

// Sets each event's parent. Rounding can make a child end after its parent, so it is enough that
// the child's middle is inside.
void Nest(Events& events, const Track& track, const std::vector<NestingTraits>& traits,
          TrackOutcome& outcome) {
  struct Open {
    Picos end;
    EventId event;
  };
  const bool is_thread = track.kind == TrackKind::kThread;
  const bool nests = is_thread || track.kind == TrackKind::kOps;
  Column<Open> open(std::min<size_t>(kDeepestNesting, track.end - track.first) + 1);
  Open* top = open.begin();
  *top = {INT64_MAX, kNone};
  const Open* const deepest = &open.back();
  const Picos* const starts = events.start.begin();
  const NestingTraits* const trait_of = traits.data();
  TimeRange extent = TimeRange::Nothing();
  for (EventId event = track.first, end = track.end; event < end; ++event) {
    const TimeRange time{starts[event], starts[event] + events.duration[event]};
    const NestingTraits& trait = trait_of[events.label[event]];
    extent.Include(time);
    if (trait.is_key_event && is_thread) outcome.key_events.push_back(EventId{event});
    if (!nests || !trait.nests) continue;
    for (const Picos middle = time.middle(); middle >= top->end;) --top;
    if (top->event != kNone) events.parent.Set(event, top->event);
    if (top != deepest) *++top = {time.end, event};
  }
  outcome.extent = extent;
}

template <typename List>
void Renumber(List& list, const std::vector<Track>& tracks,
              const std::vector<TrackOutcome>& outcomes) {
  size_t track = 0;
  for (auto& entry : list) {
    if (entry.event < tracks[track].first || entry.event >= tracks[track].end) {
      track = std::ranges::upper_bound(tracks, entry.event, {}, &Track::end) - tracks.begin();
    }
    const std::vector<EventId>& new_ids = outcomes[track].new_ids;
    if (!new_ids.empty()) entry.event = new_ids[entry.event - tracks[track].first];
  }
}

}  // namespace

void SortAndNest(Draft& draft) {
  Trace& trace = draft.trace;
  Events& events = trace.events;
  events.parent.Grow(events.start.size());
  SetAsideTimelessKernels(trace);
  const TimeRange plausible = PlausibleTimes(trace, draft.conventions.compact);
  const std::vector<NestingTraits> traits = TraitsOf(trace.labels);
  const std::vector<Track> unsorted = trace.tracks;
  std::vector<TrackOutcome> outcomes(trace.tracks.size());
  std::vector<std::vector<EventId>> markers(trace.tracks.size());
  const bool marked = std::ranges::any_of(traits, &NestingTraits::marks_step);
  ParallelFor(trace.tracks.size(), [&](size_t i) {
    Track& track = trace.tracks[i];
    if (!SetAsideBadTimes(events, track, plausible, outcomes[i])) Sort(events, track, outcomes[i]);
    if (!marked || track.kind != TrackKind::kThread) return;
    for (EventId e = track.first; e < track.end; ++e) {
      if (traits[events.label[e]].marks_step) markers[i].push_back(EventId{e});
    }
  });
  ClipOverlongEvents(trace, markers);
  ParallelFor(trace.tracks.size(),
              [&](size_t i) { Nest(events, trace.tracks[i], traits, outcomes[i]); });
  ParallelFor(draft.hints.size(), [&](size_t i) {
    Hints& hints = draft.hints[i];
    const auto lost = [](const auto& entry) { return entry.event == kNone; };
    for (auto* list : {&hints.producers, &hints.consumers, &hints.step_numbers,
                       &hints.execution_ids, &hints.finished_by, &hints.sequence_numbers,
                       &hints.unmatched_launches, &hints.unmatched_kernels}) {
      Renumber(*list, unsorted, outcomes);
      std::erase_if(*list, lost);
    }
    Column<Allocation>& allocations = hints.allocations;
    Renumber(allocations, unsorted, outcomes);
    allocations.Resize(std::remove_if(allocations.begin(), allocations.end(), lost) -
                       allocations.begin());
  });

  for (Hints& hints : draft.hints) {
    if (!hints.allocations.empty()) trace.allocations.push_back(std::move(hints.allocations));
    trace.untimed.insert(trace.untimed.end(), hints.untimed.begin(), hints.untimed.end());
  }
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const TrackOutcome& outcome = outcomes[i];
    trace.extent.Include(outcome.extent);
    trace.event_count += trace.tracks[i].end - trace.tracks[i].first;
    trace.untimed.insert(trace.untimed.end(), outcome.untimed.begin(), outcome.untimed.end());
    draft.key_events.insert(draft.key_events.end(), outcome.key_events.begin(),
                            outcome.key_events.end());
    trace.caveats.Add("bad-durations", kBadDurationsMessage, outcome.endless);
  }
  SortNearlySorted(draft.key_events.begin(), draft.key_events.end(),
                   [&](EventId a, EventId b) { return Precedes(events, a, b); });
  trace.event_count += trace.untimed.size();
  trace.caveats.Add("untimed-events",
                    "Events with no usable timestamp count in op and kernel totals, but not in "
                    "steps, spans or busy time.",
                    trace.untimed.size());
}

}  // namespace stepscope
