// Lays each device's work out on lanes, on which nothing overlaps.

#include <algorithm>
#include <cmath>
#include <set>

#include "base/sort.h"
#include "graph/draft.h"
#include "trace/work.h"

namespace stepscope::graph {
namespace {

// Work that began before the window is looked for among this many earlier items.
constexpr size_t kItemsBefore = 64;
constexpr size_t kMostLanesOfATrack = 8;
constexpr size_t kBusiestLanes = 16;

struct Piece {
  TimeRange time;
  EventId event;
  TaskId task;
  StepId step;
};

// Ops on a pool of threads compete for its cores, so speeding up any of them helps the rest. This
// divides each instant equally among the ops that run in it, and lays their shares end to end.
// `collectives` has the times, in order, at which an op's end must be exact.
class TimeSharer {
 public:
  TimeSharer(const std::vector<Piece>& pieces, const std::vector<Picos>& collectives)
      : pieces_(pieces), collectives_(collectives), entered_(pieces.size()) {}

  std::vector<Piece> Run() && {
    placed_.reserve(2 * pieces_.size());
    for (size_t i = 0; i < pieces_.size(); ++i) {
      EndUntil(pieces_[i].time.start);
      if (running_.empty()) placed_until_ = now_ = pieces_[i].time.start;
      Advance(pieces_[i].time.start);
      entered_[i] = share_;
      running_.emplace(pieces_[i].time.end, i);
    }
    EndUntil(2 * kTimeLimit);
    return std::move(placed_);
  }

 private:
  void Advance(Picos time) {
    if (!running_.empty())
      share_ += static_cast<double>(time - now_) / static_cast<double>(running_.size());
    now_ = time;
  }

  void Place(size_t i, Picos until) {
    Piece piece = pieces_[i];
    piece.time = {placed_until_, std::clamp(until, placed_until_, now_)};
    placed_until_ = piece.time.end;
    entered_[i] = share_;
    if (piece.time.duration() > 0) placed_.push_back(piece);
  }

  Picos EndOfShare(size_t i) const { return placed_until_ + std::llround(share_ - entered_[i]); }

  void EndUntil(Picos time) {
    constexpr size_t kFewOps = 4;  // With more, splitting all at each end would take too long.
    while (!running_.empty() && running_.begin()->first <= time) {
      const auto [end, i] = *running_.begin();
      Advance(end);
      running_.erase(running_.begin());
      const auto next = std::ranges::lower_bound(collectives_, end);
      const bool exact = running_.size() < kFewOps ||
                         (next != collectives_.end() && *next < running_.begin()->first);
      for (auto other = running_.begin(); exact && other != running_.end(); ++other)
        Place(other->second, EndOfShare(other->second));
      Place(i, exact ? end : EndOfShare(i));
    }
  }

  const std::vector<Piece>& pieces_;
  const std::vector<Picos>& collectives_;
  std::set<std::pair<Picos, size_t>> running_;  // By end.
  double share_ = 0;                            // What an op that always ran would have had so far.
  std::vector<double> entered_;                 // share_ when each op was last placed.
  Picos now_ = 0;
  Picos placed_until_ = 0;
  std::vector<Piece> placed_;
};

class DeviceLayout {
 public:
  DeviceLayout(GraphDraft& draft, uint32_t index)
      : draft_(draft),
        trace_(draft.trace),
        index_(index),
        id_(draft.device_times[index].id),
        device_(trace_.devices[id_]),
        launches_(trace_, device_) {}

  void Run() {
    const size_t first_lane = draft_.lanes.size();
    const auto first_node = static_cast<NodeId>(draft_.graph.nodes.size());
    std::vector<Piece> pieces = ShareThreadPool(WithBarriers(GatherPieces()));
    GatherTransfers();
    for (const Piece& piece : pieces) Add(piece);

    DraftDevice& device = draft_.devices[index_];
    for (NodeId id = first_node; id < draft_.graph.nodes.size(); ++id) device.by_end.push_back(id);
    const auto ends_before = [&](NodeId a, NodeId b) {
      return draft_.node(a).end() < draft_.node(b).end();
    };
    SortNearlySorted(device.by_end.begin(), device.by_end.end(), ends_before);
    for (const auto& [execution, last] : last_of_execution_) device.program_ends.push_back(last);
    std::ranges::sort(device.program_ends, ends_before);
    for (size_t lane = first_lane; lane < draft_.lanes.size(); ++lane)
      device.busiest_lanes.push_back(static_cast<uint32_t>(lane));
    std::ranges::stable_sort(device.busiest_lanes, std::greater(),
                             [&](uint32_t lane) { return draft_.lanes[lane].nodes.size(); });
    device.busiest_lanes.resize(std::min(device.busiest_lanes.size(), kBusiestLanes));
  }

 private:
  TimeRange window() const { return draft_.window.time; }

