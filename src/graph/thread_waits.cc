// Finds when threads wait, and for what. A recorder logs some waits, and the rest are inferred from
// what ended just before the thread went on.

#include <algorithm>

#include "graph/threads.h"
#include "trace/user_words.h"

namespace stepscope::graph {
namespace {

// A shorter stretch is never taken for a wait that the profile does not show.
constexpr Picos kShortestUnseenWait = 100 * kMicrosecond;
// A thread that goes on within a tenth of a stretch after something ends was waiting for it.
constexpr Picos kPromptDivisor = 10;
// A launch can block on a full queue if this much work is ahead of it. CUDA's holds about 1,024.
constexpr NodeId kLongQueue = 128;

bool EndsPromptly(TimeRange stretch, Picos awaited_end) {
  // Waking up can be a larger part of a short wait.
  const Picos waking = std::min(kLongestLatency / 2, stretch.duration() / 4);
  return stretch.end - awaited_end <= std::max(waking, stretch.duration() / kPromptDivisor);
}

// A time in which a helper thread runs operators or sends work without a break.
struct Burst {
  TimeRange time;
  Thread* thread;
  bool communicates;
};

class WaitFinder {
 public:
  WaitFinder(GraphDraft& draft, std::vector<Thread>& threads)
      : draft_(draft), trace_(draft.trace), threads_(threads) {
    for (NodeId id = 0; id < draft.work.size(); ++id)
      first_sent_.try_emplace(draft.work[id].call, id);
    // A compiled program's runtime has calls that wait, whether or not it logs those of the loop.
    const auto syncs = [](const Thread& thread) {
      return thread.drives() &&
             std::ranges::count(thread.stretches, State::kSync, &Stretch::state) > 0;
    };
    const auto waits = [](const Label& label) { return label.traits.waits_for_device; };
    logs_syncs_ = trace_.programs.empty() ? std::ranges::any_of(trace_.labels, waits)
                                          : std::ranges::any_of(threads, syncs);
  }

  void Run() {
    std::map<TrackId, std::vector<Burst>> by_driver;
    for (Thread& thread : threads_) {
      if (!thread.drives()) AddBursts(thread, by_driver[thread.driver]);
    }
    for (Thread& driver : threads_) {
      if (!driver.drives()) break;
      by_start_ = std::move(by_driver[driver.track]);
      std::ranges::stable_sort(by_start_, {}, [](const Burst& burst) { return burst.time.start; });
      by_end_ = by_start_;
      std::ranges::stable_sort(by_end_, {}, [](const Burst& burst) { return burst.time.end; });
      for (const Stretch& stretch : driver.stretches) FindWaits(driver, stretch);
      FindWakeUps(driver);
    }
    for (Thread& thread : threads_) {
      if (thread.drives()) continue;
      for (const Stretch& stretch : thread.stretches) {
        if (stretch.active) FindWaits(thread, stretch);
      }
      std::ranges::stable_sort(thread.holes, {}, [](const Hole& hole) { return hole.time.start; });
    }
  }

 private:
  void AddBursts(Thread& thread, std::vector<Burst>& bursts) const {
    const size_t first = bursts.size();
    for (const Stretch& stretch : thread.stretches) {
      if (!stretch.active) continue;
      const bool communicates = stretch.state == State::kCollective;
      const bool continues = bursts.size() > first && !communicates &&
                             !bursts.back().communicates &&
                             stretch.time.start - bursts.back().time.end < kShortestUnseenWait;
      if (!continues) bursts.push_back({stretch.time, &thread, communicates});
      bursts.back().time.end = stretch.time.end;
    }
    // After its last work it waits for more, until the window ends.
    const Picos end = bursts.size() > first ? bursts.back().time.end : draft_.window.time.start;
    thread.holes.push_back({{end, draft_.window.time.end}});
  }

  void FindWaits(Thread& thread, const Stretch& stretch) {
    if (stretch.state == State::kSync) return AddSync(thread, stretch);
    if (AddBlockedLaunch(thread, stretch) || stretch.state == State::kLaunching) return;
    if (thread.drives()) AwaitCollectivesOfLastStep(thread, stretch);
    if (stretch.state == State::kCollective || stretch.state == State::kWorking ||
        stretch.time.duration() < kShortestUnseenWait)
      return;
    const Burst* last = thread.drives() ? LastEndedBurst(stretch.time.end) : nullptr;
    const TimeRange wait = last == nullptr ? TimeRange::Nothing() : WaitForHelpers(stretch, *last);
    if (!wait.exists()) return AddUnseenWait(thread, stretch, stretch.time);
    AddUnseenWait(thread, stretch, {stretch.time.start, wait.start});
    AwaitBurst(thread, stretch, *last, wait);
    AddUnseenWait(thread, stretch, {wait.end, stretch.time.end});
  }

