#include "graph/build.h"

#include <algorithm>

#include "base/search.h"
#include "base/sort.h"
#include "graph/draft.h"

namespace stepscope::graph {
namespace {

// One cycle may have this many times the events that were asked for.
constexpr size_t kLoneCycleAllowance = 8;

size_t EventsIn(const Trace& trace, TimeRange time) {
  size_t count = 0;
  for (TrackId id = 0; id < trace.tracks.size(); ++id) {
    if (trace.tracks[id].kind != TrackKind::kOther)
      count += trace.FirstFrom(id, time.end) - trace.FirstFrom(id, time.start);
  }
  return count;
}

// The earliest launch of the first work that any device starts from this time on.
Picos FirstLaunchFrom(const Trace& trace, Picos time) {
  Picos first = time;
  for (const Device& device : trace.devices) {
    const size_t item = device.work.FirstFrom(trace.events, time);
    if (!device.times_steps() || item == device.work.size()) continue;
    const EventId work = device.work.event[item];
    if (trace.label(work).role == Role::kOperator) continue;
    const EventId call = LaunchCursor(trace, device).CallFor(work, trace.events.start[work]);
    if (call != kNone) first = std::min(first, trace.events.start[call]);
  }
  return first;
}

// Puts the nodes in order of start, and gives them their edges and latencies.
class Finisher {
 public:
  explicit Finisher(GraphDraft& draft) : draft_(draft), graph_(draft.graph) {}

  void Run() {
    for (DraftEdge& edge : draft_.edges) {
      if (edge.from == kNone) edge.from = draft_.NodeAt(edge.from_place);
      if (edge.to == kNone) edge.to = draft_.NodeAt(edge.to_place);
    }
    SortNodes();
    AddEdges();
    for (Node& node : graph_.nodes) Describe(node);
    for (std::vector<StepMarks>& series : graph_.series) {
      for (StepMarks& marks : series) {
        for (Mark* mark : {&marks.start, &marks.end, &marks.next}) Renumber(mark->node);
      }
    }
  }

 private:
  void Renumber(NodeId& id) const { id = id == kNone ? kNone : new_ids_[id]; }

  // Of nodes that start together, those that take no time come first, since others may wait for
  // them.
  void SortNodes() {
    std::vector<NodeId> order;
    order.reserve(graph_.nodes.size());
    std::vector<size_t> bounds{0};
    for (const DraftLane& lane : draft_.lanes) {
      order.insert(order.end(), lane.nodes.begin(), lane.nodes.end());
      if (!lane.nodes.empty()) bounds.push_back(order.size());
    }
    MergeSortedRuns(order.begin(), std::move(bounds), [&](NodeId a, NodeId b) {
      return std::pair(draft_.node(a).start, draft_.node(a).duration > 0) <
             std::pair(draft_.node(b).start, draft_.node(b).duration > 0);
    });
    new_ids_.resize(order.size());
    std::vector<Node> sorted;
    sorted.reserve(order.size());
    for (const NodeId id : order) {
      new_ids_[id] = static_cast<NodeId>(sorted.size());
      Renumber(sorted.emplace_back(draft_.node(id)).previous);
    }
    graph_.nodes = std::move(sorted);
  }

  void AddEdges() {
    for (DraftEdge& edge : draft_.edges) {
      Renumber(edge.from);
      Renumber(edge.to);
    }
    std::erase_if(draft_.edges,
                  [](const DraftEdge& edge) { return edge.to == kNone || edge.from >= edge.to; });
    for (const DraftEdge& edge : draft_.edges) ++graph_.nodes[edge.to].edge_count;
    uint32_t count = 0;
    for (Node& node : graph_.nodes) {
      node.first_edge = count;
      count += std::exchange(node.edge_count, 0);
    }
    graph_.edges.resize(count);
    for (const DraftEdge& edge : draft_.edges) {
      Node& to = graph_.nodes[edge.to];
      graph_.edges[to.first_edge + to.edge_count++] = {edge.from, edge.type, edge.inferred};
    }
  }

