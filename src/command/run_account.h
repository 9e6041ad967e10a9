#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/caveats.h"

// Where a whole run's time went. `runs/` works it out, and a request carries it to an analysis of
// one of the run's captures. Times are in seconds.
namespace stepscope {

enum class TimeClass : uint8_t {
  kProductive,
  kStartUp,
  kCompilation,
  kDataWait,
  kGarbageCollection,
  kCheckpoint,
  kEvaluation,
  kLostSteps,
  kDowntime,
  kProfiling,
  kOther,
};
constexpr size_t kTimeClasses = static_cast<size_t>(TimeClass::kOther) + 1;

// The steps of the main kind that lost time to one cause.
struct PauseTotal {
  TimeClass cause = TimeClass::kOther;
  std::string name;   // The function that was compiled, the library that saved, or a source line.
  bool rare = false;  // These steps were slow. Otherwise it is a part of the usual step.
  int64_t process = 0;
  int64_t steps = 0;
  double seconds = 0;
  double longest = 0;
  int64_t longest_step = 0;
};

struct SlowStep {
  int64_t attempt = 1;
  int64_t step = 0;
  double time = 0;  // When it ended, in Unix seconds.
  double seconds = 0;
  double usual = 0;
  // What explains most of the difference.
  TimeClass cause = TimeClass::kOther;
  std::string name;
  int64_t process = 0;
  std::string stack;
};

struct SlowProcess {
  int64_t process = 0;
  std::string host;
  double step = 0;
  double extra = 0;  // Its own time in a step, beyond that of the median process.
};

// Of the main kind's steps, without warm-up and profiled ones. The noises are standard errors.
struct StepStatistics {
  int64_t count = 0;
  double median = 0;
  double mean = 0;
  double median_noise = 0;
  double mean_noise = 0;
};

struct RunAccount {
  std::string path;
  std::string kind;  // The main kind of step.
  int64_t attempts = 0;
  int64_t steps = 0;  // Of the main kind, but for each attempt's first.
  double mean_step = 0;
  StepStatistics undisturbed;
  std::array<double, kTimeClasses> seconds{};
  std::array<double, kTimeClasses> sampled{};  // The part that only stack samples have placed.
  std::vector<PauseTotal> pauses;              // The costliest comes first.
  std::vector<SlowStep> slow_steps;            // In order of time.
  std::vector<SlowProcess> slow_processes;     // The slowest comes first.
  // The slow step after which the capture that is being judged was taken.
  std::optional<int64_t> trigger_step;
  Caveats caveats;
};

}  // namespace stepscope
