#pragma once

#include <functional>
#include <optional>

#include "base/progress.h"
#include "command/command.h"
#include "store/discovery/capture.h"
#include "trace/trace.h"

// Reads a capture's hosts, from the cache or from their files.
namespace stepscope {

class CacheFiller;

struct ReadOptions {
  Reads reads = Reads::kAllEvents;
  bool use_cache = true;
  CacheFiller* filler = nullptr;  // Takes the files that should be cached later.
  bool must_cache = false;        // Caches the trace at once, however quickly it was read.
};

struct Host {
  std::optional<Trace> trace;
  std::string failure;  // With the file's name.
  bool cache_later = false;
};

Host ReadHost(const HostFile& file, const ReadOptions& options, Progress& progress);

// One host's name, caveats and fingerprint, used to find duplicated hosts.
struct HostIdentity {
  std::string host;
  Caveats caveats;
  std::optional<uint64_t> fingerprint;  // Only a host with device work has one.
};
HostIdentity IdentityOf(const HostFile& file, const Trace& trace);

// Gathers the caveats of a capture's hosts, and adds its own for duplicated and unreadable ones.
class HostList {
 public:
  explicit HostList(const Capture& capture) : caveats_(capture.caveats) {}

  // Returns the host's name, made unique.
  std::string Add(const HostFile& file, const HostIdentity& host);
  void AddFailure(const std::string& failure);
  // Throws Error if no host could be read.
  Caveats Close() &&;

 private:
  Caveats caveats_;
  std::vector<std::string> failures_;
  HashSet<std::string> names_;
  HashSet<uint64_t> fingerprints_;
};

// Whether these caveats of a capture say that a host could not be read. The cause, such as a
// missing nsys or too little memory, may pass, so such a result must not be kept.
bool LacksAHost(const Caveats& caveats);

// Hands over the hosts that can be read, in order, a batch at a time. Throws Error if none can.
Caveats ReadBatches(const Capture& capture, const ReadOptions& options, Progress& progress,
                    const std::function<void(const Hosts&)>& take);

// The capture with all its hosts in memory.
Capture LoadCapture(Capture capture, const ReadOptions& options, Progress& progress);

}  // namespace stepscope