  std::vector<Piece> GatherPieces() {
    const Work& work = device_.work;
    size_t first = work.FirstFrom(trace_.events, window().start + 1);
    first -= std::min(first, kItemsBefore);
    const size_t end = work.FirstFrom(trace_.events, window().end + 1);
    std::vector<TaskId> tasks;
    for (size_t item = first; item < end; ++item) {
      const uint32_t outer = work.parent.empty() ? kNone : work.parent[item];
      tasks.push_back(draft_.TaskOf(outer == kNone || outer < first ? kNone : tasks[outer - first],
                                    trace_.events.label[work.event[item]], false, true));
    }
    std::vector<Piece> pieces;
    pieces.reserve(end - first);
    const auto add = [&](size_t item, TimeRange time) {
      const EventId event = work.event[item];
      time.end = std::min(time.end, trace_.ActiveTime(event).end);
      if (time.exists() && time.end >= window().start && IsDeviceWork(trace_.label(event)))
        pieces.push_back({time, event, tasks[item - first], work.step[item]});
    };
    ForEachSelfRange(trace_, work, add, first, end);
    SortByStart(pieces);
    return pieces;
  }

  static void SortByStart(std::vector<Piece>& pieces) {
    SortNearlySorted(pieces.begin(), pieces.end(),
                     [](const Piece& a, const Piece& b) { return a.time.start < b.time.start; });
  }

  // An op's event may cover the time in which its device waits at a barrier.
  std::vector<Piece> WithBarriers(std::vector<Piece> pieces) {
    const IntervalSet barriers = TimeAtBarriers(trace_, id_);
    if (barriers.total() == 0 || pieces.empty()) return pieces;
    std::vector<Piece> all;
    for (Piece piece : pieces) {
      for (const TimeRange barrier : barriers.Touching(piece.time)) {
        if (barrier.start > piece.time.start)
          all.push_back({{piece.time.start, barrier.start}, piece.event, piece.task, piece.step});
        piece.time.start = barrier.end;
      }
      if (piece.time.exists()) all.push_back(piece);
    }
    for (const EventId event : BarriersOf(trace_, id_)) {
      const TimeRange time = trace_.events.time(event);
      if (!time.ClippedTo(window()).exists()) continue;
      const auto next = std::ranges::partition_point(
          pieces, [&](const Piece& piece) { return piece.time.end <= time.start; });
      all.push_back({time, event, draft_.TaskOf(kNone, trace_.events.label[event], false, true),
                     (next == pieces.end() ? next[-1] : *next).step});
    }
    barrier_track_ = trace_.TrackOf(pieces[0].event);
    SortByStart(all);
    return all;
  }

  bool Communicates(EventId event) const {
    return trace_.label(event).activity == Activity::kCommunication;
  }

  std::vector<Piece> ShareThreadPool(std::vector<Piece> pieces) const {
    if (trace_.FindTrack(id_, TrackKind::kConcurrentOps) == nullptr) return pieces;
    std::vector<Piece> collectives;
    std::vector<Picos> starts;
    const auto communicates = [&](const Piece& piece) { return Communicates(piece.event); };
    for (const Piece& piece : pieces) {
      if (communicates(piece)) starts.push_back(collectives.emplace_back(piece).time.start);
    }
    std::erase_if(pieces, communicates);
    pieces = TimeSharer(pieces, starts).Run();
    pieces.insert(pieces.end(), collectives.begin(), collectives.end());
    SortByStart(pieces);
    return pieces;
  }

  void GatherTransfers() {
    for (TrackId id = 0; id < trace_.tracks.size(); ++id) {
      const Track& track = trace_.tracks[id];
      if (track.device != id_ || track.kind != TrackKind::kInFlight) continue;
      for (EventId event = trace_.FirstFrom(id, window().start);
           event < track.end && trace_.events.start[event] <= window().end; ++event)
        transfers_.emplace(trace_.events.time(event).end, event);
    }
  }

  // The asynchronous transfer that an op had to wait for. One that had ended by itself is left out
  // of the graph, since the profile does not say how long it took.
  EventId TakeTransferAwaitedBy(const Piece& done) {
    const Label& label = trace_.label(done.event);
    if (!label.traits.async_done || done.time.duration() < kShortestWait) return kNone;
    const auto nearby = transfers_.upper_bound(done.time.end + kMicrosecond);
    for (auto found = std::make_reverse_iterator(nearby);
         found != transfers_.rend() && found->first > done.time.middle(); ++found) {
      const EventId event = found->second;
      if (trace_.label(event).activity != label.activity ||
          trace_.events.start[event] > done.time.start)
        continue;
      transfers_.erase(std::prev(found.base()));
      return event;
    }
    return kNone;
  }

