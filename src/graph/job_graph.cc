#include "graph/job_graph.h"

#include <algorithm>
#include <numeric>

namespace stepscope::graph {

JobGraph::JobGraph(std::vector<HostGraph> hosts, JobArrivals arrivals, const Matching& matching)
    : hosts_(std::move(hosts)), seats_(hosts_.size()) {
  complete_ = !hosts_.empty() &&
              std::ranges::none_of(hosts_, [](auto& host) { return host.cycles.empty(); });
  AddMeetings(arrivals, matching);
  OrderStints();
}

void JobGraph::AddMeetings(JobArrivals arrivals, const Matching& matching) {
  HashMap<uint32_t, uint32_t> by_rendezvous;
  for (uint32_t host = 0; host < hosts_.size(); ++host) {
    // A collective that was cut into several nodes waits in the first.
    HashSet<uint32_t> seen;
    for (NodeId id = 0; id < hosts_[host].nodes.size(); ++id) {
      const Node& node = hosts_[host].nodes[id];
      if (node.arrival == kNone || !seen.insert(node.arrival).second) continue;
      const auto [rendezvous, wait] = matching.matches[hosts_[host].source][node.arrival];
      auto index = static_cast<uint32_t>(meetings_.size());
      if (rendezvous != kNone) index = by_rendezvous.try_emplace(rendezvous, index).first->second;
      if (index == meetings_.size()) {
        const HostArrivals& own = arrivals[hosts_[host].source];
        meetings_.push_back(
            {.is_pair = own.channels[own.arrivals[node.arrival].channel].is_pair(),
             .inferred = rendezvous != kNone && matching.rendezvous[rendezvous].inferred});
      }
      Meeting& meeting = meetings_[index];
      seats_[host][id] = {index, meeting.members.size()};
      meeting.members.push_back({host, id});
      meeting.waits.push_back(std::min(wait, node.duration));
    }
  }
}

uint32_t JobGraph::MeetingOf(NodeRef ref) const {
  if (ref.node == kNone || hosts_[ref.host].nodes[ref.node].arrival == kNone) return kNone;
  const auto* seat = Find(seats_[ref.host], ref.node);
  return seat == nullptr ? kNone : seat->first;
}

// Each member then keeps the wait that it had, whatever changes.
void JobGraph::Dissolve(uint32_t index) {
  const Meeting whole = meetings_[index];
  for (size_t i = 0; i < whole.members.size(); ++i) {
    const auto own = static_cast<uint32_t>(i == 0 ? index : meetings_.size());
    if (i > 0) meetings_.emplace_back();
    meetings_[own] = {{whole.members[i]}, {whole.waits[i]}, whole.is_pair};
    seats_[whole.members[i].host][whole.members[i].node] = {own, 0};
  }
}

// Goes through each host's nodes until one needs the end of a collective that another member has
// not reached, and then turns to another host. If all are stuck, collectives were matched wrongly.
void JobGraph::OrderStints() {
  std::vector<size_t> missing;
  missing.reserve(meetings_.size());
  for (const Meeting& meeting : meetings_) missing.push_back(meeting.members.size());
  std::vector<NodeId> next(hosts_.size());
  std::vector<uint32_t> stuck_at(hosts_.size(), kNone);
  std::vector<uint32_t> runnable(hosts_.size());
  std::iota(runnable.rbegin(), runnable.rend(), 0);

  const auto release = [&](uint32_t meeting) {
    missing[meeting] = 0;
    for (const NodeRef member : meetings_[meeting].members) {
      if (stuck_at[member.host] != meeting) continue;
      stuck_at[member.host] = kNone;
      runnable.push_back(member.host);
    }
  };
  const auto blocks = [&](uint32_t host, NodeId id) {
    const uint32_t meeting = MeetingOf({host, id});
    if (meeting < missing.size() && missing[meeting] > 0) stuck_at[host] = meeting;
    return stuck_at[host] != kNone;
  };
  const auto run = [&](uint32_t host) {
    const HostGraph& graph = hosts_[host];
    const NodeId first = next[host];
    for (NodeId& id = next[host]; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      const std::span edges(graph.edges.data() + node.first_edge, node.edge_count);
      if (blocks(host, node.previous) ||
          std::ranges::any_of(edges, [&](const Edge& edge) { return blocks(host, edge.from); }))
        break;
      const uint32_t own = MeetingOf({host, id});
      if (own < missing.size() && missing[own] > 0 && --missing[own] == 0) release(own);
    }
    if (next[host] > first) stints_.push_back({host, first, next[host]});
  };
  for (uint32_t unfinished = 0; unfinished < hosts_.size();) {
    if (!runnable.empty()) {
      const uint32_t host = runnable.back();
      runnable.pop_back();
      run(host);
    } else if (const uint32_t meeting = stuck_at[unfinished]; meeting != kNone) {
      release(meeting);
      Dissolve(meeting);
    } else {
      ++unfinished;
    }
  }
}

Picos JobGraph::WaitOf(NodeRef ref) const {
  if (MeetingOf(ref) == kNone) return 0;
  const auto [meeting, place] = seats_[ref.host].at(ref.node);
  return meetings_[meeting].waits[place];
}

NodeRef JobGraph::LastMemberOf(NodeRef ref) const {
  const uint32_t index = MeetingOf(ref);
  if (index == kNone) return ref;
  const Meeting& meeting = meetings_[index];
  const auto least = std::ranges::min_element(meeting.waits);
  return *least < WaitOf(ref) ? meeting.members[least - meeting.waits.begin()] : ref;
}

std::array<JobGraph::EdgeCount, kEdgeTypes> JobGraph::CountEdges() const {
  std::array<EdgeCount, kEdgeTypes> counts;
  const auto add = [&](EdgeType type, bool inferred) {
    EdgeCount& count = counts[static_cast<size_t>(type)];
    ++(inferred ? count.inferred : count.recorded);
  };
  for (const HostGraph& host : hosts_) {
    for (const Edge& edge : host.edges) add(edge.type, edge.inferred);
    for (const Node& node : host.nodes) {
      if (node.previous != kNone && !host.lanes[node.lane].on_host) add(EdgeType::kOrder, false);
    }
  }
  for (const Meeting& meeting : meetings_) {
    if (meeting.members.size() > 1) add(EdgeType::kCollective, meeting.inferred);
  }
  return counts;
}

}  // namespace stepscope::graph
