#include "graph/path_walk.h"

#include <algorithm>

#include "trace/work.h"

namespace stepscope {
namespace {

// How many pieces of work are searched for one that is running at a given time.
constexpr ptrdiff_t kNearby = 64;
// A longer pause on a device, with no launch to explain it, is blamed on the host.
constexpr Picos kLongestDevicePause = kMillisecond;
// A peer's part in a collective is looked for 1/N of the collective's duration before its end.
constexpr Picos kPeerEndDivisor = 100;

constexpr auto kEndOf = [](const auto& piece) { return piece.time.end; };

}  // namespace

PathWalk::PathWalk(const Trace& trace) : trace_(trace), pieces_(trace.devices.size()) {
  std::vector<bool> works(trace.tracks.size());
  for (DeviceId id = 0; id < pieces_.size(); ++id) {
    const Work& work = trace.devices[id].work;
    if (!trace.devices[id].times_steps()) continue;
    ForEachSelfRange(trace, work, [&](size_t item, TimeRange range) {
      const EventId event = work.event[item];
      const bool on_host = trace.label(event).role == Role::kOperator;
      if (const EventId call = on_host ? event : trace.events.cause[event]; call != kNone)
        works[trace.TrackOf(call)] = true;
      range.end = std::min(range.end, trace.ActiveTime(event).end);
      if (!on_host && range.duration() > 0) pieces_[id].push_back({range, event});
    });
    std::ranges::sort(pieces_[id], {}, kEndOf);
  }
  for (TrackId id = 0; id < works.size(); ++id) {
    const Track& track = trace.tracks[id];
    if (track.drives && driver_ == kNone) driver_ = id;
    if (track.kind == TrackKind::kThread && (works[id] || track.drives))
      working_threads_.push_back(id);
  }
  // JAX logs no event while it waits for a result, so any idle time on the host may be such a wait.
  waits_unseen_ = !trace.programs.empty();
}

const PathWalk::Piece* PathWalk::LastEnded(DeviceId device, Picos time) const {
  const std::vector<Piece>& pieces = pieces_[device];
  const auto after = std::ranges::upper_bound(pieces, time, {}, kEndOf);
  return after == pieces.begin() ? nullptr : &after[-1];
}

const PathWalk::Piece* PathWalk::Running(DeviceId device, Picos time) const {
  const std::vector<Piece>& pieces = pieces_[device];
  const auto first = std::ranges::lower_bound(pieces, time, {}, kEndOf);
  const auto end = first + std::min(kNearby, pieces.end() - first);
  const auto found = std::find_if(first, end, [&](const Piece& p) { return p.time.start < time; });
  return found == end ? nullptr : &*found;
}

EventId PathWalk::LaunchOf(DeviceId device, const Piece& piece) const {
  if (trace_.devices[device].kind == DeviceKind::kGpu) return trace_.events.cause[piece.event];
  const std::vector<Execution>& executions = trace_.devices[device].executions;
  const auto after = std::ranges::partition_point(
      executions, [&](const Execution& e) { return e.time.start <= piece.time.middle(); });
  const Piece* earlier = LastEnded(device, piece.time.start);
  const bool is_first = after != executions.begin() &&
                        (earlier == nullptr || earlier->time.end <= after[-1].time.start);
  return is_first ? after[-1].launch : kNone;
}

void PathWalk::Add(TimeRange time, TrackId track, EventId event) {
  time = time.ClippedTo(window_);
  if (time.duration() == 0) return;
  if (!links_.empty() && links_.back().event == event && links_.back().track == track) {
    links_.back().time.Include(time);
  } else {
    links_.push_back({time, track, event});
  }
}

// What a piece of device work waited for: its launch, or the work before it.
PathWalk::Place PathWalk::Before(DeviceId device, const Piece& piece) {
  const Picos start = piece.time.start;
  const TrackId track = trace_.TrackOf(piece.event);
  const Piece* earlier = LastEnded(device, start);
  const Picos free_since = earlier ? earlier->time.end : -kTimeLimit;
  const EventId launch = LaunchOf(device, piece);
  const bool launched_late = launch != kNone && trace_.events.time(launch).end > free_since;
  const bool unexplained = launch == kNone && driver_ != kNone &&
                           (earlier == nullptr || (start - free_since > kLongestDevicePause &&
                                                   Running(device, start) == nullptr));
  if (launched_late || unexplained) {
    const Picos sent = launched_late ? std::min(start, trace_.events.time(launch).end) : start;
    Add({sent, start}, track, kNone);
    return {sent, kNone, launched_late ? trace_.TrackOf(launch) : driver_};
  }
  Add({free_since, start}, track, kNone);
  return {free_since, device};
}

PathWalk::Place PathWalk::BackOnDevice(Place place) {
  const Piece* piece = Running(place.device, place.time);
  if (piece == nullptr) {
    const Piece* earlier = LastEnded(place.device, place.time);
    const Picos since = earlier ? earlier->time.end : -kTimeLimit;
    Add({since, place.time}, trace_.TrackOf(trace_.devices[place.device].work.event[0]), kNone);
    return {since, place.device};
  }
  // A collective starts moving data when the last device arrives, so the path moves to that device.
  DeviceId device = place.device;
  const Label& label = trace_.label(piece->event);
  for (DeviceId id = 0; label.activity == Activity::kCommunication && id < pieces_.size(); ++id) {
    if (id == place.device) continue;
    const Piece* peer = Running(id, piece->time.end - piece->time.duration() / kPeerEndDivisor - 1);
    if (peer == nullptr || trace_.label(peer->event).name != label.name ||
        peer->time.start <= piece->time.start || peer->time.start >= place.time)
      continue;
    std::tie(device, piece) = std::pair(id, peer);
  }
  Add({piece->time.start, place.time}, trace_.TrackOf(piece->event), piece->event);
  return Before(device, *piece);
}

// What an idle thread was waiting for, which is taken to be the last thing that finished while it
// waited.
std::optional<PathWalk::Place> PathWalk::AwaitedPlace(TimeRange wait, TrackId thread,
                                                      bool may_wait_for_device) const {
  std::optional<Place> best;
  const auto consider = [&](Place place) {
    if (place.time > (best ? best->time : wait.start) && place.time <= wait.end) best = place;
  };
  for (DeviceId id = 0; may_wait_for_device && id < pieces_.size(); ++id) {
    if (const Piece* last = LastEnded(id, wait.end); last != nullptr)
      consider({last->time.end, id});
  }
  for (const TrackId other : working_threads_) {
    EventId event = trace_.FirstFrom(other, wait.end);
    if (other == thread || event-- == trace_.tracks[other].first) continue;
    while (trace_.events.parent[event] != kNone &&
           trace_.events.time(trace_.events.parent[event]).end <= wait.end)
      event = trace_.events.parent[event];
    if (trace_.label(event).activity != Activity::kInput)
      consider({trace_.events.time(event).end, kNone, other});
  }
  return best;
}

PathWalk::Place PathWalk::BackOnHost(Place place) {
  const Events& events = trace_.events;
  const EventId after = trace_.FirstFrom(place.thread, place.time);
  EventId event = after == trace_.tracks[place.thread].first ? kNone : after - 1;
  Picos since = event == kNone ? -kTimeLimit : events.start[event];
  for (; event != kNone && events.time(event).end < place.time; event = events.parent[event])
    since = std::max(since, events.time(event).end);
  const Label* label = event == kNone ? nullptr : &trace_.label(event);
  const bool waits =
      label != nullptr &&
      (label->traits.waits_for_device || label->traits.reads_value || label->role == Role::kLaunch);
  const bool passive = label == nullptr || label->role == Role::kStep ||
                       label->role == Role::kScope || label->role == Role::kPythonFrame;
  std::optional<Place> next;
  if (passive || (waits && label->role != Role::kLaunch))
    next = AwaitedPlace({since, place.time}, place.thread, waits || waits_unseen_);
  // Outside all of its events, a helper thread is waiting for the one that drives it.
  const bool idle_helper = label == nullptr && driver_ != kNone && place.thread != driver_;
  if (!next && idle_helper) next = AwaitedPlace({since, place.time}, kNone, false);
  if (next && next->time == place.time && next->thread != kNone && next->thread <= place.thread)
    next.reset();
  if (!next && idle_helper && since < window_.start) next = Place{place.time - 1, kNone, driver_};
  Add({next ? next->time : since, place.time}, place.thread,
      label != nullptr && label->role == Role::kStep ? kNone : event);
  return next.value_or(Place{since, kNone, place.thread});
}

std::vector<Link> PathWalk::Through(TimeRange window, DeviceId timed_by) {
  window_ = window;
  Place place{window.end, kNone, driver_};
  for (DeviceId id = 0; id < pieces_.size() && place.device == kNone; ++id) {
    if (pieces_[id].empty() || (timed_by != kNone && id != timed_by)) continue;
    const Piece* last = LastEnded(id, window.end);
    const Piece* next = last == nullptr ? pieces_[id].data() : last + 1;
    if (Running(id, window.end) != nullptr || driver_ == kNone) {
      place = {window.end, id};
    } else if (timed_by != kNone && next <= &pieces_[id].back()) {
      // The window ends where the device's next step starts, so the path is what that start waited
      // for.
      place = Before(id, *next);
      break;
    }
  }
  while (place.time > window.start && (place.device != kNone || place.thread != kNone))
    place = place.device != kNone ? BackOnDevice(place) : BackOnHost(place);
  std::reverse(links_.begin(), links_.end());
  return std::exchange(links_, {});
}

}  // namespace stepscope
