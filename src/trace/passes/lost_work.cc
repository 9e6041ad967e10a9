// Finds the steps whose GPU work was not all recorded. Lost kernels would pass for an idle device.

#include <algorithm>
#include <functional>
#include <map>

#include "trace/passes/draft.h"
#include "trace/unrecorded_time.h"

namespace stepscope {
namespace {

// A step is partial once it has lost one part in this many, of its kernels or of its time.
constexpr int kToleratedLoss = 10;

void MarkStepsWithLostLaunches(Draft& draft, const std::vector<uint64_t>& counts) {
  std::vector<Step>& steps = draft.trace.steps;
  const std::vector<Picos>& lost = draft.lost_launches;
  const auto last = std::find_if(counts.rbegin(), counts.rend(), [](uint64_t n) { return n > 0; });
  if (last == counts.rend()) return;
  const size_t last_with_work = counts.rend() - last - 1;
  uint64_t most_lost = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const TimeRange time = steps[i].host_time();
    const auto inside =
        static_cast<uint64_t>(std::lower_bound(lost.begin(), lost.end(), time.end) -
                              std::lower_bound(lost.begin(), lost.end(), time.start));
    // If the capture stopped before the last step's work did, that work no longer times it.
    const bool cut_short =
        i > 0 && i == last_with_work && steps[i].timed_by != kNone && inside > most_lost;
    if (inside * kToleratedLoss > counts[i] || cut_short) steps[i].phase = Phase::kPartial;
    most_lost = std::max(most_lost, inside);
  }
  // Where only one step of a cut file has work, nothing shows that it has all of it.
  if (draft.conventions.cut && steps.size() > 1 && last_with_work == 0)
    steps[0].phase = Phase::kPartial;
}

StepId StepOnHostAt(const Trace& trace, Picos time) {
  const StepId step = HostStepFrom(trace, time);
  return step < trace.steps.size() && trace.steps[step].host_time().Contains(time) ? step : kNone;
}

// One launch of a CUDA or HIP graph.
struct Replay {
  StepId step = kNone;
  TimeRange time = TimeRange::Nothing();
  std::vector<LabelId> kernels;  // Sorted.
};

std::map<EventId, Replay> ReplaysByLaunch(const Trace& trace) {
  std::map<EventId, Replay> replays;
  if (std::ranges::none_of(trace.labels, [](auto& label) { return label.traits.launches_graph; }))
    return replays;
  for (const Track& track : trace.tracks) {
    for (EventId e = track.first; track.kind == TrackKind::kThread && e < track.end; ++e) {
      if (trace.label(e).traits.launches_graph && trace.label(e).role == Role::kLaunch)
        replays[e].step = StepOnHostAt(trace, trace.events.start[e]);
    }
  }
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item) {
      const EventId event = device.work.event[item];
      const EventId launch = trace.events.cause[event];
      if (launch == kNone || !trace.label(launch).traits.launches_graph) continue;
      Replay& replay = replays[launch];
      replay.step = device.work.step[item];
      replay.time.Include(trace.events.time(event));
      replay.kernels.push_back(trace.events.label[event]);
    }
  }
  for (auto& [launch, replay] : replays) std::sort(replay.kernels.begin(), replay.kernels.end());
  return replays;
}

// A graph's one launch does not say how many kernels it has. A replay is incomplete if it has only
// a part of a fuller one's kernels, and the device then seems idle for as long as the rest takes.
void AddTimeMissingFromReplays(const Trace& trace, const std::map<EventId, Replay>& replays,
                               std::vector<Picos>& missing) {
  HashMap<LabelId, const Replay*> fullest;
  for (const auto& [launch, replay] : replays) {
    for (const LabelId kernel : replay.kernels) {
      const Replay*& known = fullest.try_emplace(kernel, &replay).first.value();
      if (replay.kernels.size() > known->kernels.size()) known = &replay;
    }
  }
  const IntervalSet busy = BusyOnAnyDevice(trace);
  for (const auto& [launch, replay] : replays) {
    if (replay.kernels.empty()) {
      // Nothing says which graph it was, so all of its step's idle time is in doubt.
      if (replay.step == kNone) continue;
      const TimeRange cycle = trace.steps[replay.step].cycle();
      const Picos idle = cycle.duration() - busy.Covered(cycle);
      if (idle * 2 > cycle.duration()) missing[replay.step] = std::max(missing[replay.step], idle);
      continue;
    }
    const Replay& full = *fullest.at(replay.kernels.front());
    const auto in_full = [&](LabelId kernel) {
      return std::binary_search(full.kernels.begin(), full.kernels.end(), kernel);
    };
    if (replay.step == kNone || replay.kernels.size() * 2 > full.kernels.size() ||
        !std::all_of(replay.kernels.begin(), replay.kernels.end(), in_full)) {
      continue;
    }
    const TimeRange expected{replay.time.start, replay.time.start + full.time.duration()};
    const Picos shortfall = busy.Covered(full.time) - busy.Covered(expected);
    if (shortfall * 2 > expected.duration()) missing[replay.step] += shortfall;
  }
}

void MarkStepsWithLostReplays(Trace& trace) {
  const std::map<EventId, Replay> replays = ReplaysByLaunch(trace);
  // With no work at all, the GPU's capture failed, which has a caveat of its own.
  if (replays.empty() ||
      std::none_of(trace.devices.begin(), trace.devices.end(), std::mem_fn(&Device::times_steps)))
    return;
  std::vector<Picos> missing(trace.steps.size());
  AddTimeMissingFromReplays(trace, replays, missing);
  std::vector<bool> has_replay(trace.steps.size());
  for (const auto& [launch, replay] : replays) {
    if (replay.step != kNone) has_replay[replay.step] = true;
  }
  // This also finds the loss if no replay was recorded whole.
  const IntervalSet unrecorded = UnrecordedGpuTime(trace);
  uint64_t incomplete = 0;
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    Step& step = trace.steps[i];
    const Picos lost =
        std::max(missing[i], has_replay[i] ? unrecorded.Covered(step.host_time()) : 0);
    if (lost <= step.cycle().duration() / kToleratedLoss) continue;
    step.phase = Phase::kPartial;
    ++incomplete;
  }
  trace.caveats.Add("kernels-missing",
                    "Some steps replayed a graph whose kernels were mostly not recorded. They are "
                    "partial, and the GPU was busier than it seems. Try a newer tracer, or capture "
                    "without graphs.",
                    incomplete);
}

}  // namespace

void MarkStepsWithLostWork(Draft& draft, const std::vector<uint64_t>& work_per_step) {
  MarkStepsWithLostLaunches(draft, work_per_step);
  MarkStepsWithLostReplays(draft.trace);
}

}  // namespace stepscope
