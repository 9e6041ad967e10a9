// Cuts the threads that drive or feed the devices into nodes.

#include <algorithm>
#include <numeric>

#include "base/search.h"
#include "graph/sweep.h"
#include "graph/threads.h"

namespace stepscope::graph {
namespace {

// Python frames and a runtime's inner events are kept from a hundredth of a cycle.
constexpr Picos kShortestDetailDivisor = 100;
// Cutting each of a device's threads at each of its pauses would take their product in nodes.
constexpr size_t kMostThreadsCutAtPauses = 4;

// The threads that run the training loop or send work, with the drivers first.
std::vector<Thread> ChooseThreads(const GraphDraft& draft) {
  const Trace& trace = draft.trace;
  std::map<TrackId, std::map<uint32_t, size_t>> sent;  // By thread and device.
  for (const DraftEdge& edge : draft.edges) {
    if (edge.from == kNone && !edge.inferred)
      ++sent[edge.from_place.thread][draft.graph.lanes[draft.node(edge.to).lane].device];
  }
  const bool runs_operators = trace.device_kind == DeviceKind::kCpu && draft.work.empty();
  std::vector<Thread> threads;
  for (TrackId id = 0; id < trace.tracks.size(); ++id) {
    const Track& track = trace.tracks[id];
    if (track.kind != TrackKind::kThread) continue;
    bool wanted = track.drives || sent.contains(id);
    const EventId end = runs_operators ? trace.FirstFrom(id, draft.window.time.end) : 0;
    for (EventId event = trace.FirstFrom(id, draft.window.time.start); !wanted && event < end;
         ++event)
      wanted = trace.label(event).role == Role::kOperator;
    if (!wanted) continue;
    Thread& thread = threads.emplace_back(Thread{.track = id, .driver = track.drives ? id : kNone});
    size_t most = 0;
    for (const auto& [device, count] : sent[id]) {
      thread.devices.push_back(device);
      if (count > most) std::tie(most, thread.device) = std::pair(count, device);
    }
    if (!thread.devices.empty()) continue;
    thread.devices.resize(draft.devices.size());
    std::iota(thread.devices.begin(), thread.devices.end(), 0);
  }
  // Without step markers every thread that launches drives, but only one of them runs the loop.
  std::map<uint32_t, const Thread*> driver_of_device;
  const auto first_event = [&](const Thread& thread) {
    return trace.events.start[trace.tracks[thread.track].first];
  };
  for (const Thread& thread : threads) {
    if (!thread.drives()) continue;
    const Thread*& driver = driver_of_device.try_emplace(thread.device, &thread).first->second;
    if (first_event(thread) < first_event(*driver)) driver = &thread;
  }
  for (Thread& thread : threads) {
    const auto own = driver_of_device.find(thread.device);
    thread.driver = driver_of_device.empty()        ? thread.track
                    : own == driver_of_device.end() ? driver_of_device.begin()->second->track
                                                    : own->second->track;
  }
  std::ranges::stable_partition(threads, &Thread::drives);
  return threads;
}

class StretchFinder {
 public:
  explicit StretchFinder(GraphDraft& draft)
      : draft_(draft),
        trace_(draft.trace),
        operators_are_work_(trace_.device_kind == DeviceKind::kCpu && draft.work.empty()),
        shortest_detail_(draft.window.time.duration() / static_cast<Picos>(draft.window.cycles) /
                         kShortestDetailDivisor) {
    for (const WorkFacts& facts : draft.work) calls_.insert(facts.call);
    if (!draft.detail.keeps) return;
    for (const Label& label : trace_.labels) wanted_.push_back(draft.detail.keeps(label.name));
  }

  // `driver` has the stretches of the thread that this one helps, if any.
  std::vector<Stretch> Of(TrackId thread, std::span<const Stretch> driver) {
    driver_ = driver;
    std::vector<Stretch> all;
    const auto add = [&](TimeRange time, const Stretch& context) {
      if (time.duration() == 0 && context.state != State::kSync) return;
      if (!all.empty() && all.back().event == context.event) {
        all.back().time.end = time.end;
      } else {
        all.emplace_back(context).time = time;
      }
    };
    SweepThread(
        trace_, thread, draft_.window.time, Stretch(),
        [&](EventId event, const Stretch& outer) { return Enter(event, outer); }, add);
    return all;
  }

