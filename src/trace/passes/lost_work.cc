// Marks steps as partial if some of their GPU work was not recorded. Lost kernels would otherwise
// look like an idle device.

#include <algorithm>
#include <map>

#include "trace/passes/draft.h"
#include "trace/unrecorded_time.h"

namespace stepscope {
namespace {

// A step is partial if it lost more than 1/N of its kernels or of its time.
constexpr int kToleratedLoss = 10;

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
  ForEachEvent(trace, TrackKind::kThread, [&](const Track&, EventId event) {
    if (trace.label(event).traits.launches_graph && trace.label(event).role == Role::kLaunch)
      replays[event].step = StepOnHostAt(trace, trace.events.start[event]);
  });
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
  for (auto& [launch, replay] : replays) std::ranges::sort(replay.kernels);
  return replays;
}

// The launch of a graph does not say how many kernels it has. A replay is taken to be incomplete if
// its kernels are at most half of a fuller replay's, and the device seems idle while the rest would
// have run.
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
    const auto in_full = [&](LabelId id) { return std::ranges::binary_search(full.kernels, id); };
    if (replay.step == kNone || replay.kernels.size() * 2 > full.kernels.size() ||
        !std::ranges::all_of(replay.kernels, in_full)) {
      continue;
    }
    const TimeRange expected{replay.time.start, replay.time.start + full.time.duration()};
    const Picos shortfall = busy.Covered(full.time) - busy.Covered(expected);
    if (shortfall * 2 > expected.duration()) missing[replay.step] += shortfall;
  }
}

}  // namespace

void MarkStepsWithLostLaunches(Draft& draft, const std::vector<uint64_t>& counts) {
  std::vector<Step>& steps = draft.trace.steps;
  const std::vector<Picos>& lost = draft.lost_launches;
  const auto last = std::find_if(counts.rbegin(), counts.rend(), [](uint64_t n) { return n > 0; });
  if (last == counts.rend()) return;
  const size_t last_with_work = counts.rend() - last - 1;
  uint64_t most_lost = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    const TimeRange time = steps[i].host_time();
    const uint64_t inside =
        std::ranges::lower_bound(lost, time.end) - std::ranges::lower_bound(lost, time.start);
    // If the capture stopped before the last step's work ended, that work cannot time the step.
    const bool cut_short =
        i > 0 && i == last_with_work && steps[i].timed_by != kNone && inside > most_lost;
    if (inside * kToleratedLoss > counts[i] || cut_short) steps[i].phase = Phase::kPartial;
    most_lost = std::max(most_lost, inside);
  }
  // If only the first step of a cut file has any work, there is no other step to show that it is
  // complete.
  if (draft.conventions.cut && steps.size() > 1 && last_with_work == 0)
    steps[0].phase = Phase::kPartial;
}

void MarkStepsWithLostReplays(Trace& trace) {
  const std::map<EventId, Replay> replays = ReplaysByLaunch(trace);
  // If no GPU has any work, the whole capture failed, and another caveat says so.
  if (replays.empty() || std::ranges::none_of(trace.devices, &Device::times_steps)) return;
  std::vector<Picos> missing(trace.steps.size());
  AddTimeMissingFromReplays(trace, replays, missing);
  std::vector<bool> has_replay(trace.steps.size());
  for (const auto& [launch, replay] : replays) {
    if (replay.step != kNone) has_replay[replay.step] = true;
  }
  // The host's waits reveal the loss even if no replay was recorded in full.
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

}  // namespace stepscope
