#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "record/tracer_options.h"

namespace stepscope {

// A capture from jobs that call jax.profiler.start_server, or another server of XProf's protocol.
struct RemoteRequest {
  enum class Action : uint8_t { kProfile, kStartContinuous, kSnapshot, kStopContinuous };

  Action action = Action::kProfile;
  std::vector<std::string> hosts;  // HOST:PORT, or HOST for port 9999.
  double seconds = 2;
  // A log directory, on a disk or in a bucket. Files go to plugins/profile/NAME in it.
  std::string output;
  std::string name;  // Empty for one made from the time.
  TracerOptions tracers;
  // How long a host may be silent beyond the duration, while it gathers its events.
  double timeout_seconds = 600;
};

struct HostOutcome {
  std::string host;
  std::string file;
  uint64_t bytes = 0;
  std::string failure;  // A message to put after the host's name. Empty on success.
};

struct RemoteCapture {
  std::string path;  // Empty if the action stores nothing.
  std::vector<HostOutcome> hosts;
};

// Calls all hosts at once. Setting `end_early` ends the window and keeps what was recorded.
// Throws UsageError, and Error if every host failed.
RemoteCapture CallProfilers(RemoteRequest request, const std::atomic<bool>& end_early);

}  // namespace stepscope
