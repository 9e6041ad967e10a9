#pragma once

#include <span>
#include <vector>

#include "trace/trace.h"

// The CUDA or HIP graphs that a trace shows being recorded.
namespace stepscope {

// Its texts point into the trace.
struct RecordedLaunch {
  std::string_view kernel;              // Only ROCm's recorder names it.
  Op op;                                // It has no name if no operator made the launch.
  Activity activity = Activity::kNone;  // That of the operator, like the collective.
  Collective collective;
  bool begins_op = true;
};

using RecordedGraph = std::vector<RecordedLaunch>;

// The graphs of one forward pass: one for all of it, or one for each piece between its attentions.
struct Recording {
  std::optional<int64_t> batch_size;
  std::vector<RecordedGraph> graphs;
};

std::vector<Recording> FindRecordings(const Trace& trace);

// The launch of each of a replay's kernels, or nothing if the replay is not of this graph.
std::vector<const RecordedLaunch*> PairLaunches(const RecordedGraph& graph, const Trace& trace,
                                                std::span<const EventId> kernels);

}  // namespace stepscope
