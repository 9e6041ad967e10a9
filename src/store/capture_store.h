#pragma once

#include <chrono>
#include <condition_variable>
#include <list>

#include "store/open_capture.h"

namespace stepscope {

struct StoreSettings {
  Holding holding = Holding::kNothing;
  size_t budget_bytes = 0;
  // A front end may restrict what is read, or give a capture that is in no file.
  std::function<Capture(const std::vector<std::string>&)> find = FindCapture;
  std::function<bool(const std::string&)> may_read = [](const std::string&) { return true; };
  // Throws Error unless the path is a run all of whose files may be read.
  std::function<void(const std::string&)> check_run = [](const std::string&) {};
};

// Finds, loads, holds and caches captures, and runs commands on them, for every front end. A
// capture whose files have changed is read again. It is safe from any thread.
class CaptureStore {
 public:
  using Paths = std::vector<std::string>;

  explicit CaptureStore(StoreSettings settings = {}) : settings_(std::move(settings)) {}

  // Checks the request, and answers it. Throws UsageError, Error and Cancelled.
  Result Run(const Command& command, const Request& request, Progress& progress);

  // Takes the paths of all the captures that a request needs. If they must be read, it
  // waits until there is room beside those that other requests use. Each result keeps its capture
  // in memory. Throws Error.
  std::vector<std::shared_ptr<OpenCapture>> Open(const std::vector<Paths>& captures);

  // Whether any request has read a run, whose records change without the store noticing.
  bool has_read_runs() const { return has_read_runs_; }
  const StoreSettings& settings() const { return settings_; }
  // The first path and the size of each capture in memory, the most recently used first.
  std::vector<std::pair<std::string, size_t>> Held();

 private:
  class Invocation;
  using Clock = std::chrono::steady_clock;
  struct Entry {
    Entry(Paths paths, Capture found) : paths(std::move(paths)), capture(std::move(found)) {}
    // A capture that is in use may be half read, so what was reserved for it counts.
    size_t bytes() const { return std::max(capture.bytes(), users > 0 ? reserved : 0); }

    const Paths paths;
    std::string version;        // Of its files.
    std::string identity;       // Whatever else must be unchanged for the entry to be reused.
    size_t expected_bytes = 0;  // Zero if it is not to be held.
    OpenCapture capture;
    // These are guarded by the store's mutex.
    Clock::time_point searched = Clock::now();
    size_t users = 0;
    size_t reserved = 0;
    bool outdated = false;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> Find(const Paths& paths);
  std::shared_ptr<Entry> Current(const Paths& paths) const;
  bool HasRoomFor(const Entries& wanted) const;
  void Release(std::shared_ptr<Entry> entry);
  // Drops the least recently used until the rest fit the budget, and unlocks. The latest always
  // stays, and so do those in use.
  void Trim(std::unique_lock<std::mutex> lock);

  const StoreSettings settings_;
  std::mutex mutex_;
  std::condition_variable released_;
  Entries entries_;  // The most recently used first.
  std::atomic<bool> has_read_runs_ = false;
};

// Half of the machine's memory, or of its container's.
size_t DefaultMemoryBudget();

}  // namespace stepscope
