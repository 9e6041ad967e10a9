#include "import/xplane/space.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/parallel.h"
#include "import/xplane/device_times.h"

namespace stepscope::xplane {
namespace {

constexpr ptrdiff_t kChunkBytes = ptrdiff_t{1} << 20;

// Limits how many items of one kind a file may hold. An empty item takes two bytes in a file, and
// almost none once compressed, but far more in memory. Safe from any thread.
class Limit {
 public:
  Limit(size_t most, std::string_view what) : most_(most), what_(what) {}

  void Count(size_t more = 1) {
    if (count_.fetch_add(more, std::memory_order_relaxed) + more <= most_) return;
    throw Error(fmt::format(
        "is past the limit of {} {}, which no profiler comes near; check where it came from", most_,
        what_));
  }

 private:
  const size_t most_;
  const std::string_view what_;
  std::atomic<size_t> count_ = 0;
};

struct Limits {
  explicit Limits(size_t stored_bytes)
      : entries(std::max<size_t>(1'000'000, stored_bytes / 8),
                "names, plane stats and messages in a file of its size"),
        events(std::max<size_t>(4'000'000, stored_bytes * 2), "events in a file of its size") {}

  Limit planes{1'000'000, "planes"};
  Limit filled_planes{50'000, "planes that are not empty"};
  Limit lines{500'000, "lines"};
  Limit entries;
  Limit events;
};

struct MapEntry {
  uint64_t key = 0;
  std::string_view value;
};

MapEntry ReadMapEntry(std::string_view message) {
  MapEntry entry;
  for (WireReader in(message); in.Next();) {
    if (in.field() == MapEntryField::kKey) entry.key = in.Unsigned();
    if (in.field() == MapEntryField::kValue) entry.value = in.Bytes();
  }
  return entry;
}

void AddEventMetadata(const MapEntry& entry, Plane& plane) {
  EventMetadata metadata{.id = entry.key, .message = entry.value};
  for (WireReader in(entry.value); in.Next();) {
    if (in.field() == XMetadata::kName) metadata.name = in.Bytes();
    if (in.field() == XMetadata::kDisplayName) metadata.display_name = in.Bytes();
  }
  plane.metadata.push_back(metadata);
}

// An array is faster than a map, but one large id must not make it large.
void IndexEventMetadata(Plane& plane) {
  const uint64_t dense_ids =
      std::min<uint64_t>(16 * plane.metadata.size() + plane.message.size() / 1024, 1 << 24);
  for (uint32_t index = 1; index < plane.metadata.size(); ++index) {
    const uint64_t id = plane.metadata[index].id;
    if (id >= dense_ids) {
      plane.sparse_metadata[id] = index;
      continue;
    }
    if (id >= plane.dense_metadata.size()) plane.dense_metadata.resize(id + 1);
    plane.dense_metadata[id] = index;
  }
}

void AddStatMetadata(const MapEntry& entry, Plane& plane) {
  for (WireReader in(entry.value); in.Next();) {
    if (in.field() == XMetadata::kName) plane.stat_names.Add(entry.key, in.Bytes());
  }
}

void ScanPlane(Plane& plane, Limits& limits) {
  for (WireReader in(plane.message, plane.cut); in.Next();) {
    if (in.field() == XPlane::kLines) limits.lines.Count();
    if (in.field() >= XPlane::kEventMetadata && in.field() <= XPlane::kStats)
      limits.entries.Count();
    if (in.field() == XPlane::kLines)
      plane.lines.push_back({.message = in.Bytes(), .cut = in.cut()});
    if (in.cut()) break;
    if (in.field() == XPlane::kName) plane.name = in.Bytes();
    if (in.field() == XPlane::kEventMetadata) AddEventMetadata(ReadMapEntry(in.Bytes()), plane);
    if (in.field() == XPlane::kStatMetadata) AddStatMetadata(ReadMapEntry(in.Bytes()), plane);
    if (in.field() == XPlane::kStats) plane.stat_messages.push_back(in.Bytes());
  }
  IndexEventMetadata(plane);
}

void ScanLine(Line& line, const Input& input, const char* kept_until) {
  const char* chunk_start = line.message.data();
  const char* whole_until = chunk_start;
  size_t chunk_first = 0;
  size_t events = 0;
  const auto close_chunk = [&] {
    if (events > chunk_first)
      line.chunks.push_back({{chunk_start, whole_until}, chunk_first, events});
    if (chunk_start >= kept_until) input.Release({chunk_start, whole_until});
    chunk_start = whole_until;
    chunk_first = events;
  };
  for (WireReader in(line.message, line.cut); in.NextMostly(XLine::kEvents) && !in.cut();) {
    whole_until = in.field_end();
    if (in.field() == XLine::kEvents) [[likely]] {
      ++events;
      if (whole_until - chunk_start >= kChunkBytes && events % DeviceTimes::kBlock == 0)
        close_chunk();
      continue;
    }
    if (in.field() == XLine::kId) line.id = in.Signed();
    if (in.field() == XLine::kName) line.name = in.Bytes();
    if (in.field() == XLine::kTimestampNs) line.timestamp_ns = in.Signed();
    if (in.field() == XLine::kDisplayName && line.name.empty()) line.name = in.Bytes();
  }
  close_chunk();
  line.event_count = events;
}

}  // namespace

Stats Plane::OwnStats() const {
  Stats stats(stat_names);
  for (const std::string_view stat : stat_messages) stats.Add(stat);
  return stats;
}

Stats Plane::StatsOf(const EventMetadata& entry) const {
  Stats stats(stat_names);
  for (WireReader in(entry.message); in.Next();) {
    if (in.field() == XMetadata::kStats) stats.Add(in.Bytes());
  }
  return stats;
}

Space ScanSpace(std::string_view bytes, const Input& input, size_t stored_bytes) {
  Limits limits(stored_bytes);
  Space space;
  WireReader in(bytes, /*may_be_cut=*/true);
  while (in.Next()) {
    if (in.field() == XSpace::kPlanes) limits.planes.Count();
    if (in.field() == XSpace::kPlanes && (!in.Bytes().empty() || in.cut())) {
      limits.filled_planes.Count();
      space.planes.push_back({.message = in.Bytes(), .cut = in.cut()});
    }
    if (in.field() == XSpace::kErrors || in.field() == XSpace::kWarnings) limits.entries.Count();
    if (in.field() == XSpace::kErrors) space.errors.push_back(in.Bytes());
    if (in.field() == XSpace::kWarnings) space.warnings.push_back(in.Bytes());
    // An unknown field that runs past the end is likelier to be noise than a cut.
    if (in.field() > XSpace::kHostnames && in.cut()) throw MalformedWire{in.field_start()};
  }
  space.cut = in.cut();
  ParallelFor(space.planes.size(), [&](size_t i) { ScanPlane(space.planes[i], limits); });

  std::vector<Line*> lines;
  for (Plane& plane : space.planes) {
    for (Line& line : plane.lines) lines.push_back(&line);
  }
  // Released pages must be mapped again to decode them. That takes time, so the first are kept.
  constexpr size_t kKeptUntilDecoded = size_t{128} << 20;
  const char* kept_until = bytes.substr(0, kKeptUntilDecoded).end();
  ParallelFor(lines.size(), [&](size_t i) { ScanLine(*lines[i], input, kept_until); });
  for (const Line* line : lines) limits.events.Count(line->event_count);
  return space;
}

}  // namespace stepscope::xplane
