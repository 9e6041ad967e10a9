// What a server's steps tell once they are timed: their graphs, the time without requests, and the
// cost of their attention.

#include <algorithm>
#include <cmath>
#include <map>

#include "base/intervals.h"
#include "import/common/serving.h"
#include "trace/passes/draft.h"

namespace stepscope {
namespace {

// A shorter pause before a prompt may be the scheduler's own work.
constexpr Picos kShortestIdleTime = 10 * kMillisecond;

// Whether the requests that decode after a run of prefills, which starts at this step, all came
// with those prefills.
bool AllAreNew(const std::vector<Step>& steps, size_t first) {
  constexpr size_t kLongestRun = 1024;
  int64_t admitted = 0;
  for (size_t i = first; i < std::min(steps.size(), first + kLongestRun); ++i) {
    const Batch batch = steps[i].batch.value_or(Batch());
    if (steps[i].kind != kPrefill) return batch.decoding.value_or(0) <= admitted;
    admitted = std::min<int64_t>(admitted + batch.requests.value_or(0), INT32_MAX);
  }
  return true;
}

// When a device works, or the loop does something that is known not to be a wait for requests.
// Python frames are left out, because a scheduler's own functions are often named like a loader's.
IntervalSet TimesAtWork(const Trace& trace) {
  std::vector<TimeRange> times;
  for (const Device& device : trace.devices) {
    for (size_t item = 0; item < device.work.size(); ++item)
      times.push_back(trace.events.time(device.work.event[item]));
  }
  ForEachEvent(trace, TrackKind::kThread, [&](const Track& track, EventId event) {
    const Label& label = trace.label(event);
    const bool is_loader = label.activity == Activity::kInput && label.role != Role::kPythonFrame &&
                           trace.events.duration[event] > kShortestIdleTime / 2;
    if (track.drives &&
        (is_loader || label.activity == Activity::kCompile || label.traits.builtin_operator ||
         label.traits.collects_garbage || label.traits.saves_checkpoint))
      times.push_back(trace.events.time(event));
  });
  return IntervalSet(std::move(times));
}

void FindIdleTime(Draft& draft) {
  std::vector<Step>& steps = draft.trace.steps;
  std::optional<IntervalSet> at_work;
  uint64_t count = 0;
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    Step& step = steps[i];
    // The profiler was off between two stages.
    if (draft.conventions.has_stages && step.kind != steps[i + 1].kind) step.gap.reset();
    if (!step.gap || !step.batch || steps[i + 1].kind != kPrefill) continue;
    const bool call_ended = draft.trace.engine == Engine::kTransformers;
    const bool is_long = *step.gap > std::max(kShortestIdleTime, step.time.duration());
    if (!call_ended) {
      if (!is_long || !AllAreNew(steps, i + 1)) continue;
      if (!at_work) at_work = TimesAtWork(draft.trace);
      if (2 * at_work->Covered({step.time.end, step.cycle().end}) > *step.gap) continue;
    }
    step.batch->idle_after = *step.gap;
    step.gap.reset();
    ++count;
  }
  draft.trace.caveats.Add("server-idle",
                          "At times no request was running. That time is not a gap between steps, "
                          "and is in no finding. `inference` gives it as idle_ms.",
                          count);
}

// One step's replays on one device.
struct Replayed {
  uint64_t kernels = 0;  // A hash of their names and grids.
  bool has_grids = true;
  PicoSum time = 0;
};

// Without its recording, a graph is at least as large as the largest batch that replays it. Steps
// replay the same graph if their kernels have the same grids and take about as long.
void FindGraphs(Draft& draft) {
  constexpr double kSameTime = 0.85;
  Trace& trace = draft.trace;
  const auto device = std::ranges::find_if(trace.devices, &Device::times_steps);
  if (device == trace.devices.end()) return;
  std::map<StepId, Replayed> by_step;
  for (size_t item = 0; item < device->work.size(); ++item) {
    const EventId event = device->work.event[item];
    const EventId launch = trace.events.cause[event];
    const StepId step = device->work.step[item];
    if (step == kNone || launch == kNone || !trace.label(launch).traits.launches_graph) continue;
    Rare<Batch>& batch = trace.steps[step].batch;
    if (!batch) continue;
    batch->replays_graph = true;
    if (const int64_t* size = Find(draft.graph_sizes, launch)) batch->graph_size = *size;
    const Label& label = trace.label(event);
    if (label.role != Role::kKernel || !batch->tokens) continue;
    const auto [x, y, z] = label.shape.grid;
    Replayed& replayed = by_step[step];
    replayed.kernels += HashOf(reinterpret_cast<uintptr_t>(label.name.data()), x, y, z);
    replayed.has_grids = replayed.has_grids && x > 0;
    replayed.time += label.work == WorkKind::kAttention ? 0 : trace.events.duration[event];
  }
  HashMap<uint64_t, std::pair<int64_t, PicoSum>> largest;
  for (const auto& [step, replayed] : by_step) {
    const int64_t tokens = trace.steps[step].batch.value_or(Batch()).tokens.value_or(0);
    auto& known = largest[replayed.kernels];
    if (tokens > known.first) known = {tokens, replayed.time};
  }
  for (const auto& [step, replayed] : by_step) {
    Rare<Batch>& batch = trace.steps[step].batch;
    const auto [tokens, time] = largest[replayed.kernels];
    if (batch && !batch->graph_size && replayed.has_grids &&
        ToMs(replayed.time) >= kSameTime * ToMs(time))
      batch->graph_size = tokens;
  }
}

// Steps whose sums are within about 2% of each other share the cost of their mean, so that the
// number of ops does not grow with the number of steps.
void CostPagedAttention(Draft& draft) {
  constexpr double kClassesInFactorOfE = 50;
  Trace& trace = draft.trace;
  struct Sums {
    double steps = 0, scores = 0, kv_tokens = 0, tokens = 0;
  };
  HashMap<uint64_t, Sums> classes;
  std::vector<uint64_t> class_of(trace.steps.size());
  for (size_t i = 0; i < class_of.size(); ++i) {
    const Batch batch = trace.steps[i].batch.value_or(Batch());
    if (!batch.scores || *batch.scores <= 0 || !batch.kv_tokens || !batch.tokens) continue;
    const auto rounded = [](double sum) {
      return std::lround(kClassesInFactorOfE * std::log1p(sum));
    };
    const auto kv_tokens = static_cast<double>(*batch.kv_tokens);
    class_of[i] = HashOf(trace.steps[i].kind, rounded(*batch.scores), rounded(kv_tokens));
    Sums& sums = classes[class_of[i]];
    sums = {sums.steps + 1, sums.scores + *batch.scores, sums.kv_tokens + kv_tokens,
            sums.tokens + static_cast<double>(*batch.tokens)};
  }
  HashMap<uint64_t, LabelId> costed;
  for (const Device& device : trace.devices) {
    for (size_t item = 0; !classes.empty() && item < device.work.size(); ++item) {
      const StepId step = device.work.step[item];
      const LabelId id = trace.events.label[device.work.event[item]];
      const OpId op_id = trace.labels[id].op;
      if (step == kNone || class_of[step] == 0 || op_id == kNone ||
          trace.ops[op_id].cost.flops_per_score == 0)
        continue;
      const auto [entry, added] = costed.try_emplace(HashOf(id, class_of[step]));
      if (added) {
        const Sums& sums = classes[class_of[step]];
        Label label = trace.labels[id];
        Op op = trace.ops[op_id];
        Cost& cost = op.cost;
        cost.flops = cost.flops_per_score * sums.scores / sums.steps;
        cost.bytes =
            (cost.bytes_per_kv_token * sums.kv_tokens + cost.bytes_per_token * sums.tokens) /
            sums.steps;
        // A layer may have a sliding window, or a cache of fewer bits.
        cost.basis = Basis::kEstimated;
        label.op = draft.Intern(op);
        entry.value() = draft.Intern(label);
      }
      trace.events.label.Set(device.work.event[item], entry->second);
    }
  }
}

}  // namespace

void DescribeBatches(Draft& draft) {
  if (draft.trace.engine == Engine::kNone) return;
  FindIdleTime(draft);
  FindGraphs(draft);
  CostPagedAttention(draft);
}

}  // namespace stepscope