  bool ReadsValue(TimeRange time) const {
    const std::vector<Read>& reads = draft_.host.reads;
    const auto read =
        std::ranges::partition_point(reads, [&](const Read& r) { return r.time.end < time.end; });
    return read != reads.end() && read->time.start <= time.end && read->time.start < read->time.end;
  }

  // The thread waits from the start of `during` until the last of the work has ended.
  void Await(Thread& thread, const Stretch& stretch, TimeRange during,
             const std::vector<NodeId>& work, bool inferred) {
    Picos end = during.start;
    for (const NodeId id : work) end = std::clamp(draft_.node(id).end(), end, during.end);
    if (work.empty()) return;
    thread.holes.push_back({{during.start, end}, stretch.task});
    const EdgeType type = ReadsValue({during.start, end}) ? EdgeType::kRead : EdgeType::kHostSync;
    for (const NodeId id : work)
      draft_.edges.push_back({id, kNone, {}, {thread.track, end}, type, inferred});
  }

  // Of the work on the thread's devices, that which ended last by the time.
  NodeId LastEnded(const Thread& thread, Picos time,
                   std::vector<NodeId> DraftDevice::*list = &DraftDevice::by_end) const {
    NodeId last = kNone;
    for (const uint32_t device : thread.devices) {
      const NodeId own = draft_.LastEnded(draft_.devices[device].*list, time);
      if (own != kNone && (last == kNone || draft_.node(own).end() > draft_.node(last).end()))
        last = own;
    }
    return last;
  }

  const LoggedWait* LoggedAt(Picos called) const {
    const std::vector<LoggedWait>& waits = trace_.logged_waits;
    const auto found = std::ranges::lower_bound(waits, called, {}, &LoggedWait::called);
    return found != waits.end() && found->called == called && found->waiter == kNone ? &*found
                                                                                     : nullptr;
  }

  void AddSync(Thread& thread, const Stretch& stretch) {
    const TimeRange time = stretch.time;
    const LoggedWait* logged = LoggedAt(time.start);
    std::vector<NodeId> work;
    if (logged != nullptr) work = draft_.Awaited(*logged);
    // A device's clock may be a little ahead, so that its work seems to end after the call does.
    for (NodeId& id : work) {
      if (const Node& node = draft_.node(id);
          node.end() > time.end && node.end() < time.end + kLongestLatency)
        id = draft_.LastEnded(draft_.lanes[node.lane].nodes, time.end);
    }
    std::erase_if(work, [&](NodeId id) { return id == kNone || draft_.node(id).end() > time.end; });
    // A long wait that goes on after all of its logged work has ended was misread.
    const auto ends_it = [&](NodeId id) {
      return time.end - draft_.node(id).end() <= kLongestLatency;
    };
    if (time.duration() > kLongestLatency && std::ranges::none_of(work, ends_it)) logged = nullptr;
    // Nothing says which event a call waited for, unless that ended during the call.
    const bool awaits_all = logged == nullptr && !trace_.label(stretch.event).traits.awaits_event;
    for (size_t i = 0; awaits_all && i < thread.devices.size(); ++i) {
      const DeviceId device = draft_.device_times[thread.devices[i]].id;
      for (const NodeId id : draft_.Awaited({.device = device, .recorded = time.start}))
        work.push_back(id);
    }
    std::erase_if(work, [&](NodeId id) {
      return draft_.node(id).end() > time.end + kShortestWait || draft_.node(id).start > time.end;
    });
    // It may have waited for an earlier step, with later work still in the queue.
    const NodeId last = logged == nullptr ? LastEnded(thread, time.end) : kNone;
    const bool ends_inside = last != kNone && draft_.node(last).end() > time.start;
    const bool sent_inside = ends_inside && draft_.work[last].sent > time.start;
    if (ends_inside && !sent_inside && std::ranges::count(work, last) == 0) work.push_back(last);
    if (!sent_inside) return Await(thread, stretch, time, work, logged == nullptr);
    // A call that reads a value waits for it, sends a copy, and then waits for that.
    const Picos sent = std::min(draft_.work[last].sent, time.end);
    std::erase_if(work, [&](NodeId id) { return draft_.node(id).end() > sent; });
    Await(thread, stretch, {time.start, sent}, work, true);
    Await(thread, stretch, {sent, time.end}, {last}, true);
  }

