#include "analysis/ops/layer_times.h"

#include <numeric>
#include <set>

#include "analysis/common/rows.h"
#include "base/statistics.h"
#include "trace/layers.h"
#include "trace/user_words.h"
#include "trace/work.h"

namespace stepscope {
namespace {

constexpr size_t kMostSteps = 256;  // These are enough for a mean.
// A stack must have this share of the time. Any but the first must be named like a layer, too.
constexpr double kFirstStackShare = 0.25;
constexpr double kOtherStackShare = 0.05;

// One step on one device.
struct Sample {
  const Work* work;
  std::vector<uint32_t> items;
  std::vector<double> times;
};

std::vector<Sample> SamplesOf(const Trace& trace, const TypicalSteps& steps) {
  std::vector<uint32_t> index_of(trace.steps.size(), kNone);
  uint32_t count = 0;
  const size_t stride = 1 + std::ranges::count(steps.used, true) / (kMostSteps + 1);
  for (size_t i = 0, seen = 0; i < index_of.size(); ++i) {
    if (trace.steps[i].outer != kNone) index_of[i] = index_of[trace.steps[i].outer];
    if (steps.used[i] && seen++ % stride == 0) index_of[i] = count++;
  }
  std::vector<Sample> samples;
  for (const Device& device : trace.devices) {
    if (!device.times_steps()) continue;
    const Work& work = device.work;
    std::vector<Picos> self(work.size());
    ForEachSelfRange(trace, work,
                     [&](size_t item, TimeRange time) { self[item] += time.duration(); });
    std::vector<Sample> own(std::max<size_t>(count, 1), {&work});
    for (uint32_t item = 0; item < work.size(); ++item) {
      const StepId step = work.step[item];
      const uint32_t index = trace.steps.empty() ? 0 : (step == kNone ? kNone : index_of[step]);
      if (index == kNone) continue;
      own[index].items.push_back(item);
      own[index].times.push_back(ToMs(self[item]));
    }
    for (Sample& sample : own) {
      if (!sample.items.empty()) samples.push_back(std::move(sample));
    }
  }
  return samples;
}

// An encoder's layers and a decoder's may have the same names.
std::string StackOf(std::string_view scope, const NumberedScope& part) {
  const std::string_view above = scope.substr(0, part.stem.data() - scope.data());
  const std::string_view parent = AfterLast(above.substr(0, above.rfind('/')), "/");
  const bool tells_apart =
      ContainsAny(Lowercase(parent), {"coder", "vision"}) && !NamesLayer(parent);
  return (tells_apart ? std::string(parent) + '/' : "") +
         std::string(part.stem.substr(0, part.stem.find_last_not_of("_.- ") + 1));
}

// The outermost module that names a part decides, but experts are often inside an MLP.
LayerPart PartOfScope(std::string_view inner) {
  LayerPart part = LayerPart::kOther;
  for (const std::string_view name : Split(inner, '/')) {
    const LayerPart named = PartNamed(name);
    if (part == LayerPart::kOther || named == LayerPart::kExperts) part = named;
  }
  return part;
}

struct ScopePlace {
  std::string stack;
  std::string scope;
  LayerPlace place;
};

// Gives the ops that lie in the stack with the most time their places, and returns whether there
// is such a stack. Ops that have a place already do not count.
bool PlaceStack(const Trace& trace, const std::vector<double>& time_by_op, bool is_first,
                std::vector<ScopePlace>& places) {
  struct Candidate {
    double time = 0;
    std::set<int64_t> numbers;
    std::map<OpId, NumberedScope> ops;
  };
  std::map<std::string, Candidate> candidates;
  for (OpId op = 0; op < trace.ops.size(); ++op) {
    if (time_by_op[op] == 0 || places[op].place.layer >= 0) continue;
    for (const NumberedScope& part : NumberedParts(trace.ops[op].scope)) {
      Candidate& candidate = candidates[StackOf(trace.ops[op].scope, part)];
      if (!candidate.ops.try_emplace(op, part).second) continue;
      candidate.time += time_by_op[op];
      candidate.numbers.insert(part.number);
    }
  }
  const double least = (is_first ? kFirstStackShare : kOtherStackShare) *
                       std::accumulate(time_by_op.begin(), time_by_op.end(), 0.0);
  std::erase_if(candidates, [&](const auto& entry) {
    return entry.second.numbers.size() < 2 || entry.second.time < least ||
           (!is_first && !NamesLayer(entry.first));
  });
  const auto best = std::ranges::max_element(candidates, {}, [](const auto& entry) {
    return std::pair(entry.second.time * (NamesLayer(entry.first) ? 2 : 1),
                     entry.second.numbers.size());
  });
  if (best == candidates.end()) return false;
  const int64_t first = *best->second.numbers.begin() == 1 ? 1 : 0;
  for (const auto& [op, part] : best->second.ops) {
    places[op] = {best->first,
                  {part.stem.data(), part.inner.data()},
                  {part.number - first, PartOfScope(part.inner)}};
  }
  return true;
}

// Indexed by OpId. It is empty if no scopes number the layers.
std::vector<ScopePlace> PlacesByScope(const Trace& trace, const std::vector<Sample>& samples) {
  std::vector<double> time_by_op(trace.ops.size());
  for (const auto& [work, items, times] : samples) {
    for (size_t i = 0; i < items.size(); ++i) {
      if (const OpId op = trace.label(work->event[items[i]]).op; op != kNone)
        time_by_op[op] += times[i];
    }
  }
  std::vector<ScopePlace> places(trace.ops.size());
  if (!PlaceStack(trace, time_by_op, /*is_first=*/true, places)) return {};
  while (PlaceStack(trace, time_by_op, /*is_first=*/false, places)) {
  }
  return places;
}

std::map<std::string, StackSums> SumSample(const Trace& trace, const Sample& sample,
                                           const std::vector<ScopePlace>& by_op) {
  const auto& [work, items, times] = sample;
  std::vector<LayerPlace> by_order = LayersByAttention(trace, *work, items);
  const std::string basis =
      !by_op.empty() ? "scopes" : (by_order.empty() ? "repeats" : "attention");
  if (basis == "repeats") by_order = LayersByRepeats(trace, *work, items);
  by_order.resize(items.size());
  std::map<std::string, StackSums> stacks;
  const ScopePlace unscoped;
  for (size_t i = 0; i < items.size(); ++i) {
    const Label& label = trace.label(work->event[items[i]]);
    const ScopePlace& scoped = by_op.empty() || label.op == kNone ? unscoped : by_op[label.op];
    const int64_t layer = by_op.empty() ? by_order[i].layer : scoped.place.layer;
    if (layer < 0) continue;
    LayerPart part = scoped.place.part;
    if (part == LayerPart::kOther) part = by_order[i].part;
    if (part == LayerPart::kOther || label.part == LayerPart::kCommunication ||
        (part == LayerPart::kMlp && label.part == LayerPart::kExperts))
      part = label.part;
    LayerSums& sums = stacks[scoped.stack].layers[layer];
    sums.parts[static_cast<size_t>(part)] += times[i];
    if (sums.scope.empty()) sums.scope = scoped.scope;
  }
  // Any step repeats something. It is the model's layers only if it is much of the step, in even
  // parts.
  if (basis == "repeats" && !stacks.empty()) {
    const auto totals = Collect(stacks[""].layers, [](auto& each) { return each.second.Total(); });
    const double typical =
        Percentile(totals, 0.25).value_or(0) * static_cast<double>(totals.size());
    if (typical < kFirstStackShare * std::accumulate(times.begin(), times.end(), 0.0)) return {};
  }
  for (auto& [name, stack] : stacks) {
    std::tie(stack.samples, stack.basis) = std::pair(1, basis);
    stack.all_ms = std::accumulate(times.begin(), times.end(), 0.0);
    const double usual =
        Median(Collect(stack.layers, [](auto& each) { return each.second.Total(); })).value_or(0);
    for (auto& [number, layer] : stack.layers) {
      layer.slower = layer.Total() > usual * (1 + kLayerDifference / 2) ? 1 : 0;
      layer.faster = layer.Total() < usual * (1 - kLayerDifference / 2) ? 1 : 0;
    }
  }
  return stacks;
}

}  // namespace

double LayerSums::Total() const { return std::accumulate(parts.begin(), parts.end(), 0.0); }

void LayerSums::Add(const LayerSums& more) {
  for (size_t part = 0; part < kLayerParts; ++part) parts[part] += more.parts[part];
  slower += more.slower;
  faster += more.faster;
  if (scope.empty()) scope = more.scope;
}

void StackSums::Add(const StackSums& more) {
  samples += more.samples;
  all_ms += more.all_ms;
  basis = more.basis;
  for (const auto& [number, layer] : more.layers) layers[number].Add(layer);
}

std::map<std::string, StackSums> SumLayers(const Trace& trace, const TypicalSteps& steps) {
  const std::vector<Sample> samples = SamplesOf(trace, steps);
  const std::vector<ScopePlace> by_op = PlacesByScope(trace, samples);
  // Where only their order tells layers apart, a step with another count of them was misread.
  std::map<size_t, std::map<std::string, StackSums>> by_count;
  std::map<size_t, size_t> votes;
  for (const Sample& sample : samples) {
    for (const auto& [name, stack] : SumSample(trace, sample, by_op)) {
      const size_t count = by_op.empty() ? stack.layers.size() : 0;
      by_count[count][name].Add(stack);
      ++votes[count];
    }
  }
  return by_count[KeyOfLargest(votes)];
}

}  // namespace stepscope
