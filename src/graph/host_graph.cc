#include "graph/host_graph.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace stepscope::graph {
namespace {

template <typename Visit>
void ForEachReference(HostGraph& graph, Visit visit) {
  for (Edge& edge : graph.edges) visit(edge.from);
  for (std::vector<StepMarks>& marks : graph.series) {
    for (StepMarks& step : marks) {
      for (Mark* mark : {&step.start, &step.end, &step.next}) {
        if (mark->node != kNone) visit(mark->node);
      }
    }
  }
}

// Whether every change to parts and cycles scales the two alike.
bool ScaleAlike(const Node& a, const Node& b) {
  return std::tie(a.part, a.cycle, a.pause, a.pause_cycle) ==
         std::tie(b.part, b.cycle, b.pause, b.pause_cycle);
}

// The devices' nodes get task 0.
void KeepTasksOfThreads(HostGraph& graph) {
  std::vector<TaskId> new_ids(graph.tasks.size(), kNone);
  std::vector<Task> kept{graph.tasks[0]};
  new_ids[0] = 0;
  std::vector<TaskId> missing;
  for (Node& node : graph.nodes) {
    if (!graph.lanes[node.lane].on_host) node.task = 0;
    for (TaskId id = node.task; id != kNone && new_ids[id] == kNone; id = graph.tasks[id].parent)
      missing.push_back(id);
    for (; !missing.empty(); missing.pop_back()) {
      new_ids[missing.back()] = static_cast<TaskId>(kept.size());
      Task& task = kept.emplace_back(graph.tasks[missing.back()]);
      if (task.parent != kNone) task.parent = new_ids[task.parent];
    }
    node.task = new_ids[node.task];
  }
  graph.tasks = std::move(kept);
}

}  // namespace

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

void HostGraph::JoinOps() {
  if (cycles.empty() || std::exchange(ops_joined, true)) return;
  std::vector<bool> awaited(nodes.size());
  ForEachReference(*this, [&](NodeId id) { awaited[id] = true; });
  std::vector<Node> kept;
  std::vector<NodeId> new_ids(nodes.size());
  std::vector<NodeId> last(lanes.size(), kNone);
  std::vector<std::vector<NodeId>> open(lanes.size());  // The nodes that later work may join.
  for (NodeId id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const bool only_follows = !lanes[node.lane].on_host && node.follows_lane && !awaited[id] &&
                              node.edge_count == 0 && node.arrival == kNone && !node.unexplained;
    std::vector<NodeId>& candidates = open[node.lane];
    if (!only_follows) candidates.clear();
    const auto alike =
        std::ranges::find_if(candidates, [&](NodeId each) { return ScaleAlike(kept[each], node); });
    if (alike != candidates.end()) {
      kept[*alike].duration += node.duration;
      kept[*alike].latency += node.latency;
      continue;
    }
    new_ids[id] = static_cast<NodeId>(kept.size());
    kept.emplace_back(node).previous = std::exchange(last[node.lane], new_ids[id]);
    if (only_follows) candidates.push_back(new_ids[id]);
  }
  ForEachReference(*this, [&](NodeId& id) { id = new_ids[id]; });
  kept.shrink_to_fit();
  nodes = std::move(kept);
  KeepTasksOfThreads(*this);
}

}  // namespace stepscope::graph
