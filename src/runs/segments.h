#pragma once

#include <cstdint>
#include <functional>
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

// Calls `read` in parallel with each segment's index and bytes. For each segment, it returns why
// it could not be read, or empty text.
std::vector<std::string> ReadSegments(const std::vector<Segment>& segments,
                                      const std::function<void(size_t, std::string_view)>& read);

// Keeps the segment that covers the Unix time, the one before it and the two after it.
void KeepNear(std::vector<Segment>& segments, double time);

}  // namespace stepscope::runs
