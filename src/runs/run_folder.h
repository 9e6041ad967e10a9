#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/caveats.h"
#include "runs/json.h"

namespace stepscope::runs {

// When a run's processes are in different phases, the run is in the one that comes last here.
enum class Phase : uint8_t { kCompleted, kEnded, kActive, kPreempted, kLost, kFailed };

std::string_view PhaseName(Phase phase);
// The phase of a process that is known to have stopped.
Phase FinalPhase(const JsonValue& record);

struct Process {
  int64_t index = 0;
  Phase phase = Phase::kLost;
  double started = 0;
  double heartbeat = 0;
  std::optional<int64_t> step;
  JsonValue record;  // All of processes/INDEX.json.

  // The file's name must be INDEX.json.
  static Process From(std::string_view file_name, const JsonValue& record, Phase phase);
};

struct Run {
  std::string path;
  std::string name;
  std::string group;
  JsonValue record;  // All of run.json.
  // The processes of the newest attempt, sorted by index.
  std::vector<Process> processes;
  // Unknown while no process has written.
  std::optional<Phase> phase;
  std::string_view trouble;  // "stalled", "out-of-memory", or nothing.
  std::optional<int64_t> step;
  std::optional<double> created;
  std::optional<double> updated;
  Caveats caveats;
};

// The path if it is a run, and otherwise the runs up to three folders below it. Throws Error.
std::vector<std::string> FindRuns(const std::string& root);

// Leaves out the runs that cannot be read, with a caveat. Throws Error if none can be read.
std::vector<Run> ReadRuns(const std::vector<std::string>& paths, Caveats& caveats);
// Throws Error unless it is a run that this release reads.
Run ReadRun(const std::string& path);

}  // namespace stepscope::runs
