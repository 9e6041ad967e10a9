#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/storage.h"
#include "runs/json.h"

namespace stepscope::runs {

// While a file whose name starts so is in a capture's folder, the capture is being copied there.
constexpr std::string_view kIncompleteMarker = ".incomplete";

enum class CaptureState : uint8_t {
  kComplete,
  kPartial,     // Every process is done, and only some have stored a file.
  kIncomplete,  // A file is still to come, or its process died first.
  kFailed,      // Every process is done, and none has stored a file.
  kExternal,    // Nsight Systems holds the events.
};

std::string_view StateName(CaptureState state);

struct CaptureRecord {
  std::string name;
  std::string path;
  CaptureState state = CaptureState::kIncomplete;
  std::string note;  // What is missing, and why.
  // What each process says of its part, in captures/NAME/INDEX.json. None if no SDK made it.
  std::vector<Json> receipts;
  int64_t files = 0;
  uint64_t bytes = 0;
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  double started = 0;  // Unix seconds.
};

// The captures of each run, newest first. Throws Error.
std::vector<std::vector<CaptureRecord>> ReadCaptures(const std::vector<std::string>& runs);

// For any folders of profiles, in a run or not. Throws Error.
std::vector<CaptureRecord> InspectCaptures(const std::vector<std::string>& folders);

}  // namespace stepscope::runs
