#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/storage.h"

namespace stepscope::runs {

// One JSON Lines file of a process's metrics and events.
struct Segment {
  storage::Entry file;
  int64_t process = 0;
  uint32_t attempt = 1;
};

// Those of one process or of all, by process and then in the order of writing. Throws Error.
std::vector<Segment> FindSegments(const std::string& run, std::optional<int64_t> process);

// Keeps the segment that covers the Unix time, the one before it and the two after it.
void KeepNear(std::vector<Segment>& segments, double time);

}  // namespace stepscope::runs
