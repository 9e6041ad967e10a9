#include "graph/draft.h"

#include <algorithm>

namespace stepscope::graph {

Part PartOf(Activity activity) {
  constexpr std::array kParts{kUnexplained, kCompute, kCommunication, kCopy,
                              kInput,       kCompile, kUnexplained};
  return kParts[static_cast<size_t>(activity)];
}

GraphDraft::GraphDraft(const Trace& source, const HostActivity& activity,
                       const HostArrivals& arrivals, const Window& chosen,
                       const std::vector<DeviceTime>& times, const Detail& wanted)
    : trace(source),
      host(activity),
      window(chosen),
      device_times(times),
      detail(wanted),
      graph{trace.host, trace.extent.start, static_cast<uint32_t>(times.size()), {""}},
      devices(times.size()) {
  // Task 0 is a thread's time outside all of its events.
  graph.tasks.push_back({.title = Intern("(no annotation)"), .on_host = true});
  titles_children_.push_back(false);
  for (uint32_t i = 0; i < arrivals.arrivals.size(); ++i) {
    if (arrivals.arrivals[i].time.ClippedTo(window.time).exists())
      arrival_of[arrivals.arrivals[i].event] = i;
  }
  for (const LoggedWait& wait : trace.logged_waits) {
    if (wait.called > window.time.end) break;
    if (wait.waiter != kNone) waits_by_stream_[wait.waiter].push_back(&wait);
  }
}

TextId GraphDraft::Intern(std::string_view text) {
  if (!detail.names || text.empty()) return 0;
  const auto [entry, added] = texts_.try_emplace(text, graph.texts.size());
  if (added) graph.texts.emplace_back(text);
  return entry->second;
}

TaskId GraphDraft::TaskOf(TaskId parent, LabelId id, bool on_host, bool is_work) {
  const auto [entry, added] = tasks_.try_emplace(uint64_t{parent} << 32 | id, graph.tasks.size());
  if (!added) return entry->second;
  const Label& label = trace.labels[id];
  Task task{.parent = parent,
            .name = Intern(label.name),
            .activity = label.activity,
            .on_host = on_host,
            .is_kernel = label.role == Role::kKernel || label.role == Role::kTransfer,
            .is_annotation = label.role == Role::kScope || label.role == Role::kOptimizerStep};
  task.title = task.name;
  if (is_work && label.op != kNone) {
    const Op& op = trace.ops[label.op];
    task.title = task.op = Intern(op.name);
    task.scope = Intern(op.scope);
    task.op_key = OpKeyOf(op.name, op.scope);
  }
  if (label.role == Role::kStep) task.title = graph.tasks[0].title;
  // Some recorders name each launch after its kernel.
  if (label.role == Role::kLaunch && label.activity != Activity::kCopy)
    task.title = Intern("(launch calls)");
  // A runtime's inner events go by the enclosing call or loader, which the user knows by name.
  const bool inherits = parent != kNone && titles_children_[parent];
  if (inherits) task.title = graph.tasks[parent].title;
  const bool loads = label.activity == Activity::kInput && label.role != Role::kOperator;
  titles_children_.push_back(on_host && (inherits || loads || label.role == Role::kDispatch));
  graph.tasks.push_back(task);
  return entry->second;
}

uint32_t GraphDraft::AddLane(TrackId id, uint32_t device, bool on_host) {
  const Track& track = trace.tracks[id];
  std::string name(track.name);
  if (!on_host) name = std::string(trace.devices[track.device].name) + ' ' + name;
  graph.lanes.push_back({detail.names ? std::move(name) : "", device, on_host});
  lanes.push_back({id});
  const auto lane = static_cast<uint32_t>(lanes.size() - 1);
  lane_of_track.try_emplace(id, lane);
  return lane;
}

NodeId GraphDraft::AddNode(uint32_t lane, Node node) {
  std::vector<NodeId>& list = lanes[lane].nodes;
  node.lane = lane;
  node.previous = list.empty() ? kNone : list.back();
  list.push_back(static_cast<NodeId>(graph.nodes.size()));
  graph.nodes.push_back(node);
  return list.back();
}

NodeId GraphDraft::LastEnded(const std::vector<NodeId>& nodes, Picos time) const {
  const auto after =
      std::ranges::partition_point(nodes, [&](NodeId id) { return node(id).end() <= time; });
  return after == nodes.begin() ? kNone : after[-1];
}

NodeId GraphDraft::LastSent(uint32_t lane, Picos time) const {
  const std::vector<NodeId>& nodes = lanes[lane].nodes;
  const auto after =
      std::ranges::partition_point(nodes, [&](NodeId id) { return work[id].sent <= time; });
  return after == nodes.begin() ? kNone : after[-1];
}

NodeId GraphDraft::NodeAt(Place place) const {
  const uint32_t* lane = Find(lane_of_track, place.thread);
  return lane == nullptr ? kNone : LastEnded(lanes[*lane].nodes, place.time);
}

// A stream that has itself been told to wait, since its last work, passes that wait on.
void GraphDraft::AddLatestWork(TrackId stream, Picos time, int depth,
                               std::vector<NodeId>& found) const {
  constexpr int kDeepest = 3;
  constexpr ptrdiff_t kMostPassedOn = 4;
  const uint32_t* lane = Find(lane_of_track, stream);
  const NodeId last = lane == nullptr ? kNone : LastSent(*lane, time);
  if (last != kNone) found.push_back(last);
  const std::vector<const LoggedWait*>* waits = Find(waits_by_stream_, stream);
  if (waits == nullptr || depth == kDeepest) return;
  const auto end =
      std::ranges::partition_point(*waits, [&](auto* wait) { return wait->called < time; });
  for (auto wait = end - std::min(kMostPassedOn, end - waits->begin()); wait != end; ++wait) {
    if (last == kNone || (*wait)->called >= work[last].sent)
      AddLatestWork((*wait)->stream, (*wait)->recorded, depth + 1, found);
  }
}

std::vector<NodeId> GraphDraft::Awaited(const LoggedWait& wait) const {
  std::vector<NodeId> found;
  if (wait.stream != kNone) AddLatestWork(wait.stream, wait.recorded, 0, found);
  for (size_t i = 0; wait.stream == kNone && i < devices.size(); ++i) {
    if (wait.device != kNone && wait.device != device_times[i].id) continue;
    for (const uint32_t lane : devices[i].busiest_lanes) {
      if (const NodeId last = LastSent(lane, wait.recorded); last != kNone) found.push_back(last);
    }
  }
  return found;
}

}  // namespace stepscope::graph
