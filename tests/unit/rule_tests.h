// A test of a rule plants a cause in a job whose cycles last 100 ms, unless it says otherwise, so
// that a cost in milliseconds is also a percentage. These jobs have no graph, so a finding costs
// what was measured.
#pragma once

#include "analysis/diagnosis/verdict.h"
#include "traces.h"

namespace stepscope::diagnosis {

using Parts = std::map<Part, double>;

// Compute fills the cycle up to 100 ms, unless it is given.
PartTimes Times(const Parts& parts);
HostFacts Host(const std::vector<Parts>& cycles, const std::string& name = "a");
// Eight equal cycles.
HostFacts Steady(const Parts& parts = {}, const std::string& name = "a");
// One cycle for each of the part's times.
HostFacts Varying(Part part, const std::vector<double>& times, const std::string& name = "a");
HostFacts On(DeviceKind kind, HostFacts host);
// An op that runs once in a step and reaches this share of its roof.
OpRow TimedOp(const std::string& name, double ms, double efficiency = 1);

struct Context {
  std::vector<AllocatorFacts> allocators;
  std::vector<UnprofiledSteps> unprofiled;
  bool knows_peaks = true;
  std::string collective = "all-reduce";
};
Verdict Diagnose(const std::vector<HostFacts>& hosts, const std::vector<OpRow>& ops = {},
                 const Context& context = {});

// One column of the first row that has the code.
std::string Cell(const Table& table, std::string_view code, std::string_view column);
// A rule's findings, as "high 12 ms: load_batch", or else the outcome of its check.
std::string Outcome(std::string_view code, const Verdict& verdict);
std::string Outcome(std::string_view code, const std::vector<HostFacts>& hosts,
                    const std::vector<OpRow>& ops = {});
// Whether the finding's evidence or advice has the words.
bool Says(std::string_view code, const HostFacts& host, std::string_view words);

}  // namespace stepscope::diagnosis