  // A copy from or to pageable memory returns only when it is done, and any launch blocks while the
  // queue is full. Returns whether the stretch is such a call.
  bool AddBlockedLaunch(Thread& thread, const Stretch& stretch) {
    const TimeRange time = stretch.time;
    if (time.duration() < kShortestWait / 2 || stretch.event == kNone ||
        trace_.device_kind != DeviceKind::kGpu)
      return false;
    const NodeId own = FindOr(first_sent_, stretch.event, kNone);
    if (own == kNone) return false;
    const Node& node = draft_.node(own);
    const DraftDevice& device = draft_.devices[draft_.graph.lanes[node.lane].device];
    if (node.part == kCopy && node.start < time.end && node.start >= time.start) {
      // Its stream may itself have waited for another one, whose work then ends just before it.
      const NodeId other = draft_.LastEnded(device.by_end, node.start);
      const bool follows_other = other != kNone && draft_.work[other].sent <= time.start &&
                                 node.start - draft_.node(other).end() <= kShortestWait;
      std::vector<NodeId> before{node.previous};
      if (follows_other && other != node.previous) before.push_back(other);
      std::erase_if(before,
                    [&](NodeId id) { return id == kNone || draft_.node(id).end() <= time.start; });
      Await(thread, stretch, {time.start, node.start}, before, true);
      if (node.end() <= time.end + kShortestWait || time.end - node.start > kWakeUp)
        Await(thread, stretch, {node.start, time.end}, {own}, true);
      return true;
    }
    const NodeId last = draft_.LastEnded(device.by_end, time.end);
    if (last == kNone || draft_.node(last).end() <= time.start || last + kLongQueue > own)
      return false;
    Await(thread, stretch, time, {last}, true);
    return true;
  }

  // JAX logs nothing while it waits for a result, and some recorders leave out CUDA's own waits.
  void AddUnseenWait(Thread& thread, const Stretch& stretch, TimeRange time) {
    const bool has_programs = !trace_.programs.empty();
    if (time.duration() < kShortestUnseenWait ||
        (logs_syncs_ && !has_programs && stretch.state != State::kCall))
      return;
    const NodeId last = has_programs ? LastEnded(thread, time.end, &DraftDevice::program_ends)
                                     : LastEnded(thread, time.end);
    if (last == kNone || draft_.node(last).end() <= time.start + kShortestWait) return;
    const Picos sent = draft_.work[last].sent;
    const bool drained = has_programs || draft_.LastSent(draft_.node(last).lane, time.end) == last;
    // A CPU can run a small program on the very thread that dispatches it.
    const bool inline_on_cpu = trace_.device_kind == DeviceKind::kCpu && sent > time.start &&
                               stretch.state == State::kCall;
    // PyTorch logs its waits, so a host that leaves its device idle without one is at work.
    const bool is_behind =
        trace_.framework == Framework::kPyTorch && !IsBusy(thread.device, time.end);
    const bool nothing_else =
        (!logs_syncs_ && stretch.state == State::kBlank && !is_behind) ||
        (stretch.event != kNone && NamesWait(trace_.label(stretch.event).name));
    if (!(drained && EndsPromptly(time, draft_.node(last).end())) && !inline_on_cpu &&
        !nothing_else)
      return;
    if (sent > time.start && sent < time.end) {
      const NodeId before = LastEnded(thread, sent, &DraftDevice::program_ends);
      if (before != kNone && draft_.node(before).end() > time.start &&
          EndsPromptly({time.start, sent}, draft_.node(before).end()))
        Await(thread, stretch, {time.start, sent}, {before}, true);
      time.start = sent;
    }
    Await(thread, stretch, time, {last}, true);
  }

  const Burst* LastEndedBurst(Picos time) const {
    const auto after =
        std::ranges::partition_point(by_end_, [&](const Burst& b) { return b.time.end <= time; });
    return after == by_end_.begin() ? nullptr : &after[-1];
  }

  void AwaitBurst(Thread& driver, const Stretch& stretch, const Burst& burst, TimeRange time) {
    driver.holes.push_back({time, stretch.task});
    draft_.edges.push_back({kNone,
                            kNone,
                            {burst.thread->track, burst.time.end},
                            {driver.track, time.end},
                            EdgeType::kHandoff,
                            true});
  }

  // A step needs the results of the collectives before it, even if it never had to wait for them.
  void AwaitCollectivesOfLastStep(Thread& driver, const Stretch& stretch) {
    if (stretch.event == kNone || trace_.label(stretch.event).role != Role::kStep ||
        std::exchange(latest_marker_, stretch.event) == stretch.event)
      return;
    const Burst* last = LastEndedBurst(stretch.time.start);
    if (last != nullptr && last->communicates)
      AwaitBurst(driver, stretch, *last, {stretch.time.start, stretch.time.start});
  }

