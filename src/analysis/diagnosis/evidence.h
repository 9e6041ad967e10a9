#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/diagnosis/facts.h"
#include "analysis/hang/wait_graph.h"
#include "analysis/memory/snapshot_findings.h"
#include "analysis/ops/op_totals.h"

namespace stepscope::diagnosis {

struct AllocatorFacts {
  std::string host;
  std::string name;
  double peak = 0;
  double capacity = 0;
  double peak_time = 0;
  double growth = 0;  // In bytes for each step.
};

// What to gather from each host.
struct Needs {
  graph::Detail detail;
  size_t job_nodes = 0;  // If all hosts' graphs have more, each keeps fewer steps.
  bool rules = true;     // False if only the graph of the kind with the most time is wanted.
};

// Enough for a verdict. Its graphs are small, so that they add little to the time of a report.
const Needs& NeedsOfVerdict();

// All that the rules and a replay need of one host or, once merged, of many.
class Evidence {
 public:
  Evidence() = default;
  Evidence(const Trace& trace, const StepFilter& filter, const PeakFinder& peaks,
           const Needs& needs);

  void Add(Evidence host);

  std::vector<graph::HostArrivals> arrivals;  // One for each host.
  std::vector<HostFacts> facts;               // One for each host and kind of step.
  std::vector<AllocatorFacts> allocators;
  OpTotals ops;  // Its typical steps are those of each host's kind with the most time.
  std::map<std::string, OpTotals> ops_of_other_kinds;

  SnapshotFindings snapshots;
  hang::Dumps dumps;

  auto Tie() {
    return std::tie(arrivals, facts, allocators, ops, ops_of_other_kinds, snapshots, dumps,
                    most_nodes_);
  }

 private:
  // Also counts its nodes.
  void Shrink(graph::HostGraph& graph);

  size_t most_nodes_ = 0;
  size_t nodes_ = 0;
  size_t cycles_kept_ = SIZE_MAX;  // In each graph.
  bool joins_ops_ = false;
};

}  // namespace stepscope::diagnosis
