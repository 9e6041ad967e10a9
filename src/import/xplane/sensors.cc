#include "import/xplane/sensors.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"

namespace stepscope::xplane {
namespace {

// Names end in their unit, as in "VDD Core FW Power Meter PL1(W)" and "HBM FW Throttle(%)".
std::optional<Sensor::Kind> KindOf(std::string_view name) {
  if (!name.ends_with(')')) return std::nullopt;
  const std::string lower = Lowercase(name);
  if (lower.ends_with("(w)") && Contains(lower, "power")) return Sensor::Kind::kPower;
  if (lower.ends_with("(c)") && Contains(lower, "temperature")) return Sensor::Kind::kTemperature;
  if (lower.ends_with("(%)") && Contains(lower, "throttle")) return Sensor::Kind::kThrottle;
  return std::nullopt;
}

std::optional<double> ValueOf(const Trace& trace, EventId event) {
  for (const Argument& argument : trace.arguments(trace.events.record[event])) {
    const std::string name = Lowercase(argument.name);
    const std::optional<double> value = ParseNumber<double>(argument.json_value);
    if (value && std::isfinite(*value) &&
        ContainsAny(name, {"power", "temperature", "throttle", "value"}))
      return value;
  }
  return std::nullopt;
}

}  // namespace

bool NamesSensors(const Space& space) {
  const auto is_sensor = [](const auto& each) { return KindOf(each.name).has_value(); };
  return std::ranges::any_of(space.planes, [&](const Plane& plane) {
    return plane.name.starts_with("/device:") && (std::ranges::any_of(plane.lines, is_sensor) ||
                                                  std::ranges::any_of(plane.metadata, is_sensor));
  });
}

std::vector<Sensor> ReadSensors(const Trace& trace) {
  std::map<std::pair<DeviceId, std::string_view>, std::vector<Sensor::Reading>> found;
  for (const Track& track : trace.tracks) {
    if (track.device == kNone || track.kind != TrackKind::kOther) continue;
    // A sensor has a line of its own, or its events are on the line of counters.
    const bool has_own_line = KindOf(track.name).has_value();
    for (EventId event = track.first; event < track.end; ++event) {
      const std::string_view name = has_own_line ? track.name : trace.label(event).name;
      if (const std::optional<double> value = KindOf(name) ? ValueOf(trace, event) : std::nullopt)
        found[{track.device, name}].push_back({trace.events.time(event), *value});
    }
  }
  std::vector<Sensor> sensors;
  for (auto& [key, readings] : found) {
    std::ranges::stable_sort(readings, {}, [](auto& each) { return each.time.start; });
    for (size_t i = 0; i < readings.size(); ++i) {
      TimeRange& time = readings[i].time;
      const Picos next = i + 1 < readings.size() ? readings[i + 1].time.start : trace.extent.end;
      time.end = time.duration() > 0 ? std::min(time.end, next) : next;
    }
    sensors.push_back(
        {key.first, std::string(key.second), *KindOf(key.second), std::move(readings)});
  }
  return sensors;
}

}  // namespace stepscope::xplane
