#include <fmt/core.h>

#include "analysis/analysis.h"
#include "analysis/common/rows.h"
#include "analysis/ops/layer_times.h"
#include "base/statistics.h"

namespace stepscope {
namespace {

constexpr size_t kMostKinds = 8;

struct StackKey {
  std::string kind;
  std::string host;
  std::string stack;
  auto operator<=>(const StackKey&) const = default;
};

struct LayerRow : StackKey {
  int64_t layer = 0;
  std::string_view scope;
  std::array<double, kLayerParts> parts{};
  double self = 0;
  double ratio = 0;
  std::string differs;
};

struct StackRow : StackKey {
  size_t layers = 0;
  std::string_view basis;
  double median = 0;
  double total = 0;
  double share = 0;
  int64_t differing = 0;
};

constexpr std::string_view kKindMeaning = "The kind of step. Null in a capture without steps.";
constexpr std::string_view kStageMeaning =
    "In a pipeline, the host whose stage this is. Otherwise null, and times are means over hosts.";
constexpr std::string_view kStackMeaning =
    "The name that the layers' scopes share. A model may have several stacks.";

auto PartTime(LayerPart part) {
  return [part](const LayerRow& row) { return row.parts[static_cast<size_t>(part)]; };
}

const Schema<LayerRow> kLayers{
    "layers",
    "One row for each kind of step and repeated layer. Times are for one device in the mean steady "
    "step, forward and backward together, and the parts add up to self_ms.",
    {{"kind", Unit::kText, &LayerRow::kind, kKindMeaning},
     {"host", Unit::kText, &LayerRow::host, kStageMeaning},
     {"stack", Unit::kText, &LayerRow::stack, kStackMeaning, kDetail},
     {"layer", Unit::kInteger, &LayerRow::layer, "Its number, from 0."},
     {"scope", Unit::kText, &LayerRow::scope, "Its name in the scopes of `ops`."},
     {"self_ms", Unit::kMs, &LayerRow::self, "The time of its ops."},
     {"attention_ms", Unit::kMs, PartTime(LayerPart::kAttention),
      "Attention, with its projections."},
     {"mlp_ms", Unit::kMs, PartTime(LayerPart::kMlp), "The feed-forward network."},
     {"experts_ms", Unit::kMs, PartTime(LayerPart::kExperts),
      "A mixture of experts, with its router."},
     {"norm_ms", Unit::kMs, PartTime(LayerPart::kNorm), "The norms before or after those."},
     {"communication_ms", Unit::kMs, PartTime(LayerPart::kCommunication),
      "Collectives, whether or not compute hides them."},
     {"other_ms", Unit::kMs, PartTime(LayerPart::kOther), "The rest of its ops."},
     {"ratio", Unit::kNumber, &LayerRow::ratio, "self_ms over that of the median layer.", kDetail},
     {"differs", Unit::kText, &LayerRow::differs,
      "How it differs, if it is 15% off the median layer and that holds in most steps."}}};

const Schema<StackRow> kStacks{
    "stacks",
    "One row for each kind of step and stack of layers.",
    {{"kind", Unit::kText, &StackRow::kind, kKindMeaning},
     {"host", Unit::kText, &StackRow::host, kStageMeaning},
     {"stack", Unit::kText, &StackRow::stack, kStackMeaning},
     {"layers", Unit::kInteger, &StackRow::layers, "The number of layers."},
     {"basis", Unit::kText, &StackRow::basis,
      "What tells them apart: scopes, the attention that each has, or the repeats of their ops."},
     {"layer_ms", Unit::kMs, &StackRow::median, "The median layer."},
     {"total_ms", Unit::kMs, &StackRow::total, "All of them, in the mean step."},
     {"share", Unit::kFraction, &StackRow::share, "Their share of the step's op time."},
     {"differing", Unit::kInteger, &StackRow::differing, "How many differ from the rest."}}};

bool IsStage(const Trace& trace) {
  return std::ranges::any_of(trace.labels, [](const Label& label) {
    return IsAnyOf(label.collective_kind, {"send", "recv", "send-recv"});
  });
}

StackRow AddRows(const StackKey& key, const StackSums& stack, Table& table) {
  const auto median = [&](auto time_of) {
    return Median(Collect(ValuesOf(stack.layers), time_of)).value_or(0) / stack.samples;
  };
  StackRow whole{key, stack.layers.size(), stack.basis, median(&LayerSums::Total)};
  std::array<double, kLayerParts> usual{};
  for (size_t part = 0; part < kLayerParts; ++part)
    usual[part] = median([&](const LayerSums& layer) { return layer.parts[part]; });
  for (const auto& [number, sums] : stack.layers) {
    LayerRow row{key, number, sums.scope, sums.parts, sums.Total() / stack.samples};
    for (double& time : row.parts) time /= stack.samples;
    row.ratio = row.self / whole.median;
    const bool slower = row.ratio > 1;
    if (std::abs(row.ratio - 1) >= kLayerDifference &&
        2 * (slower ? sums.slower : sums.faster) > stack.samples) {
      const auto excess = [&](size_t part) {
        return (row.parts[part] - usual[part]) * (slower ? 1 : -1);
      };
      size_t most = 0;
      for (size_t part = 1; part < kLayerParts; ++part)
        most = excess(part) > excess(most) ? part : most;
      row.differs = fmt::format("{:+.0f}%", 100 * (row.ratio - 1));
      if (most != 0)
        row.differs += fmt::format(", most in {}", NameOf(static_cast<LayerPart>(most)));
      ++whole.differing;
    }
    whole.total += row.self;
    kLayers.Append(table, row);
  }
  whole.share = whole.total * stack.samples / stack.all_ms;
  return whole;
}

class Layers : public SummingAnalysis<std::map<StackKey, StackSums>> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    Summary summary;
    const std::string host = IsStage(trace) ? trace.host : "";
    for (const TypicalSteps& kind : ChooseKinds(trace, steps_, kMostKinds)) {
      for (auto& [name, stack] : SumLayers(trace, kind))
        summary[{kind.kind, host, name}] = std::move(stack);
    }
    return summary;
  }

  void Finish(Result& result) {
    auto stacks = KeyedRows(merged_);
    std::ranges::stable_sort(stacks, NaturalLess, [](const auto& each) { return each.key.host; });
    std::map<std::string, double> time_by_kind;
    for (const auto& stack : stacks) time_by_kind[stack.key.kind] += stack.all_ms;
    SortLargestFirst(stacks, [&](const auto& each) { return time_by_kind[each.key.kind]; });
    Table layers(*kLayers.spec());
    const std::vector<StackRow> rows =
        Collect(stacks, [&](const auto& stack) { return AddRows(stack.key, stack, layers); });
    result.tables = {std::move(layers), kStacks.Fill(rows)};
    result.caveats.Add(
        "no-layers",
        steps_.Absence("No repeated layers were found: no scopes are numbered, no attention "
                       "recurs, and no run of ops repeats."),
        rows.empty() ? 1 : 0);
    result.caveats.Add(
        "layers-inferred",
        "No scopes number the layers, so they are told apart by the order of their ops. Anything "
        "else that repeats within a step, such as a microbatch, counts as more layers.",
        std::ranges::count_if(rows, [](const StackRow& row) { return row.basis != "scopes"; }));
  }
};

}  // namespace

Command DeclareLayers() {
  return {.name = "layers",
          .summary = "The time of each repeated layer and its parts, and which layers differ.",
          .tables = {kLayers.spec(), kStacks.spec()},
          .work = Start<Layers>,
          .screen = {.tables = 2}};
}

}  // namespace stepscope