  // The part of the stretch in which the driver waits for its helpers, as when the autograd engine
  // runs the backward pass. `last` is the last burst that has ended.
  TimeRange WaitForHelpers(const Stretch& stretch, const Burst& last) const {
    const TimeRange time = stretch.time;
    if (last.time.end <= time.start + kShortestWait) return TimeRange::Nothing();
    TimeRange wait{time.start, last.time.end};
    const auto first = std::ranges::partition_point(
        by_start_, [&](const Burst& burst) { return burst.time.start < time.start; });
    if (last.time.start >= time.start && !last.communicates) wait.start = first->time.start;
    const bool fills =
        stretch.state != State::kCall && wait.duration() >= time.duration() / kPromptDivisor;
    return fills || EndsPromptly(time, wait.end) ? wait : TimeRange::Nothing();
  }

  // The last time, up to this one, at which the thread was not waiting.
  static Picos LastBusy(const Thread& thread, Picos time) {
    const auto after = std::ranges::partition_point(
        thread.holes, [&](const Hole& hole) { return hole.time.start < time; });
    return after != thread.holes.begin() && after[-1].time.end > time ? after[-1].time.start : time;
  }

  // When the driver last asked for a collective, which a helper then runs.
  Picos LastScheduled(const Thread& driver, Picos time) const {
    constexpr ptrdiff_t kMostSearched = 256;
    const auto end = std::ranges::partition_point(
        driver.stretches, [&](const Stretch& stretch) { return stretch.time.start < time; });
    for (auto at = end; at != driver.stretches.begin() && end - at < kMostSearched;) {
      if ((--at)->event != kNone && trace_.label(at->event).traits.schedules_collective)
        return std::min(time, at->time.end);
    }
    return time;
  }

  bool IsBusy(uint32_t device, Picos time) const {
    const std::vector<IdleRange>& idle = draft_.device_times[device].idle;
    const auto next = std::ranges::partition_point(
        idle, [&](const IdleRange& each) { return each.time.end <= time; });
    return next == idle.end() || next->time.start > time;
  }

  // Between its bursts, a helper waits for whatever gives it the next one.
  void FindWakeUps(const Thread& driver) {
    std::map<const Thread*, Picos> free_since;
    const Burst* previous = nullptr;
    for (const Burst& burst : by_start_) {
      Thread& helper = *burst.thread;
      const Picos start = burst.time.start;
      Picos& since = free_since.try_emplace(&helper, draft_.window.time.start).first->second;
      DraftEdge edge{.type = EdgeType::kHandoff, .inferred = true};
      edge.from_place = {
          driver.track,
          LastBusy(driver, burst.communicates ? LastScheduled(driver, start) : start)};
      if (!burst.communicates && previous != nullptr && previous->thread != &helper &&
          std::min(start, previous->time.end) > edge.from_place.time)
        edge.from_place = {previous->thread->track, std::min(start, previous->time.end)};
      Picos woken = edge.from_place.time;
      const NodeId program = LastEnded(helper, start, &DraftDevice::program_ends);
      if (program != kNone && start - draft_.node(program).end() <= kWakeUp)
        std::tie(edge.from, woken) = std::pair(program, draft_.node(program).end());
      if (woken >= since || burst.communicates) {
        // A TPU's runtime holds a program back until the one before it is nearly done.
        const bool held_back = trace_.device_kind == DeviceKind::kTpu &&
                               start - woken > kLongestLatency && IsBusy(helper.device, start);
        edge.to_place = {helper.track, held_back ? start : std::max(since, woken)};
        helper.holes.push_back({.time = {since, edge.to_place.time}, .unexplained = held_back});
        draft_.edges.push_back(edge);
      }
      since = burst.time.end;
      previous = &burst;
    }
  }

  GraphDraft& draft_;
  const Trace& trace_;
  std::vector<Thread>& threads_;
  HashMap<EventId, NodeId> first_sent_;  // By call.
  bool logs_syncs_ = false;
  EventId latest_marker_ = kNone;
  // The bursts of the current driver's helpers.
  std::vector<Burst> by_start_;
  std::vector<Burst> by_end_;
};

}  // namespace

void FindThreadWaits(GraphDraft& draft, std::vector<Thread>& threads) {
  WaitFinder(draft, threads).Run();
}

}  // namespace stepscope::graph
