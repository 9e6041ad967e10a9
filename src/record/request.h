#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/caveats.h"
#include "record/tracer_options.h"
#include "runs/captures.h"

namespace stepscope {

struct CaptureRequest {
  // If neither is set, a few steps are captured, or a short time if the job marks no steps.
  std::optional<int64_t> steps;
  std::optional<double> seconds;
  std::string kind;                // The kind of step. Empty for the job's main kind.
  std::string name;                // Empty for one made from the time.
  std::vector<int64_t> processes;  // Empty for all that are active.
  TracerOptions tracers;
  double timeout_seconds = 600;
};

// Asks a live run through its requests/ folder, and returns when its processes have stored their
// files. Setting `cancelled` withdraws the request. Throws UsageError and Error.
runs::CaptureRecord AskRun(const std::string& run, CaptureRequest request,
                           const std::atomic<bool>& cancelled, Caveats& caveats);

// Throws UsageError unless the name is valid for a capture's folder.
void CheckCaptureName(const std::string& name);
// Such as 2026_01_31_23_59_59, as XProf names captures.
std::string NameFromTime();

}  // namespace stepscope
