#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/progress.h"
#include "store/capture.h"
#include "trace/trace.h"

namespace stepscope {

struct Reading {
  bool arguments = false;
  bool use_cache = true;
  bool gpu_events_suffice = false;
};

struct Host {
  std::optional<Trace> trace;
  std::string failure;    // With the file's name.
  std::string cache_key;  // Set if it is worth keeping.
};

Host ReadHost(const HostFile& file, Reading reading, Progress& progress);

// What the roll needs of a host that was read, perhaps on another machine.
struct Attendance {
  std::string host;
  Caveats caveats;
  std::optional<uint64_t> fingerprint;  // Of a host with work.
};
Attendance AttendanceOf(const HostFile& file, const Trace& trace);

// Gathers the caveats of a capture's hosts, and notices what is odd about one beside the others.
class Roll {
 public:
  explicit Roll(const Capture& capture) : caveats_(capture.caveats) {}

  // Returns the name that the host must go by.
  std::string Add(const HostFile& file, const Attendance& host);
  void AddFailure(const std::string& failure);
  // Throws Error if no host could be read.
  Caveats Close() &&;

 private:
  Caveats caveats_;
  std::vector<std::string> failures_;
  HashSet<std::string> names_;
  HashSet<uint64_t> fingerprints_;
};

using Hosts = std::vector<std::shared_ptr<const Trace>>;

// Traces that wait to be cached. Starting a writer slows whatever this process does next.
class Uncached {
 public:
  void Add(std::string key, std::shared_ptr<const Trace> trace);
  void StartWriting();

 private:
  std::vector<std::pair<std::string, std::shared_ptr<const Trace>>> traces_;
};

// Hands over the hosts that can be read, in order, a batch at a time. Throws Error if none can.
// The last batch is left in `uncached`; without one, nothing is cached.
Caveats ReadBatches(const Capture& capture, Reading reading, Progress& progress,
                    const std::function<void(const Hosts&)>& take, Uncached* uncached = nullptr);

}  // namespace stepscope
