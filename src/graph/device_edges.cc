// Finds what device work waits for, besides the work before it on its lane.

#include <algorithm>

#include "base/sort.h"
#include "base/text.h"
#include "graph/draft.h"

namespace stepscope::graph {
namespace {

class DeviceLinker {
 public:
  explicit DeviceLinker(GraphDraft& draft)
      : draft_(draft), trace_(draft.trace), ready_(draft.work.size(), -kTimeLimit) {
    for (const DraftEdge& edge : draft.edges) Note(edge.from, edge.to);
  }

  void Run() {
    AddLoggedWaits();
    AddUnloggedWaits();
    const bool has_host = std::ranges::any_of(trace_.tracks, &Track::drives);
    // A TPU runs its ops in order, and its transfers have their edges already.
    const bool has_operands =
        trace_.device_kind != DeviceKind::kTpu &&
        std::ranges::any_of(trace_.ops, [](const Op& op) { return !op.operands.empty(); });
    for (uint32_t device = 0; device < draft_.devices.size(); ++device) {
      std::vector<NodeId> nodes = draft_.devices[device].by_end;
      SortNearlySorted(nodes.begin(), nodes.end(), std::less());
      latest_of_op_.clear();
      StepId step = kNone;
      for (const NodeId id : nodes) {
        if (has_operands) AddOperands(id);
        const WorkFacts& facts = draft_.work[id];
        if (draft_.node(id).part == kCompute && std::exchange(step, facts.step) != facts.step)
          AddEarlierSteps(device, id);
        if (draft_.node(id).part == kCommunication && !recorded_.contains(id))
          AddInputOfCollective(device, id);
        if (facts.call != kNone && facts.begins_launch) AddLaunch(id);
        ExplainDelay(device, id, has_host);
      }
    }
  }

 private:
  void Note(NodeId from, NodeId to) {
    ready_[to] = std::max(ready_[to], draft_.node(from).end());
    recorded_.insert(to);
  }

  // A dependency that the timing contradicts was misread, and is dropped.
  void Link(NodeId from, NodeId to, EdgeType type, bool inferred) {
    if (from == kNone || draft_.node(from).lane == draft_.node(to).lane ||
        draft_.node(from).end() > draft_.node(to).start + (inferred ? 0 : kShortestWait))
      return;
    draft_.edges.push_back({from, to, {}, {}, type, inferred});
    ready_[to] = std::max(ready_[to], draft_.node(from).end());
    if (!inferred) Note(from, to);
  }

  void AddLoggedWaits() {
    for (const LoggedWait& wait : trace_.logged_waits) {
      if (wait.called > draft_.window.time.end) break;
      if (wait.called < draft_.window.time.start || wait.waiter == kNone) continue;
      logged_calls_.insert(wait.called);
      const uint32_t* lane = Find(draft_.lane_of_track, wait.waiter);
      if (lane == nullptr) continue;
      const std::vector<NodeId>& nodes = draft_.lanes[*lane].nodes;
      const auto next = std::ranges::partition_point(
          nodes, [&](NodeId id) { return draft_.work[id].sent <= wait.called; });
      if (next == nodes.end()) continue;
      for (const NodeId from : draft_.Awaited(wait)) Link(from, *next, EdgeType::kEventWait, false);
    }
  }

  // The call says that a stream waits, but not which or for what. The thread's next work is taken
  // to wait for every other stream's last work that had ended by then.
  void AddUnloggedWaits() {
    if (std::ranges::none_of(trace_.labels,
                             [](auto& label) { return label.traits.orders_streams; }))
      return;
    HashMap<EventId, NodeId> sent_by;
    for (NodeId id = 0; id < draft_.work.size(); ++id)
      sent_by.try_emplace(draft_.work[id].call, id);
    for (TrackId track = 0; track < trace_.tracks.size(); ++track) {
      if (trace_.tracks[track].kind != TrackKind::kThread) continue;
      std::optional<Picos> called;
      const EventId end = trace_.FirstFrom(track, draft_.window.time.end);
      for (EventId event = trace_.FirstFrom(track, draft_.window.time.start); event < end;
           ++event) {
        const Picos start = trace_.events.start[event];
        if (trace_.label(event).traits.orders_streams && !logged_calls_.contains(start))
          called = start;
        const NodeId* next = called ? Find(sent_by, event) : nullptr;
        if (next == nullptr) continue;
        for (const uint32_t lane : DeviceOf(*next).busiest_lanes)
          Link(draft_.LastSent(lane, *called), *next, EdgeType::kEventWait, true);
        called.reset();
      }
    }
  }

  const DraftDevice& DeviceOf(NodeId id) const {
    return draft_.devices[draft_.graph.lanes[draft_.node(id).lane].device];
  }

