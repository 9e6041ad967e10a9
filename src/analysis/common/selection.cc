#include "analysis/common/selection.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/common/rows.h"

namespace stepscope {
namespace {

// When the host began each step: at its marker or, without one, at its first launch.
std::vector<Picos> HostStarts(const Trace& trace) {
  std::vector<Picos> starts = Collect(trace.steps, [](auto& s) { return s.host_time().start; });
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item) {
      const StepId step = device.work.step[item];
      const EventId launch = trace.events.cause[device.work.event[item]];
      if (step != kNone && launch != kNone && !trace.steps[step].marker.exists())
        starts[step] = std::min(starts[step], trace.events.start[launch]);
    }
  }
  return starts;
}

// On the host, a step lasts until the next one begins.
IntervalSet HostWindows(const Trace& trace, const std::vector<bool>& kept) {
  const std::vector<Picos> starts = HostStarts(trace);
  std::map<StepId, Picos> next_start;  // By the enclosing step, which is kNone at the top.
  std::vector<TimeRange> windows;
  for (size_t id = trace.steps.size(); id-- > 0;) {
    const Step& step = trace.steps[id];
    Picos& next = next_start.try_emplace(step.outer, step.host_time().end).first->second;
    if (kept[id]) windows.push_back({starts[id], std::max(next, starts[id])});
    next = starts[id];
  }
  return IntervalSet(std::move(windows));
}

IntervalSet DeviceWindows(const Trace& trace, const Device& device, const std::vector<bool>& kept) {
  std::vector<TimeRange> by_step(trace.steps.size(), TimeRange::Nothing());
  for (size_t item = 0; item < device.work.size(); ++item) {
    if (const StepId step = device.work.step[item]; step != kNone)
      by_step[step].Include(trace.events.time(device.work.event[item]));
  }
  for (const Execution& execution : device.executions) {
    if (execution.step != kNone) by_step[execution.step].Include(execution.time);
  }
  std::vector<TimeRange> windows;
  for (size_t id = 0; id < by_step.size(); ++id) {
    if (!kept[id]) continue;
    if (id == 0 || !kept[id - 1]) windows.push_back(TimeRange::Nothing());
    windows.back().Include(by_step[id]);
  }
  std::erase_if(windows, [](TimeRange window) { return !window.exists(); });
  return IntervalSet(std::move(windows));
}

}  // namespace

const Option<std::string> kKindOption =
    TextOption("kind", "NAME", "Only steps of this kind, such as train or eval.");
const Option<std::string> kPhaseOption =
    TextOption("phase", "PHASE", "Only steps in this phase.", {"warmup", "steady", "partial"});

StepFilter::StepFilter(const Request& request)
    : range_(request.options.Get(kStepsOption).value_or(StepRange())),
      kind_(request.options.Text(kKindOption)),
      phase_(request.options.Text(kPhaseOption)) {}

bool StepFilter::Keeps(const Step& step) const {
  return range_.Contains(step.number) && (kind_.empty() || step.kind == kind_) &&
         (phase_.empty() || NameOf(step.phase) == phase_) &&
         (!size_class_ || SizeClassOf(step) == size_class_);
}

int SizeClassOf(const Step& step) {
  constexpr double kClassesInDoubling = 8;
  const int64_t size =
      step.batch ? step.batch->tokens.value_or(step.batch->requests.value_or(0)) : 0;
  if (size <= 0) return 0;
  return 1 +
         static_cast<int>(std::lround(kClassesInDoubling * std::log2(static_cast<double>(size))));
}

bool StepFilter::KeepsAnyStep(const Trace& trace) const {
  return std::ranges::any_of(trace.steps, [&](const Step& step) { return Keeps(step); });
}

std::vector<bool> StepFilter::Kept(const Trace& trace) const {
  return Collect(trace.steps, [&](const Step& step) { return Keeps(step); });
}

void StepFilter::WarnOfNoMatch(Caveats& caveats) const {
  if (!active()) return;
  caveats.Add("no-steps-selected",
              "No step matches --steps, --kind and --phase. `stepscope steps` lists those there "
              "are.");
}

SelectedSteps::SelectedSteps(const Trace& trace, const StepFilter& filter)
    : trace_(trace), all_(!filter.active()) {
  if (all_) return;
  kept_ = WithInnerSteps(trace, filter.Kept(trace));
  host_ = HostWindows(trace, kept_);
  for (const Device& device : trace.devices)
    devices_.push_back(DeviceWindows(trace, device, kept_));
}

