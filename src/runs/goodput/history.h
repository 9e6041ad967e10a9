#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "command/run_account.h"
#include "runs/segments.h"

// What a process recorded of its steps and pauses. Times are Unix seconds.
namespace stepscope::runs {

std::string_view NameOf(TimeClass time_class);

struct TimedStep {
  double end = 0;  // On the host.
  double lag = 0;  // How much later the device finished it.
  double seconds = 0;
  double gap = 0;
  int64_t number = 0;
  uint32_t kind = 0;     // An index into History::kinds.
  uint32_t attempt = 1;  // As its segment's name tells.
  uint32_t count = 1;    // A loop that marks no steps may log only one in several.
  bool disturbed = false;
};

struct Pause {
  double start = 0;
  double end = 0;
  TimeClass cause = TimeClass::kOther;
  std::string name;
  int64_t process = 0;
  std::optional<int64_t> step;
  bool background = false;  // It ran on another thread, which the steps need not have waited for.
};

// Time in which stack samples found the training thread in one place.
struct SampledStack {
  double time = 0;
  double seconds = 0;
  TimeClass cause = TimeClass::kOther;
  std::string place;   // The innermost line of the job's own code.
  std::string frames;  // From the loop inwards.
  int64_t process = 0;
  bool in_gap = false;
  bool waits = false;  // For a device, or for other processes.
};

// What the samples of usual steps add up to, in the steps' blocks and in the gaps between them.
struct UsualSamples {
  double time = 0;
  std::array<double, 2> seconds{};
  std::array<double, 2> loading{};
};

struct History {
  std::vector<std::string> kinds;
  bool marks_steps = false;
  // Each list is in order of time.
  std::vector<TimedStep> steps;
  std::vector<Pause> pauses;
  std::vector<SampledStack> slow_stacks;  // What slow steps had beyond the usual.
  std::vector<UsualSamples> usual;
};

// Steps are read only if they are wanted, and then the segments must be one process's.
History ReadHistory(const std::vector<Segment>& segments, bool with_steps, Caveats& caveats);

}  // namespace stepscope::runs