 private:
  State StateOf(EventId event, const Label& label, const Stretch& outer) const {
    const Role role = label.role;
    if (label.traits.waits_for_device || label.traits.reads_value) return State::kSync;
    if (draft_.arrival_of.contains(event)) return State::kCollective;
    if (role == Role::kLaunch) return State::kLaunching;
    if (label.activity == Activity::kInput || label.activity == Activity::kCompile)
      return State::kWorking;
    if (operators_are_work_ && role == Role::kOperator)
      return label.activity == Activity::kCommunication ? State::kCall : State::kWorking;
    if (outer.state == State::kWorking) return State::kWorking;
    if (role == Role::kStep || role == Role::kImplicitStep) return State::kBlank;
    const bool annotates = role == Role::kScope || role == Role::kOptimizerStep ||
                           role == Role::kPythonFrame ||
                           (role == Role::kOther && label.op == kNone && !outer.active);
    return annotates ? State::kAnnotated : State::kCall;
  }

  bool IsDetail(EventId event, const Label& label, const Stretch& own, const Stretch& outer) const {
    if (!wanted_.empty() && wanted_[trace_.events.label[event]]) return false;
    if (own.state == State::kSync || own.state == State::kCollective || calls_.contains(event))
      return false;
    const bool is_short = trace_.events.duration[event] < shortest_detail_;
    if (label.role == Role::kOperator) return !operators_are_work_ && outer.active && is_short;
    if (label.role == Role::kOther && label.activity == Activity::kNone)
      return is_short || (outer.active && label.op == kNone);
    return is_short && (label.role == Role::kPythonFrame || label.role == Role::kInputStage);
  }

  // A range around a backward pass also covers what the autograd engine's thread does in it.
  TaskId DriversRangeAt(EventId event) const {
    const auto at = std::ranges::partition_point(
        driver_, [&](const Stretch& each) { return each.time.end <= trace_.events.start[event]; });
    return at != driver_.end() && at->state == State::kAnnotated && !at->active ? at->task : 0;
  }

  Stretch Enter(EventId event, const Stretch& outer) {
    if (outer.state == State::kSync || outer.state == State::kCollective) return outer;
    const Label& label = trace_.label(event);
    const Role role = label.role;
    Stretch own{.event = event,
                .state = StateOf(event, label, outer),
                .work = role == Role::kCompile ? kHidden : outer.work,
                .active = outer.active || role == Role::kOperator || role == Role::kLaunch ||
                          role == Role::kDispatch || role == Role::kEnqueue ||
                          calls_.contains(event)};
    if (IsDetail(event, label, own, outer)) return outer;
    const bool is_work = operators_are_work_ && role == Role::kOperator;
    if (is_work) own.work = PartOf(label.activity);
    const bool inherits = own.active && !outer.active && own.state != State::kCollective;
    const TaskId parent = inherits && outer.task == 0 ? DriversRangeAt(event) : outer.task;
    own.task = draft_.TaskOf(parent, trace_.events.label[event], true, is_work);
    return own;
  }

  GraphDraft& draft_;
  const Trace& trace_;
  bool operators_are_work_;
  Picos shortest_detail_;
  std::span<const Stretch> driver_;
  HashSet<EventId> calls_;
  std::vector<bool> wanted_;  // By label.
};

// Makes one thread's nodes. A node ends at each cut. With `at_pauses`, it also ends wherever the
// device's idle time changes its part. Without, it has the part that the device has at its end.
class NodeCutter {
 public:
  NodeCutter(GraphDraft& draft, const Thread& thread, std::vector<Picos> cuts, bool at_pauses)
      : draft_(draft),
        thread_(thread),
        lane_(draft.AddLane(thread.track, thread.device, true)),
        idle_(draft.device_times[thread.device].idle),
        holes_(thread.holes),
        cuts_(std::move(cuts)),
        at_pauses_(at_pauses) {
    std::ranges::sort(cuts_);
  }