bool SelectedSteps::IsMostlyIn(const IntervalSet& windows, TimeRange time) {
  time.end = std::max(time.end, time.start + 1);  // An instant is in or out as well.
  return 2 * windows.Covered(time) > time.duration();
}

bool SelectedSteps::HasEvent(const Track& track, EventId event) const {
  if (all_) return true;
  if (const std::optional<StepId> step = StepOfWork(trace_, track, event)) return Has(*step);
  return IsMostlyIn(track.device == kNone ? host_ : devices_[track.device],
                    trace_.events.time(event));
}

std::optional<StepId> StepOfWork(const Trace& trace, const Track& track, EventId event) {
  // A CPU's operators are on the host's threads, and it is the last device.
  if (trace.devices.empty() ||
      (track.device == kNone && trace.label(event).role != Role::kOperator))
    return std::nullopt;
  const Work& work =
      (track.device == kNone ? trace.devices.back() : trace.devices[track.device]).work;
  const Column<Picos>& start = trace.events.start;
  for (size_t item = work.FirstFrom(trace.events, start[event]);
       item < work.size() && start[work.event[item]] == start[event]; ++item) {
    if (work.event[item] == event) return work.step[item];
  }
  return std::nullopt;
}

TypicalSteps FindTypicalSteps(const Trace& trace, const std::vector<bool>& candidates) {
  std::map<std::string_view, PicoSum> time_by_kind;
  for (size_t i = 0; i < trace.steps.size(); ++i) {
    if (candidates[i]) time_by_kind[trace.steps[i].kind] += trace.steps[i].time.duration();
  }
  TypicalSteps typical{.used = std::vector<bool>(trace.steps.size())};
  if (time_by_kind.empty()) return typical;
  typical.kind = KeyOfLargest(time_by_kind);
  for (const Phase phase : {Phase::kSteady, Phase::kWarmup, Phase::kPartial}) {
    for (size_t i = 0; i < trace.steps.size(); ++i) {
      const Step& step = trace.steps[i];
      typical.used[i] = candidates[i] && step.kind == typical.kind && step.phase == phase;
    }
    typical.steady = phase == Phase::kSteady;
    if (std::find(typical.used.begin(), typical.used.end(), true) != typical.used.end()) break;
  }
  return typical;
}

std::vector<TypicalSteps> ChooseKinds(const Trace& trace, const StepFilter& filter, size_t most) {
  if (trace.steps.empty()) return std::vector<TypicalSteps>(filter.active() ? 0 : 1);
  std::vector<TypicalSteps> kinds;
  std::vector<bool> left = filter.Kept(trace);
  while (kinds.size() < most && std::ranges::count(left, true) > 0) {
    const std::string& kind = kinds.emplace_back(FindTypicalSteps(trace, left)).kind;
    for (size_t id = 0; id < left.size(); ++id) {
      const Step& step = trace.steps[id];
      const bool is_inside = step.outer != kNone && trace.steps[step.outer].kind == kind;
      if (step.kind == kind || is_inside) left[id] = false;
      if (step.kind == kind && step.outer != kNone) left[step.outer] = false;
    }
  }
  return kinds;
}

std::vector<bool> WithInnerSteps(const Trace& trace, std::vector<bool> chosen) {
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (trace.steps[i].outer != kNone && chosen[trace.steps[i].outer]) chosen[i] = true;
  }
  return chosen;
}

bool IsSteady(const Trace& trace, const Device& device, EventId event, StepId step) {
  constexpr int kExecutionsAtOnce = 4;
  const Picos middle = trace.events.time(event).middle();
  auto execution = std::partition_point(device.executions.begin(), device.executions.end(),
                                        [&](const Execution& r) { return r.time.start <= middle; });
  for (int i = 0; i < kExecutionsAtOnce && execution != device.executions.begin(); ++i) {
    if ((--execution)->time.end >= middle) return execution->phase == Phase::kSteady;
  }
  return step == kNone ? trace.steps.empty() : trace.steps[step].phase == Phase::kSteady;
}

Option<std::string> FilterOption(std::string_view meaning) {
  return TextOption("filter", "TEXT", meaning);
}

bool TextFilter::KeepsAny(Words texts) const {
  return lower_.empty() || std::any_of(texts.begin(), texts.end(), [&](std::string_view text) {
           return Contains(Lowercase(text), lower_);
         });
}

}  // namespace stepscope
