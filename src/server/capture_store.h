#pragma once

#include <chrono>
#include <list>

#include "server/open_capture.h"
#include "server/roots.h"

namespace stepscope::server {

// The captures in memory. One whose files have changed is read again.
class CaptureStore {
 public:
  CaptureStore(const Roots& roots, size_t budget_bytes, bool use_cache)
      : roots_(roots), budget_bytes_(budget_bytes), use_cache_(use_cache) {}

  // Takes resolved paths. Throws Error.
  std::shared_ptr<OpenCapture> Open(const std::vector<std::string>& paths);
  // Drops the least recently used until the rest fit the budget. The latest always stays, and a
  // request keeps its own until it ends.
  void Trim(size_t incoming_bytes = 0);

  size_t budget_bytes() const { return budget_bytes_; }
  // Each one's first path and bytes, the most recently used first.
  std::vector<std::pair<std::string, size_t>> Held();

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    std::vector<std::string> paths;
    std::vector<std::string> files;
    std::string version;
    Clock::time_point searched;
    std::shared_ptr<OpenCapture> capture;
  };

  std::optional<Entry> Touch(const std::vector<std::string>& paths);

  const Roots& roots_;
  const size_t budget_bytes_;
  const bool use_cache_;
  std::mutex mutex_;
  std::list<Entry> entries_;
};

// Half of the machine's memory, or of its container's.
size_t DefaultMemoryBudget();

}  // namespace stepscope::server