  void AddOperands(NodeId id) {
    const OpId op_id = trace_.label(draft_.work[id].event).op;
    if (op_id == kNone) return;
    const Op& op = trace_.ops[op_id];
    if (op.program == kNone) return;
    for (const std::string_view operand : Split(op.operands, ' '))
      Link(FindOr(latest_of_op_, HashOf(op.program, operand), kNone), id, EdgeType::kOperand,
           false);
    latest_of_op_[HashOf(op.program, op.name)] = id;
  }

  // A step needs the results of the steps before it, on whichever stream they were made.
  void AddEarlierSteps(uint32_t device, NodeId id) {
    for (const uint32_t lane : draft_.devices[device].busiest_lanes) {
      NodeId last = draft_.LastEnded(draft_.lanes[lane].nodes, draft_.node(id).start);
      // A host that runs ahead may already have sent, and finished, a later step's prefetch.
      if (last != kNone && draft_.work[id].call != kNone &&
          draft_.work[last].sent > draft_.work[id].sent)
        last = draft_.LastSent(lane, draft_.work[id].sent);
      if (last != kNone && draft_.work[last].step != draft_.work[id].step)
        Link(last, id, EdgeType::kEventWait, true);
    }
  }

  // A collective sends what the compute that was launched just before it has made.
  void AddInputOfCollective(uint32_t device, NodeId id) {
    const WorkFacts& facts = draft_.work[id];
    const bool has_own_launch = facts.call != kNone && trace_.device_kind == DeviceKind::kGpu;
    for (const uint32_t lane : draft_.devices[device].busiest_lanes) {
      const NodeId last = has_own_launch
                              ? draft_.LastSent(lane, facts.sent)
                              : draft_.LastEnded(draft_.lanes[lane].nodes, draft_.node(id).start);
      if (last != kNone && draft_.node(last).part == kCompute)
        Link(last, id, EdgeType::kEventWait, true);
    }
  }

  void AddLaunch(NodeId id) {
    const EventId call = draft_.work[id].call;
    const Picos sent = std::min(trace_.events.time(call).end, draft_.node(id).start);
    const TrackId thread = trace_.TrackOf(call);
    ready_[id] = std::max(ready_[id], sent);
    if (sent >= draft_.window.time.start && trace_.tracks[thread].kind == TrackKind::kThread)
      draft_.edges.push_back({kNone, id, {thread, sent}, {}, EdgeType::kLaunch});
  }

  // Work that starts well after all that it is known to wait for has waited for the work that ended
  // last on another lane. Failing that, work with no recorded launch has waited for the host.
  void ExplainDelay(uint32_t device, NodeId id, bool has_host) {
    Node& node = draft_.graph.nodes[id];
    const WorkFacts& facts = draft_.work[id];
    if (node.previous != kNone) ready_[id] = std::max(ready_[id], draft_.node(node.previous).end());
    if (node.start - ready_[id] <= kShortestWait) return;
    const auto link_last = [&](const DraftDevice& other, Picos longest_pause) {
      const NodeId last = draft_.LastEnded(other.by_end, node.start);
      if (last != kNone && last != id && draft_.node(last).end() > ready_[id] &&
          node.start - draft_.node(last).end() <= longest_pause)
        Link(last, id, EdgeType::kEventWait, true);
    };
    link_last(draft_.devices[device], kTimeLimit);
    const bool queued = facts.call != kNone && trace_.device_kind == DeviceKind::kGpu;
    for (size_t i = 0; queued && i < draft_.devices.size(); ++i) {
      if (node.start - ready_[id] > kLongestLatency) link_last(draft_.devices[i], kShortestWait);
    }
    if (!facts.begins_launch || node.start - ready_[id] <= kShortestWait) return;
    if (facts.call == kNone && has_host) {
      const auto driver = std::ranges::find_if(trace_.tracks, &Track::drives);
      const Place place{static_cast<TrackId>(driver - trace_.tracks.begin()), node.start};
      if (node.start - ready_[id] > kWakeUp)
        draft_.edges.push_back({kNone, id, place, {}, EdgeType::kLaunch, true});
    } else if (queued) {
      node.unexplained = node.start - ready_[id] > kLongestLatency &&
                         ready_[id] >= draft_.device_times[device].cycles[0].start;
    }
  }

  GraphDraft& draft_;
  const Trace& trace_;
  std::vector<Picos> ready_;  // By node, when all that it is known to wait for had ended.
  HashSet<NodeId> recorded_;  // The nodes that have a recorded edge from another lane.
  HashSet<Picos> logged_calls_;
  HashMap<uint64_t, NodeId> latest_of_op_;
};

}  // namespace

void AddDeviceEdges(GraphDraft& draft) { DeviceLinker(draft).Run(); }

}  // namespace stepscope::graph
