#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "graph/host_graph.h"
#include "graph/matching.h"

namespace stepscope::graph {

// By how much the time of each part is multiplied.
struct PartFactors : std::array<double, kParts + 1> {
  PartFactors() { fill(1); }
};

// A node's duration is multiplied by every factor that applies to it. An empty list changes
// nothing.
struct HostChange {
  std::vector<double> by_task;
  std::vector<PartFactors> by_cycle;  // For each cycle, one item for each device.
  HashMap<uint32_t, double> by_arrival;
};

struct Change {
  std::vector<HostChange> hosts;
  PartFactors by_part;
  double launching = 1;      // For the threads' time that devices hide, except in loaders.
  bool skips_reads = false;  // No thread waits for a value.
  bool frees_pairs = false;  // No send or receive waits for its peer.
};

struct NodeTimes {
  Picos start = 0;
  Picos begun = 0;  // A collective's transfer begins only when its last member has arrived.
  Picos end = 0;
};

// The times of each node of each host.
using Schedule = std::vector<std::vector<NodeTimes>>;

struct NodeRef {
  uint32_t host = 0;
  NodeId node = kNone;
};

// The graphs of all hosts, joined at their collectives. Each host keeps its own clock.
class JobGraph {
 public:
  JobGraph() = default;
  JobGraph(std::vector<HostGraph> hosts, JobArrivals arrivals, const Matching& matching);

  const std::vector<HostGraph>& hosts() const { return hosts_; }
  // Whether every host has a graph.
  bool is_complete() const { return complete_; }
  bool has_joined_ops() const { return std::ranges::any_of(hosts_, &HostGraph::ops_joined); }

  Schedule Recorded() const;
  Schedule Replay(const Change& change) const;

  // The mean step with its gap, in milliseconds, over the hosts and the graphs' cycles.
  double MeasuredCycle() const;
  double Predict(const Change& change) const;

  // How long a collective's node waited for its last member, and that member's node.
  Picos WaitOf(NodeRef ref) const;
  NodeRef LastMemberOf(NodeRef ref) const;

  struct EdgeCount {
    int64_t recorded = 0;
    int64_t inferred = 0;
  };
  std::array<EdgeCount, kEdgeTypes> CountEdges() const;

 private:
  // The nodes of one collective. With only one, it is a collective whose peers are not in the
  // graph.
  struct Meeting {
    std::vector<NodeRef> members;
    std::vector<Picos> waits;
    bool is_pair = false;
    bool inferred = false;
  };
  // Nodes of one host that can be replayed without a break.
  struct Stint {
    uint32_t host;
    NodeId first;
    NodeId end;
  };
  class Replayer;

  void AddMeetings(JobArrivals arrivals, const Matching& matching);
  void OrderStints();
  void Dissolve(uint32_t index);
  uint32_t MeetingOf(NodeRef ref) const;

  std::vector<HostGraph> hosts_;
  bool complete_ = false;
  std::vector<Meeting> meetings_;
  // For each host, by node: the meeting, and the node's place among its members.
  std::vector<HashMap<NodeId, std::pair<uint32_t, uint32_t>>> seats_;
  std::vector<Stint> stints_;
};

}  // namespace stepscope::graph
