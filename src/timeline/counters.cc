#include "timeline/counters.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "analysis/memory/allocators.h"
#include "trace/event_arguments.h"

namespace stepscope::timeline {
namespace {

Row CounterRow(std::string name, std::function<std::vector<Sample>()> read) {
  return {.name = std::move(name),
          .kind = RowKind::kCounter,
          .counter = std::make_shared<Counter>(std::move(read))};
}

std::vector<Sample> ReadSamples(const Trace& trace, const Track& track, std::string_view name,
                                std::string_view argument, Picos shift) {
  std::vector<Sample> samples;
  for (EventId event = track.first; event < track.end; ++event) {
    if (trace.label(event).name != name) continue;
    const std::optional<double> value = EventArguments(trace, event).Number(argument);
    if (value && std::isfinite(*value))
      samples.push_back({trace.events.start[event] + shift, *value});
  }
  return samples;
}

}  // namespace

std::vector<Row> AllocatorRows(const Trace& trace, Picos shift) {
  std::vector<Row> rows;
  for (Allocator& allocator : FindAllocators(trace)) {
    const bool numbered = ParseNumber<int>(allocator.name).has_value();
    auto read = [&trace, shift, events = std::move(allocator.events)] {
      std::vector<Sample> samples;
      samples.reserve(events.size());
      for (const Allocation* a : events)
        samples.push_back({trace.events.start[a->event] + shift, static_cast<double>(a->in_use)});
      return samples;
    };
    rows.push_back(CounterRow((numbered ? "Device " : "") + allocator.name, std::move(read)));
    rows.back().counts_bytes = true;
  }
  return rows;
}

std::vector<Row> CounterRows(const Trace& trace, const Track& track, Picos shift) {
  // Only the first events of each name are inspected for arguments. Any other argument can still be
  // seen on the track's own row.
  constexpr uint8_t kEventsInspected = 32;
  if (!trace.arguments) return {};
  std::vector<uint8_t> inspected(trace.labels.size());
  std::set<std::pair<std::string_view, std::string>> found;
  for (EventId event = track.first; event < track.end; ++event) {
    uint8_t& seen = inspected[trace.events.label[event]];
    if (seen == kEventsInspected) continue;
    ++seen;
    for (const Argument& argument : trace.arguments(trace.events.record[event])) {
      const bool is_time = argument.name.ends_with("_ps") || Contains(argument.name, "Time Scale");
      if (!is_time && ParseNumber<double>(argument.json_value))
        found.emplace(trace.label(event).name, argument.name);
    }
  }
  std::vector<Row> rows;
  rows.reserve(found.size());
  for (const auto& key : found) {
    rows.push_back(CounterRow(key.second == "value" ? std::string(key.first)
                                                    : fmt::format("{}: {}", key.first, key.second),
                              [&trace, &track, key, shift] {
                                return ReadSamples(trace, track, key.first, key.second, shift);
                              }));
  }
  return rows;
}

}  // namespace stepscope::timeline
