#include "import/xplane/space.h"

#include <algorithm>

#include "base/parallel.h"

namespace stepscope::xplane {
namespace {

constexpr ptrdiff_t kChunkBytes = ptrdiff_t{1} << 20;
constexpr uint64_t kDenseIds = uint64_t{1} << 20;

struct MapEntry {
  uint64_t key = 0;
  std::string_view value;
};

MapEntry ReadMapEntry(std::string_view message) {
  MapEntry entry;
  for (WireReader in(message); in.Next();) {
    if (in.field() == 1) entry.key = in.Unsigned();
    if (in.field() == 2) entry.value = in.Bytes();
  }
  return entry;
}

void AddEventMetadata(const MapEntry& entry, Plane& plane) {
  EventMetadata metadata{.id = entry.key, .message = entry.value};
  for (WireReader in(entry.value); in.Next();) {
    if (in.field() == 2) metadata.name = in.Bytes();
    if (in.field() == 4) metadata.display_name = in.Bytes();
  }
  const auto index = static_cast<uint32_t>(plane.metadata.size());
  plane.metadata.push_back(metadata);
  if (entry.key >= kDenseIds) {
    plane.sparse_metadata[entry.key] = index;
    return;
  }
  if (entry.key >= plane.dense_metadata.size()) plane.dense_metadata.resize(entry.key + 1);
  plane.dense_metadata[entry.key] = index;
}

void AddStatMetadata(const MapEntry& entry, Plane& plane) {
  for (WireReader in(entry.value); in.Next();) {
    if (in.field() == 2) plane.stat_names.Add(entry.key, in.Bytes());
  }
}

void ScanPlane(Plane& plane) {
  for (WireReader in(plane.message, plane.cut); in.Next();) {
    if (in.field() == 3) plane.lines.push_back({.message = in.Bytes(), .cut = in.cut()});
    if (in.cut()) break;
    if (in.field() == 2) plane.name = in.Bytes();
    if (in.field() == 4) AddEventMetadata(ReadMapEntry(in.Bytes()), plane);
    if (in.field() == 5) AddStatMetadata(ReadMapEntry(in.Bytes()), plane);
    if (in.field() == 6) plane.stat_messages.push_back(in.Bytes());
  }
}

void ScanLine(Line& line, const Input* to_release) {
  const char* chunk_start = line.message.data();
  const char* whole_until = chunk_start;
  size_t chunk_first = 0;
  size_t events = 0;
  const auto close_chunk = [&] {
    if (events > chunk_first) line.chunks.push_back({{chunk_start, whole_until}, chunk_first});
    if (to_release != nullptr) to_release->Release({chunk_start, whole_until});
    chunk_start = whole_until;
    chunk_first = events;
  };
  for (WireReader in(line.message, line.cut); in.Next() && !in.cut();) {
    whole_until = in.field_end();
    if (in.field() == 4) [[likely]] {
      ++events;
      if (whole_until - chunk_start >= kChunkBytes) close_chunk();
      continue;
    }
    if (in.field() == 1) line.id = in.Signed();
    if (in.field() == 2) line.name = in.Bytes();
    if (in.field() == 3) line.timestamp_ns = in.Signed();
    if (in.field() == 11 && line.name.empty()) line.name = in.Bytes();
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
    if (in.field() == 5) stats.Add(in.Bytes());
  }
  return stats;
}

Space ScanSpace(std::string_view bytes, const Input& input) {
  Space space;
  WireReader in(bytes, /*may_be_cut=*/true);
  while (in.Next()) {
    if (in.field() == 1) space.planes.push_back({.message = in.Bytes(), .cut = in.cut()});
    if (in.field() == 2) space.errors.push_back(in.Bytes());
    if (in.field() == 3) space.warnings.push_back(in.Bytes());
    // An unknown field that runs past the end is likelier to be noise than a cut.
    if (in.field() > 4 && in.cut()) throw MalformedWire{in.field_start()};
  }
  space.cut = in.cut();
  ParallelFor(space.planes.size(), [&](size_t i) { ScanPlane(space.planes[i]); });

  std::vector<Line*> lines;
  for (Plane& plane : space.planes) {
    for (Line& line : plane.lines) lines.push_back(&line);
  }
  // Mapping pages twice takes time, which only a file that would crowd the memory is worth.
  constexpr size_t kKeptUntilDecoded = size_t{1} << 30;
  const Input* to_release = bytes.size() > kKeptUntilDecoded ? &input : nullptr;
  ParallelFor(lines.size(), [&](size_t i) { ScanLine(*lines[i], to_release); });
  return space;
}

}  // namespace stepscope::xplane
