#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/storage.h"
#include "runs/json.h"

namespace stepscope::runs {

// A file with this prefix in a capture's folder means that the capture is still being copied.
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
  // A receipt is the file captures/NAME/INDEX.json, in which one process records the state of its
  // part. There are none if the SDK did not make the capture.
  std::vector<JsonValue> receipts;
  int64_t files = 0;
  uint64_t bytes = 0;
  std::optional<int64_t> first_step;
  std::optional<int64_t> last_step;
  double started = 0;  // Unix seconds.
};

// The captures of each run, newest first. Throws Error.
std::vector<std::vector<CaptureRecord>> ReadCaptures(const std::vector<std::string>& runs);

// Describes each folder of profiles, whether or not it belongs to a run. Throws Error.
std::vector<CaptureRecord> InspectCaptures(const std::vector<std::string>& folders);

}  // namespace stepscope::runs
