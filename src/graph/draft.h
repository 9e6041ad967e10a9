#pragma once

#include <map>
#include <vector>

#include "graph/build.h"

// A graph under construction, with what its stages share. Only src/graph uses it.
namespace stepscope::graph {

// An instant on a thread.
struct Place {
  TrackId thread = kNone;
  Picos time = 0;
};

// What is known of a device's node besides what the finished graph keeps.
struct WorkFacts {
  EventId event = kNone;
  EventId call = kNone;
  StepId step = kNone;
  // When the host sent it. If that is unknown, it is taken to be sent with the work before it.
  Picos sent = -kTimeLimit;
  bool begins_launch = true;  // It is the first on its lane of all that one call sent.
};

struct DraftLane {
  TrackId track = kNone;
  std::vector<NodeId> nodes;
};

// The lanes and nodes of one device.
struct DraftDevice {
  std::vector<uint32_t> busiest_lanes;  // Only these are searched for a wait that is not logged.
  std::vector<NodeId> by_end;
  std::vector<NodeId> program_ends;  // In order of end.
};

// An edge either of whose ends may be a place on a thread. Such an end stands for the last node
// that has ended by then.
struct DraftEdge {
  NodeId from = kNone;
  NodeId to = kNone;
  Place from_place;
  Place to_place;
  EdgeType type = EdgeType::kLaunch;
  bool inferred = false;
};

class GraphDraft {
 public:
  GraphDraft(const Trace& source, const HostActivity& activity, const HostArrivals& arrivals,
             const Window& chosen, const std::vector<DeviceTime>& times, const Detail& wanted);

  const Trace& trace;
  const HostActivity& host;
  const Window& window;
  const std::vector<DeviceTime>& device_times;
  const Detail& detail;

  HostGraph graph;              // Its nodes are not yet in order, and it has no edges.
  std::vector<WorkFacts> work;  // By node. The devices' nodes come before the threads'.
  std::vector<DraftLane> lanes;
  std::vector<DraftDevice> devices;
  std::vector<DraftEdge> edges;
  std::vector<TrackId> drivers;  // The threads that run the training loop.
  HashMap<EventId, uint32_t> arrival_of;
  std::map<TrackId, uint32_t> lane_of_track;  // A stream's first lane, or a thread's only one.

  TaskId TaskOf(TaskId parent, LabelId id, bool on_host, bool is_work);
  uint32_t AddLane(TrackId id, uint32_t device, bool on_host);
  NodeId AddNode(uint32_t lane, Node node);

  const Node& node(NodeId id) const { return graph.nodes[id]; }
  // These return kNone if there is no such node. The nodes must be in order of end.
  NodeId LastEnded(const std::vector<NodeId>& nodes, Picos time) const;
  NodeId LastSent(uint32_t lane, Picos time) const;
  NodeId NodeAt(Place place) const;
  // The work that a logged wait is for.
  std::vector<NodeId> Awaited(const LoggedWait& wait) const;

 private:
  TextId Intern(std::string_view text);
  void AddLatestWork(TrackId stream, Picos time, int depth, std::vector<NodeId>& found) const;

  HashMap<uint64_t, TaskId> tasks_;
  HashMap<std::string_view, TextId> texts_;
  std::vector<bool> titles_children_;  // By task.
  std::map<TrackId, std::vector<const LoggedWait*>> waits_by_stream_;
};

Part PartOf(Activity activity);

// The stages, in the order that they run.
void AddDeviceNodes(GraphDraft& draft);
void AddDeviceEdges(GraphDraft& draft);
void AddThreads(GraphDraft& draft);
void AddCycles(GraphDraft& draft);

}  // namespace stepscope::graph
