#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "import/xplane/stats.h"
#include "io/input.h"

namespace stepscope::xplane {

// A stretch of a line's fields, small enough to be one task.
struct Chunk {
  std::string_view fields;
  size_t first_event = 0;  // Within the line.
  size_t end_event = 0;
};

struct Line {
  std::string_view message;
  bool cut = false;
  int64_t id = 0;
  std::string_view name;
  int64_t timestamp_ns = 0;
  size_t event_count = 0;
  std::vector<Chunk> chunks;
};

struct EventMetadata {
  uint64_t id = 0;
  std::string_view name;
  std::string_view display_name;
  std::string_view message;
};

struct Plane {
  std::string_view message;
  bool cut = false;
  std::string_view name;
  std::vector<Line> lines;
  // The first entry is a nameless one, for events whose id is not listed.
  std::vector<EventMetadata> metadata{1};
  StatNames stat_names;
  std::vector<std::string_view> stat_messages;

  uint32_t MetadataIndex(uint64_t id) const {
    return id < dense_metadata.size() ? dense_metadata[id] : FindOr(sparse_metadata, id, 0);
  }
  Stats OwnStats() const;
  Stats StatsOf(const EventMetadata& entry) const;

  std::vector<uint32_t> dense_metadata;
  HashMap<uint64_t, uint32_t> sparse_metadata;
};

// The layout of an XSpace message: everything but the contents of its events.
struct Space {
  std::vector<Plane> planes;
  std::vector<std::string_view> errors;
  std::vector<std::string_view> warnings;
  bool cut = false;
};

// Throws MalformedWire, and Error past the limits for a file that takes `stored_bytes` on a disk. A
// message that merely stops early is read as far as it goes.
Space ScanSpace(std::string_view bytes, const Input& input, size_t stored_bytes);

}  // namespace stepscope::xplane
