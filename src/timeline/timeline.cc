#include "timeline/timeline.h"

#include "base/parallel.h"
#include "timeline/counters.h"
#include "timeline/derived.h"

namespace stepscope::timeline {
namespace {

RowKind KindOf(TrackKind kind) {
  using enum RowKind;
  constexpr std::array kByTrackKind{kThread,   kStream, kOps,      kOps,
                                    kPrograms, kSteps,  kInFlight, kOther};
  static_assert(kByTrackKind.size() == static_cast<size_t>(TrackKind::kOther) + 1);
  return kByTrackKind[static_cast<size_t>(kind)];
}

void Append(std::vector<Row>& rows, std::vector<Row> more, const std::string& group) {
  for (Row& row : more) {
    row.group = group;
    rows.push_back(std::move(row));
  }
}

void AddDerived(std::vector<Row>& rows, std::string name, RowKind kind, Derived derived) {
  if (derived.events.start.empty()) return;
  rows.push_back({.name = std::move(name),
                  .kind = kind,
                  .derived = std::make_shared<Derived>(std::move(derived))});
}

// The rows of one device, or of the host's threads if `id` is kNone.
std::vector<Row> GroupRows(const Trace& trace, DeviceId id, Picos shift) {
  std::vector<Row> own;
  std::vector<Row> counters;
  for (TrackId number = 0; number < trace.tracks.size(); ++number) {
    const Track& track = trace.tracks[number];
    if (track.device != id || track.first == track.end) continue;
    if (track.holds_counters) Append(counters, CounterRows(trace, track, shift), "");
    (track.holds_counters ? counters : own)
        .push_back({.name = std::string(track.name), .kind = KindOf(track.kind), .track = number});
  }
  const auto has = [&](RowKind kind) { return std::ranges::count(own, kind, &Row::kind) > 0; };
  if (id != kNone) {
    const Device& device = trace.devices[id];
    if (!has(RowKind::kPrograms))
      AddDerived(own, "Programs", RowKind::kPrograms, DeriveExecutions(trace, device));
    if (!has(RowKind::kOps)) AddDerived(own, "Ops", RowKind::kOps, DeriveOps(trace, device));
    AddDerived(own, "Scopes", RowKind::kScopes, DeriveScopes(trace, device));
    AddDerived(own, "Source", RowKind::kSources, DeriveSources(trace, device));
  }
  std::ranges::stable_sort(own, {}, [&](const Row& row) {
    return std::pair(row.kind, row.track != kNone && !trace.tracks[row.track].drives);
  });
  const std::string group(id == kNone ? "Host" : trace.devices[id].name);
  std::vector<Row> rows;
  Append(rows, std::move(own), group);
  Append(rows, std::move(counters), group + " counters");
  return rows;
}

std::vector<Row> HostRows(const Trace& trace, Picos shift) {
  const size_t devices = trace.devices.size();
  std::vector<std::vector<Row>> groups(devices + 2);
  ParallelFor(groups.size(), [&](size_t i) {
    if (i == devices) {
      Append(groups[i], AllocatorRows(trace, shift), "Memory in use");
    } else {
      groups[i] = GroupRows(trace, i < devices ? static_cast<DeviceId>(i) : kNone, shift);
    }
  });
  std::vector<Row> rows;
  AddDerived(rows, trace.steps_inferred ? "Steps (inferred)" : "Steps", RowKind::kSteps,
             DeriveSteps(trace));
  for (std::vector<Row>& group : groups) std::ranges::move(group, std::back_inserter(rows));
  return rows;
}

void Index(Row& row, Picos shift) {
  if (row.derived) {
    const Events& events = row.derived->events;
    row.spans = {&events, 0, static_cast<EventId>(events.start.size()), shift};
    row.labels = row.derived->labels;
  } else if (row.track != kNone) {
    const Track& track = row.trace->tracks[row.track];
    row.spans = {&row.trace->events, track.first, track.end, shift};
    row.labels = row.trace->labels;
  } else {
    return;
  }
  row.lanes = StackInLanes(row.spans);
}

}  // namespace

Timeline::Timeline(Hosts hosts, Caveats caveats)
    : hosts_(std::move(hosts)),
      caveats_(std::move(caveats)),
      clocks_(ShareClock(hosts_, caveats_)),
      rows_by_track_(hosts_.size()) {
  std::vector<std::vector<Row>> by_host(hosts_.size());
  ParallelFor(hosts_.size(),
              [&](size_t i) { by_host[i] = HostRows(*hosts_[i], clocks_[i].shift); });
  for (size_t host = 0; host < hosts_.size(); ++host) {
    const Trace& trace = *hosts_[host];
    if (trace.extent.exists()) end_ = std::max(end_, trace.extent.end + clocks_[host].shift);
    rows_by_track_[host].resize(trace.tracks.size());
    for (Row& row : by_host[host]) {
      row.host = host;
      row.trace = &trace;
      if (row.track != kNone) rows_by_track_[host][row.track] = rows_.size();
      rows_.push_back(std::move(row));
    }
  }
  ParallelFor(rows_.size(), [&](size_t i) { Index(rows_[i], clocks_[rows_[i].host].shift); });
}

size_t Timeline::bytes() const {
  constexpr size_t kBytesPerSpan = 28;
  size_t total = 0;
  for (const Row& row : rows_) {
    for (const Lane& lane : row.lanes) total += lane.bytes();
    if (row.derived) total += row.spans.end * kBytesPerSpan + row.labels.size() * sizeof(Label);
  }
  return total;
}

uint32_t Timeline::version() const {
  uint64_t hash = HashOf(rows_.size(), end_);
  for (const auto& host : hosts_) hash = HashOf(hash, host->event_count);
  return static_cast<uint32_t>(hash);
}

Place Timeline::PlaceOf(size_t host, EventId recorded) const {
  return {rows_by_track_[host][hosts_[host]->TrackOf(recorded)], recorded};
}

}  // namespace stepscope::timeline
