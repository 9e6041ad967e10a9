#include "graph/host_graph.h"

#include <algorithm>

namespace stepscope::graph {

void HostGraph::Shorten(size_t count) {
  if (count >= cycles.size()) return;
  cycles.resize(count);
  size_t kept = 0;
  for (std::vector<StepMarks>& marks : series) {
    marks.resize(count);
    for (const StepMarks& step : marks) {
      for (const Mark mark : {step.start, step.end, step.next})
        kept = std::max<size_t>(kept, mark.node == kNone ? 0 : mark.node + 1);
    }
  }
  if (kept < nodes.size()) edges.resize(nodes[kept].first_edge);
  nodes.resize(kept);
  for (Node& node : nodes) {
    node.in_margin |= node.cycle != kNone && node.cycle >= count;
    for (uint32_t* cycle : {&node.cycle, &node.pause_cycle}) {
      if (*cycle != kNone) *cycle = std::min(*cycle, static_cast<uint32_t>(count - 1));
    }
  }
  nodes.shrink_to_fit();
  edges.shrink_to_fit();
}

}  // namespace stepscope::graph
