#include "trace/trace.h"

#include <algorithm>

namespace stepscope {

std::string_view NameOf(Activity activity) {
  constexpr std::array kNames{"",      "compute", "communication", "copy",
                              "input", "compile", "unknown"};
  return kNames[static_cast<size_t>(activity)];
}

std::string_view NameOf(WorkKind kind) {
  constexpr std::array kNames{"other", "elementwise", "products", "attention", "optimizer"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view NameOf(LayerPart part) {
  constexpr std::array<std::string_view, kLayerParts> kNames{
      "other", "attention", "mlp", "experts", "norm", "communication"};
  return kNames[static_cast<size_t>(part)];
}

std::string_view NameOf(DeviceKind kind) {
  constexpr std::array kNames{"cpu", "gpu", "tpu"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view NameOf(Phase phase) {
  constexpr std::array kNames{"steady", "warmup", "partial"};
  return kNames[static_cast<size_t>(phase)];
}

TrackId Trace::TrackOf(EventId event) const {
  const auto ended = [&](const Track& track) { return track.end <= event; };
  return std::ranges::partition_point(tracks, ended) - tracks.begin();
}

const Track* Trace::FindTrack(DeviceId device, TrackKind kind) const {
  const auto track = std::ranges::find_if(tracks, [&](const Track& t) {
    return t.device == device && t.kind == kind && t.first < t.end;
  });
  return track == tracks.end() ? nullptr : &*track;
}

EventId Trace::FirstFrom(TrackId track, Picos time) const {
  const Picos* starts = events.start.begin();
  return std::lower_bound(starts + tracks[track].first, starts + tracks[track].end, time) - starts;
}

EventId Trace::At(TrackId track, Picos time) const {
  const Picos* first = events.start.begin() + tracks[track].first;
  const Picos* after = std::upper_bound(first, events.start.begin() + tracks[track].end, time);
  EventId event = after == first ? kNone : static_cast<EventId>(after - events.start.begin() - 1);
  while (event != kNone && events.time(event).end < time) event = events.parent[event];
  return event;
}

EventId Trace::Enclosing(EventId event, Role role) const {
  while (event != kNone && label(event).role != role) event = events.parent[event];
  return event;
}

}  // namespace stepscope
