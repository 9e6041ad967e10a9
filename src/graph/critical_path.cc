#include "graph/critical_path.h"

#include <algorithm>

namespace stepscope::graph {
namespace {

uint32_t HostThatWaitsLeast(const JobGraph& job) {
  std::pair<double, uint32_t> least{INFINITY, kNone};
  for (uint32_t index = 0; index < job.hosts().size(); ++index) {
    const HostGraph& host = job.hosts()[index];
    if (host.cycles.empty()) continue;
    PicoSum waits = 0;
    for (NodeId id = 0; id < host.nodes.size(); ++id)
      waits += host.nodes[id].in_cycle() ? job.WaitOf({index, id}) : 0;
    least = std::min(least, {ToMs(waits) / static_cast<double>(host.cycles.size()), index});
  }
  return least.second;
}

// Walks back from the end of a cycle, always to what ended last of all that a node waited for.
class Walk {
 public:
  Walk(const JobGraph& job, TimeRange cycle) : job_(job), cycle_(cycle), now_(cycle.end) {}

  std::vector<Link> From(NodeRef ref, bool at_end) && {
    const Node& first = NodeOf(ref);
    Add(ref, at_end ? first.end() : first.start, /*is_latency=*/true);
    // Hops between hosts cannot go on for ever, even if collectives were matched wrongly.
    for (size_t idle_hops = 0; now_ > cycle_.start;) {
      const Picos before = now_;
      if (std::exchange(at_end, true)) ref = CrossNode(ref);
      const NodeRef awaited{ref.host, LastAwaited(ref)};
      idle_hops = now_ < before ? 0 : idle_hops + 1;
      const bool lost = awaited.node == kNone || idle_hops > job_.hosts()[ref.host].nodes.size();
      Add(ref, lost ? cycle_.start + shift_ : NodeOf(awaited).end(), /*is_latency=*/true);
      ref = awaited;
    }
    std::ranges::reverse(links_);
    return std::move(links_);
  }

 private:
  const Node& NodeOf(NodeRef ref) const { return job_.hosts()[ref.host].nodes[ref.node]; }

  void Add(NodeRef ref, Picos since, bool is_latency) {
    since = std::max(since - shift_, cycle_.start);
    if (since >= now_) return;
    links_.push_back({ref, {since + shift_, now_ + shift_}, is_latency});
    now_ = since;
  }

  // A collective moves its data once the last member arrives, so the path goes on from that one.
  NodeRef CrossNode(NodeRef ref) {
    const NodeRef last = job_.LastMemberOf(ref);
    shift_ += NodeOf(last).end() - NodeOf(ref).end();
    Add(last, NodeOf(last).start, /*is_latency=*/false);
    return last;
  }

  NodeId LastAwaited(NodeRef ref) const {
    const HostGraph& host = job_.hosts()[ref.host];
    const Node& node = NodeOf(ref);
    if (node.follows_lane) return node.previous;
    NodeId last = kNone;
    for (const Edge& edge : std::span(host.edges).subspan(node.first_edge, node.edge_count)) {
      if (last == kNone || host.nodes[edge.from].end() > host.nodes[last].end()) last = edge.from;
    }
    return last;
  }

  const JobGraph& job_;
  TimeRange cycle_;
  Picos now_;        // On the clock of the host whose cycle it is.
  Picos shift_ = 0;  // How far the current host's clock is ahead of that one.
  std::vector<Link> links_;
};

}  // namespace

std::vector<std::vector<Link>> FindCriticalPaths(const JobGraph& job) {
  std::vector<std::vector<Link>> paths;
  const uint32_t index = HostThatWaitsLeast(job);
  if (index == kNone) return paths;
  const HostGraph& host = job.hosts()[index];
  for (size_t i = 0; i < host.cycles.size(); ++i) {
    // A step without its gap would pass for a quicker one.
    if (!host.cycles[i].has_gap && !paths.empty()) continue;
    const StepMarks& marks = host.series[0][i];
    const Mark end = marks.next.node == kNone ? marks.end : marks.next;
    paths.push_back(Walk(job, host.cycles[i].time).From({index, end.node}, end.at_end));
  }
  return paths;
}

}  // namespace stepscope::graph
