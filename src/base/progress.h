#pragma once

#include <atomic>
#include <cstdint>

namespace stepscope {

// Counts input bytes before decompression. Readers add from any thread, and a front end polls.
struct Progress {
  std::atomic<uint64_t> done = 0;
  std::atomic<uint64_t> total = 0;
};

}  // namespace stepscope
