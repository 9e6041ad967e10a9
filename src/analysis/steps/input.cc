#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/common/breakdown.h"
#include "analysis/common/rows.h"
#include "trace/work.h"

namespace stepscope {
namespace {

struct Stage {
  int64_t count = 0;
  PicoSum total = 0;
  PicoSum self = 0;
  double waited = 0;  // In typical steps and their gaps, on the mean device.
};

using StageKey = std::pair<std::string_view, std::string>;  // Its kind and its name.

struct StageRow : Stage {
  StageKey key;
  double steps;
  double cycles_ms;
};

using Row = const StageRow&;
const Schema<StageRow> kStages{
    "stages",
    "One row for each part of the input pipeline, the most waited for first. Stages nest and run "
    "side by side, so waits need not add up.",
    {{"stage", Unit::kText, [](Row r) { return std::string_view(r.key.second); },
      "The stage's name."},
     {"kind", Unit::kText, [](Row r) { return r.key.first; },
      "loader (an annotation, function or call that fetches a batch), stage (a tf.data iterator or "
      "a declared stage), infeed or host-to-device."},
     {"count", Unit::kInteger, &Stage::count,
      "How often the stage ran in the whole capture or the selected steps."},
     {"total_ms", Unit::kMs, &Stage::total,
      "Its time in the whole capture or the selected steps, summed over threads and hosts."},
     {"self_ms", Unit::kMs, &Stage::self, "total_ms without the stages that it calls."},
     {"wait_ms", Unit::kMs, [](Row r) { return r.waited / r.steps; },
      "How long the stage runs while a device waits for a batch, in a steady step and its gap. For "
      "a copy, how long it runs while the device does not compute."},
     {"wait_share", Unit::kFraction, [](Row r) { return r.waited / r.cycles_ms; },
      "wait_ms as a share of the step and its gap."}}};

std::string_view KindOf(const Label& label, bool on_host) {
  if (label.traits.copies_to_device && (on_host ? label.role == Role::kOther : IsDeviceWork(label)))
    return "host-to-device";
  if (label.activity != Activity::kInput) return {};
  if (!on_host) return IsDeviceWork(label) ? "infeed" : "";
  if (label.role == Role::kOperator) return {};
  return label.role == Role::kInputStage ? "stage" : "loader";
}

struct Found {
  Stage stage;
  std::map<DeviceId, std::vector<TimeRange>> times;
};

std::map<StageKey, Found> FindStages(const Trace& trace, const SelectedSteps& selected) {
  std::map<StageKey, Found> stages;
  const std::vector<bool> may_be_stage = Collect(trace.labels, [](const Label& label) {
    return !KindOf(label, /*on_host=*/true).empty() || !KindOf(label, /*on_host=*/false).empty();
  });
  for (const Track& track : trace.tracks) {
    HashMap<LabelId, Found*> by_label;
    const auto stage_of = [&](EventId event) {
      const auto [entry, added] = by_label.try_emplace(trace.events.label[event], nullptr);
      const std::string_view kind =
          added ? KindOf(trace.label(event), track.kind == TrackKind::kThread) : "";
      if (!kind.empty()) entry.value() = &stages[{kind, std::string(trace.label(event).name)}];
      return entry->second;
    };
    for (EventId event = track.first; event < track.end; ++event) {
      Found* found = may_be_stage[trace.events.label[event]] ? stage_of(event) : nullptr;
      if (found == nullptr) continue;
      const Picos duration = trace.events.duration[event];
      if (selected.HasEvent(track, event)) AddUp(found->stage, {1, duration, duration});
      found->times[track.device].push_back(trace.events.time(event));
      EventId outer = trace.events.parent[event];
      while (outer != kNone && stage_of(outer) == nullptr) outer = trace.events.parent[outer];
      if (outer != kNone && selected.HasEvent(track, outer))
        stage_of(outer)->stage.self -= duration;
    }
  }
  return stages;
}

struct StageTimes {
  std::map<StageKey, Stage> stages;
  double steps = 0;
  double cycles_ms = 0;
};

class InputPipeline : public SummingAnalysis<StageTimes> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    Summary summary;
    const TypicalSteps typical = FindTypicalSteps(trace, steps_.Kept(trace));
    std::vector<TimeRange> cycle_list;
    for (size_t i = 0; i < trace.steps.size(); ++i) {
      if (typical.used[i]) cycle_list.push_back(trace.steps[i].cycle());
    }
    summary.steps = static_cast<double>(cycle_list.size());
    const IntervalSet cycles(std::move(cycle_list));
    summary.cycles_ms = ToMs(cycles.total());
    std::vector<TimeRange> waits;
    for (const HostWait& wait : trace.host_waits) {
      if (wait.activity == Activity::kInput) waits.push_back(wait.time);
    }
    const IntervalSet waiting = IntervalSet(std::move(waits)).Intersection(cycles);
    const std::vector<DeviceActivity>& activities = ActivityOfDevices(trace);
    // A device that takes no part in the steps waits for no batch.
    std::vector<DeviceId> stepping;
    for (DeviceId id = 0; id < trace.devices.size(); ++id) {
      const auto computes = [&](TimeRange in) { return activities[id].compute().Covered(in) > 0; };
      if (trace.devices[id].times_steps() && std::ranges::any_of(cycles.ranges(), computes))
        stepping.push_back(id);
    }
    const auto devices = static_cast<double>(stepping.size());
    for (auto& [key, found] : FindStages(trace, SelectedSteps(trace, steps_))) {
      for (auto& [own_device, list] : found.times) {
        const bool holds_up = own_device != kNone || key.first == "host-to-device";
        const IntervalSet running =
            IntervalSet(std::move(list)).Intersection(holds_up ? cycles : waiting);
        for (const DeviceId id : stepping) {
          if (own_device != kNone && own_device != id) continue;
          const DisjointSets hiding =
              holds_up ? DisjointSets({&activities[id].compute(), 1}) : activities[id].working();
          Picos waited = running.total();
          for (const TimeRange range : running.ranges()) waited -= hiding.Covered(range);
          found.stage.waited += ToMs(waited) / devices;
        }
      }
      if (found.stage.count == 0 && found.stage.waited == 0) continue;
      if (devices == 0) found.stage.waited = NAN;
      summary.stages[key] = found.stage;
    }
    return summary;
  }

  void Finish(Result& result) {
    std::vector<StageRow> rows;
    rows.reserve(merged_.stages.size());
    for (const auto& [key, stage] : merged_.stages)
      rows.push_back({stage, key, merged_.steps, merged_.cycles_ms});
    SortLargestFirst(rows, [](Row r) { return std::pair(Known(r.waited), r.total); });
    result.tables.push_back(kStages.Fill(rows));
    const bool any_loader =
        std::ranges::any_of(rows, [](Row r) { return r.key.first != "host-to-device"; });
    result.caveats.Add(
        "no-loader",
        steps_.Absence("No loader shows in the profile. Wrap the call that fetches a batch in an "
                       "annotation named load_batch: jax.profiler.TraceAnnotation, "
                       "torch.profiler.record_function or an NVTX range."),
        any_loader ? 0 : 1);
    if (merged_.steps == 0 && !steps_.active()) result.caveats.Add("no-steps", kNoStepsMessage);
  }
};

}  // namespace

Command DeclareInput() {
  return {"input",
          "The input pipeline's stages and copies, and how long a step waits on each.",
          {},
          {kStages.spec()},
          Start<InputPipeline>};
}

}  // namespace stepscope
