#include "timeline/totals.h"

#include <map>

#include "table/schema.h"

namespace stepscope::timeline {
namespace {

struct Sum {
  int64_t count = 0;
  PicoSum total = 0;
  PicoSum self = 0;
};

struct NameRow {
  std::string_view name;
  std::string_view kind;
  Sum sum;
};

const Schema<NameRow> kNames{
    "names",
    "One row for each name and kind of row, most self time first. Events are cut at the range's "
    "edges. Rows of different kinds show the same time in different ways, so do not add them.",
    {{"name", Unit::kText, &NameRow::name, "The events' name."},
     {"row_kind", Unit::kText, &NameRow::kind, "The kind of row that they are on."},
     {"count", Unit::kInteger, [](const NameRow& r) { return r.sum.count; },
      "Events in the range, whole or in part."},
     {"self_ms", Unit::kMs, [](const NameRow& r) { return ToMs(r.sum.self); },
      "Their time in the range, outside the events that they enclose."},
     {"total_ms", Unit::kMs, [](const NameRow& r) { return ToMs(r.sum.total); },
      "Their time in the range."}}};

struct BusyRow {
  std::string_view host;
  std::string_view group;
  std::string_view row;
  int64_t count = 0;
  double busy = 0;
  double window = 0;
};

const Schema<BusyRow> kRows{
    "rows",
    "One row for each row of the timeline with events in the range.",
    {{"row", Unit::kText, &BusyRow::row, "The thread, stream or line."},
     {"group", Unit::kText, &BusyRow::group, "Its device, or the host."},
     {"host", Unit::kText, &BusyRow::host, "The file's stem, or its rank."},
     {"count", Unit::kInteger, &BusyRow::count, "Events in the range, whole or in part."},
     {"busy_ms", Unit::kMs, &BusyRow::busy, "Time that any of them covers."},
     {"idle_ms", Unit::kMs, [](const BusyRow& r) { return r.window - r.busy; }, "The rest."},
     {"busy_fraction", Unit::kFraction, [](const BusyRow& r) { return r.busy / r.window; },
      "Of the range."}}};

// The events that start before the time and end after it. Each lane has at most one.
std::vector<EventId> ReachingIn(const Row& row, Picos time) {
  std::vector<EventId> reaching;
  for (const Lane& lane : row.lanes) {
    const auto after = std::partition_point(lane.events().begin(), lane.events().end(),
                                            [&](EventId e) { return row.spans.start(e) < time; });
    if (after != lane.events().begin() && row.spans.time(after[-1]).end > time)
      reaching.push_back(after[-1]);
  }
  std::sort(reaching.begin(), reaching.end());
  return reaching;
}

BusyRow AddUp(const Row& row, TimeRange window, std::vector<Sum>& by_label) {
  const Events& events = *row.spans.events;
  int64_t count = 0;
  Picos busy = 0;
  Picos covered_until = window.start;
  const auto add = [&](EventId event) {
    const TimeRange time = row.spans.time(event).ClippedTo(window);
    Sum& sum = by_label[events.label[event]];
    ++sum.count;
    sum.total += time.duration();
    sum.self += time.duration();
    if (const EventId parent = events.parent[event]; parent != kNone)
      by_label[events.label[parent]].self -= time.ClippedTo(row.spans.time(parent)).duration();
    ++count;
    busy += time.ClippedTo({covered_until, window.end}).duration();
    covered_until = std::max(covered_until, time.end);
  };
  for (const EventId event : ReachingIn(row, window.start)) add(event);
  const EventId end = row.spans.FirstFrom(window.end);
  for (EventId event = row.spans.FirstFrom(window.start); event < end; ++event) add(event);
  return {row.trace->host, row.group, row.name, count, ToMs(busy), ToMs(window.duration())};
}

}  // namespace

const std::vector<const TableSpec*>& TotalsSpecs() {
  static const std::vector<const TableSpec*> kSpecs{kNames.spec(), kRows.spec()};
  return kSpecs;
}

Result Totals(const Timeline& timeline, const std::vector<size_t>& rows, TimeRange window) {
  std::map<std::pair<std::string_view, std::string_view>, Sum> by_name;
  std::vector<BusyRow> busy_rows;
  for (const size_t id : rows) {
    const Row& row = timeline.rows()[id];
    if (row.counter) continue;
    std::vector<Sum> by_label(row.labels.size());
    const BusyRow busy = AddUp(row, window, by_label);
    if (busy.count > 0) busy_rows.push_back(busy);
    for (LabelId label = 0; label < by_label.size(); ++label) {
      const Sum& more = by_label[label];
      if (more.count == 0) continue;
      const bool is_path = row.kind == RowKind::kScopes || row.kind == RowKind::kSources;
      Sum& sum = by_name[{is_path ? row.labels[label].subject : row.Title(row.labels[label]),
                          NameOf(row.kind)}];
      // Children that overlap each other can add up to more than their parent.
      sum = {sum.count + more.count, sum.total + more.total,
             sum.self + std::max<PicoSum>(more.self, 0)};
    }
  }
  std::vector<NameRow> names;
  names.reserve(by_name.size());
  for (const auto& [key, sum] : by_name) names.push_back({key.first, key.second, sum});
  std::ranges::stable_sort(names, std::greater(), [](const NameRow& r) { return r.sum.self; });
  return {"timeline/totals", {kNames.Fill(names), kRows.Fill(busy_rows)}};
}

}  // namespace stepscope::timeline
