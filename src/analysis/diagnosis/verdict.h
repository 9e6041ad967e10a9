#pragma once

#include "analysis/diagnosis/profiler_cost.h"

namespace stepscope::diagnosis {

struct Verdict {
  std::string_view name;  // "slow", "unknown" or "healthy".
  Table findings;
  Table checks;
  Caveats caveats;
  ProfilerCost profiler;
};

// The meanings of the columns that the summaries of `report` and `diagnose` share.
constexpr std::string_view kVerdictMeaning =
    "slow if a finding is high. Otherwise unknown if there are no steady steps, a large cost "
    "varies too much to be sure of, or much of the step is unexplained. Otherwise healthy.";
constexpr std::string_view kUnprofiledMeaning =
    "The median step with its gap, as the run timed the steps before and after the capture.";
constexpr std::string_view kOverheadMeaning =
    "The time that profiling added to a step and its gap. It is 0 if the difference is within the "
    "run's own variation.";

const TableSpec* FindingsSpec();
const TableSpec* ChecksSpec();

// Runs every rule.
Verdict MakeVerdict(std::vector<HostFacts> hosts, std::vector<OpRow> ops, const Peaks& peaks,
                    const std::vector<UnprofiledSteps>& unprofiled);

}  // namespace stepscope::diagnosis
