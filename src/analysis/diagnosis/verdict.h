#pragma once

#include "analysis/diagnosis/judge.h"
#include "analysis/diagnosis/rule.h"

namespace stepscope::diagnosis {

struct Verdict {
  std::string_view name;  // "failing", "slow", "unknown" or "healthy".
  Table findings;
  Table checks;
  Table measurements;
  Caveats caveats;
  ProfilerCost profiler;
};

// The meanings of the columns that the summaries of `report` and `diagnose` share.
constexpr std::string_view kVerdictMeaning =
    "failing if a dump shows a hang or a grave fault of memory. Otherwise slow if a finding is "
    "high. Otherwise unknown if no step is steady, a large loss has no certain fix, or much of the "
    "time could not be judged. Otherwise healthy.";
constexpr std::string_view kUnprofiledMeaning =
    "The median step with its gap, as the run timed the steps before and after the capture.";
constexpr std::string_view kOverheadMeaning =
    "The time that profiling added to a step and its gap. It is 0 if the difference is within the "
    "run's own variation.";

const TableSpec* FindingsSpec();
const TableSpec* ChecksSpec();
const TableSpec* MeasurementsSpec();

// Judges each kind of step. It takes the facts out of the evidence.
Verdict MakeVerdict(Evidence& evidence, const Request& request);
// The same, for one or more kinds whose hosts are already joined. Only dumps are read from the
// evidence.
Verdict MakeVerdict(std::vector<JobFacts> jobs, const Evidence& evidence, const Request& request);

}  // namespace stepscope::diagnosis