  // Work that mostly overlaps what is on its track's lane gets another lane.
  uint32_t LaneFor(TrackId track, bool apart, TimeRange time) {
    std::vector<uint32_t>& lanes = lanes_[{track, apart}];
    for (const uint32_t lane : lanes) {
      if (draft_.node(draft_.lanes[lane].nodes.back()).end() <= time.middle()) return lane;
    }
    if (lanes.size() < kMostLanesOfATrack) lanes.push_back(draft_.AddLane(track, index_, false));
    return lanes.back();
  }

  NodeId AddOn(uint32_t lane, const Piece& piece, WorkFacts facts) {
    const std::vector<NodeId>& earlier = draft_.lanes[lane].nodes;
    const Picos start = std::max(piece.time.start,
                                 earlier.empty() ? -kTimeLimit : draft_.node(earlier.back()).end());
    if (!earlier.empty()) facts.sent = std::max(facts.sent, draft_.work[earlier.back()].sent);
    draft_.work.push_back(facts);
    return draft_.AddNode(lane, {.start = start,
                                 .duration = std::max<Picos>(0, piece.time.end - start),
                                 .task = piece.task,
                                 .arrival = FindOr(draft_.arrival_of, piece.event, kNone),
                                 .part = PartOf(trace_.label(piece.event).activity)});
  }

  void Add(Piece piece) {
    const bool is_barrier = trace_.label(piece.event).role == Role::kBarrier;
    const TrackId track = is_barrier ? barrier_track_ : trace_.TrackOf(piece.event);
    const bool apart =
        trace_.tracks[track].kind == TrackKind::kConcurrentOps && Communicates(piece.event);
    const uint32_t lane = LaneFor(track, apart, piece.time);
    const Execution* execution = launches_.ExecutionFrom(piece.time.start);
    if (execution != nullptr && execution->time.start > piece.time.end) execution = nullptr;
    WorkFacts facts{piece.event, kNone, piece.step};
    if (device_.kind == DeviceKind::kGpu || execution != nullptr)
      facts.call = launches_.CallFor(piece.event, piece.time.start);
    if (device_.kind == DeviceKind::kGpu && facts.call != kNone) {
      const std::vector<NodeId>& earlier = draft_.lanes[lane].nodes;
      facts.begins_launch = earlier.empty() || draft_.work[earlier.back()].call != facts.call;
    } else {
      facts.begins_launch = execution == nullptr || !last_of_execution_.contains(execution);
    }
    if (facts.call != kNone && facts.begins_launch)
      sent_ = std::min(trace_.events.time(facts.call).end, piece.time.start);
    // The later kernels of a CUDA graph were sent with those before them on their lane.
    const bool same_graph = device_.kind == DeviceKind::kGpu && !facts.begins_launch;
    if (facts.call != kNone && !same_graph) facts.sent = sent_;

    const EventId transfer = TakeTransferAwaitedBy(piece);
    const NodeId awaited = transfer == kNone ? kNone : AddTransfer(transfer, piece, lane, facts);
    if (transfer != kNone) piece.time.start = piece.time.end;
    const NodeId id = AddOn(lane, piece, facts);
    if (awaited != kNone) draft_.edges.push_back({awaited, id, {}, {}, EdgeType::kOperand});
    if (execution == nullptr) return;
    NodeId& last = last_of_execution_.try_emplace(execution, id).first->second;
    if (draft_.node(id).end() >= draft_.node(last).end()) last = id;
  }

  // The transfer goes by the name of the op that waits for it, since that is where `ops` shows its
  // time.
  NodeId AddTransfer(EventId transfer, const Piece& done, uint32_t ops_lane, WorkFacts facts) {
    const TimeRange time{trace_.events.start[transfer], done.time.end};
    const TrackId track = trace_.TrackOf(transfer);
    const uint32_t lane = LaneFor(track, false, {time.start, time.start});
    facts.event = transfer;
    facts.begins_launch = false;
    const NodeId id = AddOn(lane, {time, transfer, done.task, done.step}, facts);
    const NodeId starter = draft_.LastEnded(draft_.lanes[ops_lane].nodes, time.start);
    if (starter != kNone) draft_.edges.push_back({starter, id, {}, {}, EdgeType::kOperand});
    return id;
  }

  GraphDraft& draft_;
  const Trace& trace_;
  uint32_t index_;
  DeviceId id_;
  const Device& device_;
  LaunchCursor launches_;
  Picos sent_ = -kTimeLimit;  // Of the latest launch.
  TrackId barrier_track_ = kNone;
  std::multimap<Picos, EventId> transfers_;  // By end.
  std::map<std::pair<TrackId, bool>, std::vector<uint32_t>> lanes_;
  std::map<const Execution*, NodeId> last_of_execution_;
};

}  // namespace

void AddDeviceNodes(GraphDraft& draft) {
  for (uint32_t index = 0; index < draft.devices.size(); ++index) DeviceLayout(draft, index).Run();
}

}  // namespace stepscope::graph
