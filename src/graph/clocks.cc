#include "graph/clocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/statistics.h"
#include "base/text.h"

namespace stepscope {
namespace {

// This is enough for a stable median, and small enough to keep for a thousand hosts.
constexpr size_t kMostEnds = 4096;

// A key that is equal for the same collective on every host. It is empty unless every member needs
// every other's data, since only then must they finish together.
std::string KindKey(const Trace& trace, const Label& label) {
  const std::string_view kind = label.collective_kind;
  const bool only_schedules = label.traits.schedules_collective ||
                              (trace.device_kind == DeviceKind::kTpu && label.traits.async_start);
  if (only_schedules ||
      !IsAnyOf(kind, {"all-reduce", "all-gather", "reduce-scatter", "all-to-all"})) {
    return {};
  }
  return fmt::format("{} {} {}", kind, label.collective.group_size.value_or(0),
                     kind == "all-to-all" ? 0 : label.collective.message_bytes.value_or(0));
}

}  // namespace

CollectiveEnds FindCollectiveEnds(const Trace& trace) {
  CollectiveEnds found{.on_wall_clock = trace.origin_unix_ns.has_value()};
  const auto device = std::ranges::find_if(trace.devices, &Device::times_steps);
  if (device == trace.devices.end()) return found;
  std::vector<std::string> kinds;
  kinds.reserve(trace.labels.size());
  // Smaller groups may not reach the other hosts.
  uint32_t widest = 0;
  for (const Label& label : trace.labels)
    widest = std::max(widest,
                      KindKey(trace, label).empty() ? 0 : label.collective.group_size.value_or(0));
  for (const Label& label : trace.labels)
    kinds.push_back(label.collective.group_size.value_or(widest) == widest ? KindKey(trace, label)
                                                                           : "");
  // Each host numbers inferred steps from its own first one, so they cannot be matched across
  // hosts.
  const bool by_step = !trace.steps.empty() && !trace.steps_inferred;
  size_t count = 0;
  for (size_t item = 0; item < device->work.size(); ++item) {
    const EventId event = device->work.event[item];
    const StepId step = device->work.step[item];
    std::string key = kinds[trace.events.label[event]];
    if (key.empty() || (by_step && step == kNone)) continue;
    if (by_step) key += fmt::format(" {} {}", trace.steps[step].kind, trace.steps[step].number);
    if (++count > kMostEnds && !found.ends.contains(key)) continue;
    found.ends[key].push_back(trace.origin_unix_ns.value_or(0) +
                              trace.events.time(event).end / kNanosecond);
  }
  return found;
}

std::vector<std::optional<ClockOffset>> AlignClocks(const std::vector<CollectiveEnds>& hosts) {
  std::vector<std::optional<ClockOffset>> offsets(hosts.size());
  std::vector<size_t> members;
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (!hosts[i].ends.empty()) members.push_back(i);
  }
  // An offset between a wall clock and a clock that counts from the start of its capture would mean
  // nothing.
  const auto on_wall_clock = [&](size_t i) { return hosts[i].on_wall_clock; };
  if (std::ranges::any_of(members, on_wall_clock))
    std::erase_if(members, std::not_fn(on_wall_clock));
  if (members.size() < 2) return offsets;
  std::vector<std::vector<double>> skews(members.size());
  for (const auto& [key, reference] : hosts[members[0]].ends) {
    // Hosts that saw different numbers of a collective cannot be paired by order.
    std::vector<const std::vector<int64_t>*> lists;
    for (const size_t member : members) {
      const auto* list = Find(hosts[member].ends, key);
      if (list != nullptr && list->size() == reference.size()) lists.push_back(list);
    }
    for (size_t k = 0; lists.size() == members.size() && k < reference.size(); ++k) {
      double sum = 0;
      for (const auto* list : lists) sum += static_cast<double>((*list)[k] - reference[k]);
      const double mean = sum / static_cast<double>(lists.size());
      for (size_t i = 0; i < lists.size(); ++i) {
        skews[i].push_back((static_cast<double>((*lists[i])[k] - reference[k]) - mean) / 1e6);
      }
    }
  }
  for (size_t i = 0; i < members.size() && !skews[i].empty(); ++i) {
    const double offset = Median(skews[i]).value_or(0);
    for (double& skew : skews[i]) skew = std::abs(skew - offset);
    offsets[members[i]] = {offset, skews[i].size() > 1 ? Median(skews[i]).value_or(0) : NAN};
  }
  return offsets;
}

}  // namespace stepscope