  void Describe(Node& node) {
    Picos ready = -kTimeLimit;
    for (uint32_t i = 0; i < node.edge_count; ++i)
      ready = std::max(ready, graph_.nodes[graph_.edges[node.first_edge + i].from].end());
    node.follows_lane = node.previous != kNone && graph_.nodes[node.previous].end() >= ready;
    if (node.follows_lane) ready = graph_.nodes[node.previous].end();
    if (node.follows_lane || node.edge_count > 0) node.latency = node.start - ready;

    const Lane& lane = graph_.lanes[node.lane];
    const DeviceTime& device = draft_.device_times[lane.device];
    const auto cycle_at = [&](Picos time) {
      const auto cycle = std::ranges::partition_point(
          device.cycles, [&](TimeRange each) { return each.end <= time; });
      if (cycle == device.cycles.end()) return static_cast<uint32_t>(device.cycles.size() - 1);
      const bool inside = cycle == device.cycles.begin() || cycle->start <= time;
      return inside ? static_cast<uint32_t>(cycle - device.cycles.begin()) : kNone;
    };
    node.cycle = cycle_at(node.start);
    node.in_margin = node.start < device.cycles[0].start || node.start >= device.cycles.back().end;
    if (lane.on_host || node.latency <= 0) return;
    const Picos middle = node.start - (node.latency + 1) / 2;
    node.pause_cycle = cycle_at(middle);
    const auto ended = [&](const IdleRange& idle) { return idle.time.end <= middle; };
    auto& idle = idle_cursors_.try_emplace(lane.device, device.idle.begin()).first->second;
    idle = PartitionPointNear(device.idle.begin(), device.idle.end(), idle, ended);
    if (idle != device.idle.end() && idle->time.start <= middle) node.pause = idle->part;
  }

  GraphDraft& draft_;
  HostGraph& graph_;
  std::vector<NodeId> new_ids_;
  std::map<uint32_t, std::vector<IdleRange>::const_iterator> idle_cursors_;
};

}  // namespace

Window ChooseWindow(const Trace& trace, const std::vector<StepId>& steps, TimeRange all,
                    const Detail& detail) {
  Window window{.time = all, .cycles = 1};
  window.time.start = FirstLaunchFrom(trace, all.start);
  if (!steps.empty()) {
    const Picos start = std::min(window.time.start, trace.steps[steps[0]].host_time().start);
    // The window reaches just into the next step, so that the graph has its start.
    const auto until = [&](StepId id) {
      const Step& step = trace.steps[id];
      return TimeRange{start, std::max(step.cycle().end, step.host_time().end) + 1};
    };
    const auto wanted = std::span(steps).first(std::min(steps.size(), detail.steps));
    const auto end = std::ranges::partition_point(
        wanted.subspan(1), [&](StepId id) { return EventsIn(trace, until(id)) <= detail.events; });
    window = {{wanted.begin(), end}, until(end[-1]), static_cast<size_t>(end - wanted.begin())};
  }
  if (EventsIn(trace, window.time) / kLoneCycleAllowance > detail.events) return {};
  return window;
}

HostGraph BuildGraph(const Trace& trace, const HostActivity& host, const HostArrivals& arrivals,
                     const Window& window, const std::vector<DeviceTime>& devices,
                     const Detail& detail) {
  if (window.cycles == 0) return {.host = trace.host};
  GraphDraft draft(trace, host, arrivals, window, devices, detail);
  // Room that is not used takes no memory, but a list that grows is copied.
  const size_t room = 2 * EventsIn(trace, window.time);
  draft.graph.nodes.reserve(room);
  draft.work.reserve(room);
  AddDeviceNodes(draft);
  AddDeviceEdges(draft);
  AddThreads(draft);
  AddCycles(draft);
  Finisher(draft).Run();
  return std::move(draft.graph);
}

}  // namespace stepscope::graph