  void Run() {
    now_ = draft_.window.time.start;
    draft_.AddNode(lane_, {.start = now_});  // So that every place has a node.
    for (const Stretch& stretch : thread_.stretches) {
      for (SkipHoles(); now_ < stretch.time.end; SkipHoles()) AddPiece(stretch);
    }
  }

 private:
  void SkipHoles() {
    for (; !holes_.empty() && holes_.front().time.start <= now_; holes_ = holes_.subspan(1)) {
      now_ = std::max(now_, holes_.front().time.end);
      draft_.AddNode(
          lane_,
          {.start = now_, .task = holes_.front().task, .unexplained = holes_.front().unexplained});
    }
  }

  void AddPiece(const Stretch& stretch) {
    Node node{.start = now_, .task = stretch.task, .part = stretch.work};
    Picos end =
        holes_.empty() ? stretch.time.end : std::min(stretch.time.end, holes_.front().time.start);
    if (stretch.state == State::kCollective) {
      node.arrival = draft_.arrival_of.at(stretch.event);
    } else {
      while (cut_ < cuts_.size() && cuts_[cut_] <= now_) ++cut_;
      if (cut_ < cuts_.size()) end = std::min(end, cuts_[cut_]);
    }
    if (stretch.work == kHidden) {
      const Picos at = at_pauses_ ? now_ : end - 1;
      const auto ended = [&](const IdleRange& idle) { return idle.time.end <= at; };
      idle_ = {PartitionPointNear(idle_.begin(), idle_.end(), idle_.begin(), ended), idle_.end()};
      const bool is_idle = !idle_.empty() && idle_.front().time.start <= at;
      if (is_idle) node.part = idle_.front().part;
      if (at_pauses_ && !idle_.empty())
        end = std::min(end, is_idle ? idle_[0].time.end : idle_[0].time.start);
    }
    node.duration = end - now_;
    node.unexplained = stretch.state == State::kSync && node.duration > kLongestLatency &&
                       2 * draft_.host.unrecorded.Covered({now_, end}) > node.duration;
    draft_.AddNode(lane_, node);
    now_ = end;
  }

  GraphDraft& draft_;
  const Thread& thread_;
  uint32_t lane_;
  std::span<const IdleRange> idle_;
  std::span<const Hole> holes_;
  std::vector<Picos> cuts_;
  bool at_pauses_;
  size_t cut_ = 0;
  Picos now_ = 0;
};

}  // namespace

void AddThreads(GraphDraft& draft) {
  std::vector<Thread> threads = ChooseThreads(draft);
  StretchFinder finder(draft);
  std::map<TrackId, std::span<const Stretch>> of_driver;
  for (Thread& thread : threads) {
    thread.stretches = finder.Of(thread.track, of_driver[thread.driver]);
    if (thread.drives()) of_driver[thread.track] = thread.stretches;
  }
  FindThreadWaits(draft, threads);
  std::map<TrackId, std::vector<Picos>> by_thread;
  for (const Thread& thread : threads) {
    if (!thread.drives()) break;
    draft.drivers.push_back(thread.track);
    for (const StepId id : draft.window.steps) {
      const Step& step = draft.trace.steps[id];
      std::vector<Picos>& cuts = by_thread[thread.track];
      cuts.insert(cuts.end(), {step.host_time().start, step.host_time().end, step.cycle().end});
    }
  }
  for (const DraftEdge& edge : draft.edges) {
    if (edge.from == kNone) by_thread[edge.from_place.thread].push_back(edge.from_place.time);
  }
  std::vector<size_t> threads_of_device(draft.devices.size());
  for (const Thread& thread : threads) {
    const bool at_pauses = ++threads_of_device[thread.device] <= kMostThreadsCutAtPauses;
    NodeCutter(draft, thread, std::move(by_thread[thread.track]), at_pauses).Run();
  }
}

}  // namespace stepscope::graph
