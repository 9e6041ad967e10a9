#pragma once

#include <memory>
#include <span>

#include "analysis/diagnosis/profiler_cost.h"

namespace stepscope::diagnosis {

struct Check {
  std::string_view code;
  std::string_view outcome;
  std::string reason;
};

// The rules' outcome for one kind of step.
struct Judgement {
  JobFacts job;  // Its findings are sorted, costliest first.
  std::vector<Check> checks;
  ProfilerCost profiler;
  // How far an unchanged replay is from the measured cycle, as a share. Empty without a graph.
  std::optional<double> replay_error;

  bool can_replay() const { return replay_error && std::abs(*replay_error) <= kReplayTolerance; }
};

// Joins the hosts' evidence into a job for each kind of step.
class Jobs {
 public:
  // With `steady_only`, kinds that have no steady step are left out.
  Jobs(Evidence& evidence, bool steady_only);

  // The kind with the most time comes first. The jobs point into this object and the evidence.
  std::vector<JobFacts> list;

 private:
  std::unique_ptr<graph::Matching> matching_;
};

// The codes that `what-if --fix` takes.
std::vector<std::string_view> FixableCodes();

// Runs every rule, and replays each finding's fix. Rules with one of the `wanted` codes report
// their cause however small it is.
Judgement Judge(JobFacts facts, const std::vector<UnprofiledSteps>& unprofiled, Caveats& caveats,
                std::span<const std::string> wanted = {});

// Adds one change to another. The time that the two take out of a cycle must not be the same time.
void AddChange(graph::Change& sum, const graph::Change& more);

}  // namespace stepscope::diagnosis
