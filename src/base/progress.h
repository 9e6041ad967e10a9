#pragma once

#include <atomic>
#include <cstdint>

namespace stepscope {

// Bytes of input, as stored. Readers add to it from any thread; a front end polls it.
struct Progress {
  std::atomic<uint64_t> done = 0;
  std::atomic<uint64_t> total = 0;
};

}  // namespace stepscope
