#pragma once

#include "analysis/analysis.h"
#include "analysis/diagnosis/facts.h"
#include "analysis/ops/op_totals.h"

namespace stepscope::diagnosis {

constexpr std::string_view kVerdictMeaning =
    "slow if a finding is high; unknown without steady steps, if a large cost varies too much "
    "to be sure of, or if much of the step is unexplained; else healthy.";

constexpr std::string_view kUnprofiledMeaning =
    "The median step with its gap, as the capture's run timed those beside the capture.";
constexpr std::string_view kOverheadMeaning =
    "What profiling added to that; 0 if it is within the run's own variation.";

// Both are null unless the capture's run has timed such steps without the profiler.
struct ProfilerCost {
  std::optional<double> unprofiled;  // A step and its gap.
  std::optional<double> added;       // Zero if it is within the run's own variation.
};

struct Verdict {
  std::string_view word;
  Table findings;
  Table checks;
  Caveats caveats;
  ProfilerCost profiler;
};

const TableSpec* FindingsSpec();
const TableSpec* ChecksSpec();

Verdict Judge(std::vector<HostFacts> hosts, const OpTotals& ops,
              const std::vector<UnprofiledSteps>& unprofiled);

}  // namespace stepscope::diagnosis
