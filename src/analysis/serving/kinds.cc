#include "analysis/serving/kinds.h"

#include <numeric>

#include "analysis/serving/token_times.h"
#include "base/statistics.h"

namespace stepscope {
namespace {

struct KindRow : StepSums {
  std::string_view kind;
  double all_time = 0;  // Of the steps of every kind.
  CostTotal cost;
  std::optional<double> uncosted;
  std::optional<double> roof;
  std::string_view bound;
};

using Row = const KindRow&;

double Sum(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// A step whose gap is unknown is given the mean one.
double TimeOf(const StepSums& sums) {
  return Sum(sums.durations) +
         Describe(sums.gaps).mean.value_or(0) * static_cast<double>(sums.durations.size());
}

std::optional<double> TokensPerSecond(Row row, double ms) {
  return row.tokens.size() == row.durations.size() ? Known(Sum(row.tokens) / (ms / 1e3))
                                                   : std::nullopt;
}

auto MeanOf(std::vector<double> StepSums::*values) {
  return [values](Row row) { return Describe(row.*values).mean; };
}
auto MedianOf(std::vector<double> StepSums::*values) {
  return [values](Row row) { return Median(row.*values); };
}
auto TailOf(std::vector<double> StepSums::*values) {
  return [values](Row row) { return Percentile(row.*values, 0.99); };
}

const Schema<KindRow>::Fields kSharedFields{
    {"kind", Unit::kText, &KindRow::kind, "prefill, decode or mixed."},
    {"steps", Unit::kInteger,
     [](Row r) { return std::lround(static_cast<double>(r.durations.size()) / r.hosts); },
     "The number of such steps on one rank."},
    {"requests", Unit::kNumber, MeanOf(&StepSums::requests), "The requests in the mean step."},
    {"tokens", Unit::kNumber, MeanOf(&StepSums::tokens), "The tokens that the mean step computes."},
    {"kv_tokens", Unit::kNumber, MeanOf(&StepSums::kv_tokens),
     "The tokens that the mean step attends to.", kDetail},
    {"step_ms", Unit::kMs, MedianOf(&StepSums::durations), "The median step."},
    {"p99_ms", Unit::kMs, TailOf(&StepSums::durations),
     "The length that 99% of the steps do not exceed.", kDetail},
    {"gap_ms", Unit::kMs, MeanOf(&StepSums::gaps),
     "The mean time until the next step, while requests are running."},
    {"tokens_per_s", Unit::kNumber, [](Row r) { return TokensPerSecond(r, TimeOf(r)); },
     "One rank's tokens in these steps, over their time and their gaps."},
    {"graph_fraction", Unit::kFraction,
     [](Row r) { return r.in_graphs / static_cast<double>(r.durations.size()); },
     "The share of the steps that replay CUDA graphs.", kDetail},
    {"padding_fraction", Unit::kFraction, [](Row r) { return r.padded_rows / r.graph_rows; },
     "The share of their graphs' rows that is padding. Without a capture trace, it may be more.",
     kDetail}};

const Schema<KindRow> kSizes{
    "sizes",
    "A server's steps by kind and size. The steps in a row are within a tenth of each other's "
    "tokens.",
    kSharedFields};

const Schema<KindRow> kKinds =
    Schema<KindRow>(
        "kinds",
        "One row for each kind of step of a language model's server, the most time first. Only "
        "steady "
        "steps count, if there are any.",
        kSharedFields,
        {{"share", Unit::kFraction, [](Row r) { return TimeOf(r) / r.all_time; },
          "These steps' share of the time of all steps, with gaps."},
         {"overall_tokens_per_s", Unit::kNumber,
          [](Row r) { return TokensPerSecond(r, r.all_time); },
          "One rank's tokens in these steps, over the time of the steps of all kinds.", kDetail},
         {"first_token_ms", Unit::kMs, MedianOf(&StepSums::first_tokens),
          "The median time from the start of a prompt's first step to its first token, where "
          "markers "
          "tell. A request also waits in the queue, which no profile shows."},
         {"token_interval_ms", Unit::kMs, MedianOf(&StepSums::intervals),
          "The median time between two tokens of a running request, with any prefills between "
          "them.",
          kDetail},
         {"token_interval_p99_ms", Unit::kMs, TailOf(&StepSums::intervals),
          "The time between two tokens that 99% of the steps do not exceed."},
         {"idle_ms", Unit::kMs, [](Row r) { return r.idle / r.hosts; },
          "All the time after these steps in which no request was running.", kDetail},
         {"flops", Unit::kFlops, [](Row r) { return r.cost.flops; },
          "The FLOPs of the mean step on one device.", kDetail},
         {"bytes", Unit::kBytes,
          [](Row r) { return r.cost.bytes ? r.cost.main_memory_bytes : NAN; },
          "Its memory traffic: mostly the weights and the KV cache, for a decode step.", kDetail},
         {"roof_ms", Unit::kMs, &KindRow::roof,
          "The least time of the mean step: its traffic over the memory bandwidth for decode, its "
          "FLOPs over the peak for prefill, and the larger for mixed."},
         {"roof_fraction", Unit::kFraction,
          [](Row r) { return r.roof.value_or(NAN) / Mean(r.durations); },
          "roof_ms as a share of the mean step."},
         {"roof_bound", Unit::kText, &KindRow::bound, "Which of the two it is: memory or compute.",
          kDetail},
         {"unknown_cost_fraction", Unit::kFraction, &KindRow::uncosted,
          "The share of op time whose cost is unknown. Above a half, no cost or roof is given.",
          kDetail}})
        .Indivisible();

void AddStep(const Step& step, const TokenTimes& times, StepSums& sums) {
  const auto add = [](std::vector<double>& values, auto value) {
    if (value) values.push_back(static_cast<double>(*value));
  };
  const Batch batch = step.batch.value_or(Batch());
  sums.hosts = 1;
  sums.durations.push_back(ToMs(step.time.duration()));
  if (step.gap) sums.gaps.push_back(ToMs(*step.gap));
  add(sums.first_tokens, times.first_token);
  add(sums.intervals, times.interval);
  add(sums.requests, batch.requests);
  add(sums.tokens, batch.tokens);
  add(sums.kv_tokens, batch.kv_tokens);
  sums.idle += ToMs(batch.idle_after);
  sums.in_graphs += batch.replays_graph ? 1 : 0;
  if (!batch.graph_size || !batch.tokens) return;
  sums.graph_rows += static_cast<double>(*batch.graph_size);
  sums.padded_rows += static_cast<double>(*batch.graph_size - *batch.tokens);
}

void AddRoof(const OpTotals& ops, KindRow& row) {
  row.uncosted = ops.UncostedShare();
  if (row.uncosted.value_or(1) > 0.5) return;
  row.cost = ops.StepCost();
  if (row.cost.compute_ms == 0 || ops.peaks().bandwidth == 0) return;
  const double memory = row.cost.main_memory_bytes / ops.peaks().bandwidth * 1e3;
  const bool by_memory =
      row.kind == kDecode || (row.kind != kPrefill && memory > row.cost.compute_ms);
  const double roof = by_memory ? memory : row.cost.compute_ms;
  if (roof > Mean(row.durations)) return;
  row.roof = roof;
  row.bound = by_memory ? "memory" : "compute";
}

}  // namespace

ServerSteps SumServerSteps(const Trace& trace, const StepFilter& filter) {
  const std::vector<TokenTimes> times = FindTokenTimes(trace).by_step;
  ServerSteps sums;
  if (times.empty()) return sums;
  for (std::vector<bool> left = filter.Kept(trace); std::ranges::count(left, true) > 0;) {
    const TypicalSteps typical = FindTypicalSteps(trace, left);
    for (size_t i = 0; i < left.size(); ++i) {
      const Step& step = trace.steps[i];
      left[i] = left[i] && step.kind != typical.kind;
      if (!typical.used[i]) continue;
      AddStep(step, times[i], sums.by_kind[typical.kind]);
      AddStep(step, times[i], sums.by_size[{typical.kind, SizeClassOf(step)}]);
    }
  }
  return sums;
}

const TableSpec* KindsSpec() { return kKinds.spec(); }
const TableSpec* SizesSpec() { return kSizes.spec(); }

Table KindsTable(const ServerSteps& steps,
                 const std::function<const OpTotals*(const std::string&)>& ops_of) {
  double all_time = 0;
  for (const auto& [kind, sums] : steps.by_kind) all_time += TimeOf(sums);
  std::vector<KindRow> rows;
  for (const auto& [kind, sums] : steps.by_kind) {
    KindRow& row = rows.emplace_back(KindRow{sums, kind, all_time});
    if (const OpTotals* ops = ops_of(kind)) AddRoof(*ops, row);
  }
  SortLargestFirst(rows, [](Row row) { return Sum(row.durations); });
  return kKinds.Fill(rows);
}

Table SizesTable(const ServerSteps& steps) {
  return kSizes.Fill(Collect(steps.by_size, [](const auto& entry) {
    return KindRow{entry.second, entry.first.first};
  }));
}

}  // namespace stepscope
