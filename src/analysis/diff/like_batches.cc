#include "analysis/diff/like_batches.h"

#include <fmt/core.h>

#include "base/statistics.h"

namespace stepscope {
namespace {

constexpr size_t kMostSizesOfKind = 24;
constexpr double kLikeContexts = 1.25;

double CountOf(const SizedSide* sized) { return static_cast<double>(sized->side.steps.size()); }

double MedianStep(const SizedSide* sized) {
  return Median(Collect(sized->side.steps, &TypicalStep::duration)).value_or(0);
}

std::optional<double> PerStep(const SizedSide* sized, double SizedSide::*sum) {
  return sized->*sum > 0 ? Known(sized->*sum / CountOf(sized)) : std::nullopt;
}

using Row = const LikeBatches&;
const Schema<LikeBatches> kSizes{
    "sizes",
    "For two servers, one row for each kind and size of step that both ran, the most time first.",
    {{"kind", Unit::kText, [](Row r) { return std::string_view(r.key.first); },
      "The kind of step."},
     {"tokens", Unit::kNumber, [](Row r) { return PerStep(r.before, &SizedSide::tokens); },
      "The tokens in the first capture's mean step. The second's are within a tenth."},
     {"before_ms", Unit::kMs, [](Row r) { return MedianStep(r.before); },
      "The first capture's median step."},
     {"after_ms", Unit::kMs, [](Row r) { return MedianStep(r.after); },
      "The second capture's median step."},
     {"change", Unit::kFraction,
      [](Row r) { return MedianStep(r.after) / MedianStep(r.before) - 1; }, "The relative change."},
     {"before_steps", Unit::kInteger, [](Row r) { return r.before->side.steps.size(); },
      "The first capture's steps, on all ranks."},
     {"after_steps", Unit::kInteger, [](Row r) { return r.after->side.steps.size(); },
      "The second capture's steps, on all ranks."},
     {"before_kv_tokens", Unit::kNumber,
      [](Row r) { return PerStep(r.before, &SizedSide::kv_tokens); },
      "The tokens that the first capture's mean step attends to."},
     {"after_kv_tokens", Unit::kNumber,
      [](Row r) { return PerStep(r.after, &SizedSide::kv_tokens); },
      "The same for the second capture."}}};

}  // namespace

SidesBySize SplitBySize(const Trace& trace, const StepFilter& filter) {
  if (trace.engine == Engine::kNone) return {};
  std::map<SizeKey, double> times;
  for (const Step& step : trace.steps) {
    if (filter.Keeps(step))
      times[{std::string(step.kind), SizeClassOf(step)}] += ToMs(step.time.duration());
  }
  std::vector<std::pair<SizeKey, double>> sizes(times.begin(), times.end());
  SortLargestFirst(sizes, &std::pair<SizeKey, double>::second);
  SidesBySize sides;
  std::map<std::string, size_t> kept;
  for (const auto& [key, time] : sizes) {
    if (++kept[key.first] > kMostSizesOfKind) continue;
    const StepFilter narrowed = filter.OfSize(key.first, key.second);
    SizedSide& sized = sides[key] = {{trace, narrowed}};
    const std::vector<bool> used = FindTypicalSteps(trace, narrowed.Kept(trace)).used;
    for (size_t i = 0; i < used.size(); ++i) {
      const Batch batch = used[i] ? trace.steps[i].batch.value_or(Batch()) : Batch();
      sized.tokens += static_cast<double>(batch.tokens.value_or(0));
      sized.kv_tokens += static_cast<double>(batch.kv_tokens.value_or(0));
    }
  }
  return sides;
}

std::string LikeBatches::Text() const {
  const std::optional<double> tokens = PerStep(before, &SizedSide::tokens);
  return tokens ? fmt::format("{} steps of about {:.0f} tokens", key.first, *tokens)
                : key.first + " steps";
}

bool LikeBatches::ContextsDiffer() const {
  const double ratio = PerStep(after, &SizedSide::kv_tokens).value_or(NAN) /
                       PerStep(before, &SizedSide::kv_tokens).value_or(NAN);
  return ratio > kLikeContexts || ratio < 1 / kLikeContexts;
}

std::vector<LikeBatches> PairBySize(SidesBySize& before, SidesBySize& after) {
  std::vector<LikeBatches> pairs;
  for (auto& [key, sized] : before) {
    if (const auto other = after.find(key); other != after.end())
      pairs.push_back({key, &sized, &other->second});
  }
  SortLargestFirst(pairs, [](Row pair) {
    return std::min(CountOf(pair.before), CountOf(pair.after)) * MedianStep(pair.before);
  });
  return pairs;
}

const TableSpec* LikeBatchesSpec() { return kSizes.spec(); }
Table LikeBatchesTable(const std::vector<LikeBatches>& pairs) { return kSizes.Fill(pairs); }

}  // namespace stepscope
