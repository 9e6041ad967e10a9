// Shortens events that cannot have lasted as long as they claim, as happens when a recorder loses
// an end timestamp.

#include <algorithm>
#include <map>
#include <utility>

#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// A kernel is suspect if it takes over this many times its median duration.
constexpr Picos kUnusualFactor = 20;
// An event is suspect if it goes on after all others for over this many times their span.
constexpr Picos kOutlastFactor = 10;
// The last step marker is suspect if it is over this many times as long as the one before it.
constexpr Picos kLastMarkerFactor = 10;
// A marker only wraps the next one if it starts earlier by at most 1/N of that one's length.
constexpr Picos kWrapperLeadDivisor = 4;

class Clipper {
 public:
  explicit Clipper(Trace& trace) : trace_(trace), events_(trace.events) {}

  // A stream runs in order, so an event cannot cover later ones. Some tracers do put concurrent
  // work on one stream, so it must also be far longer than is usual for it.
  void ClipStream(const Track& track) {
    for (EventId event = track.first; event < track.end; ++event) {
      const Picos end = events_.time(event).end;
      const auto covers = [&](EventId later) {
        return later < track.end && events_.start[later] > events_.start[event] &&
               events_.time(later).end <= end;
      };
      const bool is_last = event + 1 == track.end;
      if (!is_last && !covers(event + 1)) continue;
      const std::optional<Picos> usual = UsualDuration(event);
      const bool unusual = usual && events_.duration[event] / kUnusualFactor > *usual;
      if (!is_last && ((unusual && covers(event + 2)) || OutlastsTheRest(event))) {
        Clip(event, events_.start[event + 1]);
      } else if (is_last && unusual && OutlastsTheRest(event)) {
        Clip(event, events_.start[event] + *usual);
      }
    }
  }

  // An operator that starts in one step cannot hold the whole of another.
  void ClipThread(const Track& track) {
    EventId step = kNone;
    std::vector<EventId> overrunning;
    for (EventId event = track.first; event < track.end; ++event) {
      const Role role = trace_.label(event).role;
      const Picos end = events_.time(event).end;
      if (role == Role::kStep) {
        for (const EventId call : overrunning) {
          if (events_.time(call).end >= end)
            Clip(call, std::min(events_.start[call + 1], events_.time(step).end));
        }
        overrunning.clear();
        step = event;
      } else if ((role == Role::kOperator || role == Role::kLaunch) && step != kNone &&
                 events_.time(step).Contains(events_.start[event]) &&
                 end > events_.time(step).end) {
        overrunning.push_back(event);
      }
    }
    for (const EventId call : overrunning) {
      const TimeRange last = events_.time(step);
      if (events_.time(call).end - last.end <= last.duration()) continue;
      Clip(call, call + 1 < track.end ? std::min(events_.start[call + 1], last.end) : last.end);
    }
  }

  // Steps of one kind follow each other, so a marker that covers the next is cut off there. A
  // marker that starts almost with the next one is a wrapper around it, and is left alone.
  void ClipMarkers(const std::vector<EventId>& markers) {
    if (markers.size() < 2) return;
    for (size_t i = 0; i + 1 < markers.size(); ++i) {
      const TimeRange own = events_.time(markers[i]);
      const TimeRange next = events_.time(markers[i + 1]);
      const bool covers_two = i + 2 < markers.size() && events_.time(markers[i + 2]).end <= own.end;
      const bool numbered = trace_.label(markers[i]).name != trace_.label(markers[i + 1]).name;
      const bool covers =
          next.end <= own.end && (numbered || covers_two || OutlastsTheRest(markers[i]));
      if (covers && (next.start - own.start) * kWrapperLeadDivisor > next.duration())
        Clip(markers[i], next.start);
    }
    const EventId last = markers.back();
    if (events_.duration[last] / kLastMarkerFactor > events_.duration[markers.end()[-2]] &&
        OutlastsTheRest(last)) {
      Clip(last, std::max(second_end_, events_.start[last]));
    }
  }

 private:
  void Clip(EventId event, Picos end) {
    trace_.recorded_durations[event] = events_.duration[event];
    events_.duration.Set(event, end - events_.start[event]);
  }

  // The median for its name on all streams; empty if it ran only once.
  std::optional<Picos> UsualDuration(EventId event) {
    if (durations_.empty()) {
      ForEachEvent(trace_, TrackKind::kStream, [&](const Track&, EventId e) {
        durations_[NameKey(e)].list.push_back(events_.duration[e]);
      });
    }
    auto& [list, ordered] = durations_[NameKey(event)];
    if (list.size() < 2) return std::nullopt;
    const auto middle = list.begin() + (std::ssize(list) - 1) / 2;
    if (!std::exchange(ordered, true)) std::nth_element(list.begin(), middle, list.end());
    return *middle;
  }

  // Names are interned, so their addresses tell them apart.
  uint64_t NameKey(EventId event) const {
    return reinterpret_cast<uintptr_t>(trace_.label(event).name.data());
  }

  // Whether an event ends far later than every other. A real kernel cannot, since the host's wait
  // for it would be recorded too.
  bool OutlastsTheRest(EventId event) {
    if (!extent_.exists()) {
      for (const Track& track : trace_.tracks) {
        for (EventId e = track.first; e < track.end; ++e) {
          second_end_ = std::max(second_end_, std::min(extent_.end, events_.time(e).end));
          extent_.Include(events_.time(e));
          host_recorded_ = host_recorded_ || track.kind == TrackKind::kThread;
        }
      }
    }
    return host_recorded_ && second_end_ > extent_.start &&
           (events_.time(event).end - second_end_) / kOutlastFactor > second_end_ - extent_.start;
  }

  struct Samples {
    std::vector<Picos> list;
    bool ordered = false;
  };

  Trace& trace_;
  Events& events_;
  HashMap<uint64_t, Samples> durations_;
  TimeRange extent_ = TimeRange::Nothing();
  Picos second_end_ = -kTimeLimit;
  bool host_recorded_ = false;
};

}  // namespace

void ClipOverlongEvents(Trace& trace, const std::vector<std::vector<EventId>>& markers) {
  const auto has = [&](Role role) {
    return std::ranges::find(trace.labels, role, &Label::role) != trace.labels.end();
  };
  const bool operators_in_steps = has(Role::kStep) && has(Role::kOperator);
  Clipper clipper(trace);
  for (const std::vector<EventId>& on_thread : markers) {
    // Markers whose names start differently come from different places in the code, and may nest.
    std::map<std::pair<std::string_view, std::string_view>, std::vector<EventId>> series;
    for (const EventId marker : on_thread) {
      const Label& label = trace.label(marker);
      const std::string_view stem =
          label.name.substr(0, label.name.find_first_of("0123456789#[_ "));
      series[{label.subject, stem}].push_back(marker);
    }
    for (const auto& [key, list] : series) clipper.ClipMarkers(list);
  }
  for (const Track& track : trace.tracks) {
    if (track.kind == TrackKind::kStream) clipper.ClipStream(track);
    if (track.kind == TrackKind::kThread && operators_in_steps) clipper.ClipThread(track);
  }
  trace.caveats.Add("durations-clipped",
                    "Events claim to last far beyond what follows them on their stream or thread, "
                    "and are cut off there. Only `kernels` keeps the recorded durations.",
                    trace.recorded_durations.size());
}

}  // namespace stepscope
