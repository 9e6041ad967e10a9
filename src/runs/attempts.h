#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runs/run_folder.h"

namespace stepscope::runs {

// One start of a job.
struct Attempt {
  int64_t number = 0;
  JsonValue record;  // Its run.json, or null if it wrote none.
  int64_t processes = 0;
  std::optional<Phase> phase;
  std::string reason;  // The reason given by the first process to end in that phase.
  std::optional<int64_t> step;
  bool counts_steps = false;       // Its job gives no step numbers.
  std::optional<double> launched;  // When its first process was created, before it called `init`.
  std::optional<double> started;
  std::optional<double> updated;
};

// All attempts, oldest first, including the current one. Throws Error.
std::vector<Attempt> ReadAttempts(const Run& run, Caveats& caveats);

}  // namespace stepscope::runs
