#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "analysis/serving/kinds.h"
#include "base/statistics.h"
#include "table/schema.h"

namespace stepscope {
namespace {

struct ServedRow {
  std::string_view host;
  std::string_view level;
  std::string_view model;
  double start = 0;
  double latency = 0;
  std::optional<double> device;
  std::optional<double> delay;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> padding;
};

const Schema<ServedRow>::Fields kServedFields{
    {"host", Unit::kText, &ServedRow::host, "The file's stem, or its rank."},
    {"model", Unit::kText, &ServedRow::model, "Its id, where the server records one."},
    {"start_ms", Unit::kMs, &ServedRow::start, "From the host's first event."},
    {"latency_ms", Unit::kMs, &ServedRow::latency, "Its length on the host."},
    {"device_ms", Unit::kMs, &ServedRow::device,
     "How long a device worked for it, or for its batch."},
    {"batching_delay_ms", Unit::kMs, &ServedRow::delay,
     "From joining a batch to the batch's start. For a batch, the longest."},
    {"batch_size", Unit::kInteger, &ServedRow::batch_size, "With padding."},
    {"padding", Unit::kInteger, &ServedRow::padding, "Empty places in the batch."}};
const Schema<ServedRow> kRequests{"requests", "One row for each request.", kServedFields};
const Schema<ServedRow> kBatches{"batches", "One row for each batch.", kServedFields};

using Group = std::tuple<std::string_view, std::string, std::optional<int64_t>>;
using GroupRow = std::pair<Group, std::vector<double>>;  // With its latencies.

using Row = const GroupRow&;
auto At(double share) {
  return [share](Row row) { return Percentile(row.second, share); };
}

const Schema<GroupRow> kLatency{
    "latency",
    "For each model, over all requests and then by batch size. Where a profile has no requests, "
    "its steady steps stand in, by kind.",
    {{"level", Unit::kText, [](Row r) { return std::get<0>(r.first); }, "request, batch or step."},
     {"model", Unit::kText, [](Row r) { return std::string_view(std::get<1>(r.first)); },
      "Its id, or the steps' kind."},
     {"batch_size", Unit::kInteger, [](Row r) { return std::get<2>(r.first); },
      "For a step, its requests. Null in the row for all sizes."},
     {"count", Unit::kInteger, [](Row r) { return r.second.size(); }, "How many."},
     {"mean_ms", Unit::kMs, [](Row r) { return Describe(r.second).mean; }, "Their mean latency."},
     {"p50_ms", Unit::kMs, At(0.5), "The latency that half of them do not exceed."},
     {"p75_ms", Unit::kMs, At(0.75), "The latency that 75% of them do not exceed."},
     {"p90_ms", Unit::kMs, At(0.9), "The latency that 90% of them do not exceed."},
     {"p99_ms", Unit::kMs, At(0.99), "The latency that 99% of them do not exceed."},
     {"p999_ms", Unit::kMs, At(0.999), "The latency that 99.9% of them do not exceed."}}};

struct Latencies {
  TableOf<kRequests> requests;
  TableOf<kBatches> batches;
  std::map<Group, std::vector<double>> groups;
  ServerSteps server;
  std::map<std::string, OpTotals> ops_by_kind;

  void Append(const ServedRow& row) {
    if (row.level == "request") requests.Append(row);
    if (row.level == "batch") batches.Append(row);
    const std::string model(row.model);
    groups[{row.level, model, std::nullopt}].push_back(row.latency);
    if (row.batch_size) groups[{row.level, model, row.batch_size}].push_back(row.latency);
  }
};

class Inference : public SummingAnalysis<Latencies> {
 public:
  using SummingAnalysis::SummingAnalysis;

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    const auto in_ms = [](std::optional<Picos> time) {
      return time ? std::optional(ToMs(*time)) : std::nullopt;
    };
    std::vector<ServedRow> served;
    for (const Served& each : trace.served) {
      const TimeRange time = trace.events.time(each.event);
      if (!selected.HasHostTime(time)) continue;
      served.push_back({trace.host, each.is_batch ? "batch" : "request", each.model,
                        ToMs(time.start - trace.extent.start), ToMs(time.duration()),
                        in_ms(each.device_time), in_ms(each.batching_delay), each.batch_size,
                        each.padding});
    }
    std::ranges::stable_sort(served, {}, &ServedRow::start);
    Summary summary;
    for (const ServedRow& row : served) summary.Append(row);
    if (!trace.served.empty()) return summary;
    for (const Step& step : trace.steps) {
      if (step.phase == Phase::kSteady && steps_.Keeps(step))
        summary.Append({.level = "step",
                        .model = step.kind,
                        .latency = ToMs(step.time.duration()),
                        .batch_size = step.batch.value_or(Batch()).requests});
    }
    summary.server = SumServerSteps(trace, steps_);
    for (const auto& [kind, sums] : summary.server.by_kind)
      summary.ops_by_kind[kind] = {trace, steps_.OfKind(kind), {.peaks = peaks_}};
    return summary;
  }

  void Finish(Result& result) {
    std::vector<GroupRow> rows(merged_.groups.begin(), merged_.groups.end());
    std::ranges::stable_partition(rows, [](Row r) { return std::get<0>(r.first) == "request"; });
    result.caveats.Add(
        "no-requests",
        steps_.Absence("The profile has no step of vLLM, SGLang or TensorRT-LLM, and no request of "
                       "TensorFlow Serving, which needs "
                       "host_tracer_level 2. With another server, mark each request as a step."),
        merged_.requests.rows() + merged_.batches.rows() + merged_.server.by_kind.size() == 0 ? 1
                                                                                              : 0);
    result.tables = {
        kLatency.Fill(rows), std::move(merged_.requests), std::move(merged_.batches),
        KindsTable(merged_.server,
                   [&](const std::string& kind) { return Find(merged_.ops_by_kind, kind); }),
        SizesTable(merged_.server)};
    OpTotals all;
    for (const auto& [kind, ops] : merged_.ops_by_kind) all.Add(ops);
    if (merged_.ops_by_kind.empty()) return;
    WarnIfUncosted(all, result.caveats);
    WarnIfNoPeaks(all, result.caveats);
  }

 private:
  PeakFinder peaks_{request_};
};

}  // namespace

Command DeclareInference() {
  return {.name = "inference",
          .summary = "A server's throughput and latency: by kind of step, batch size and request.",
          .options = {kPeakFlopsOption, kPeakBandwidthOption},
          .tables = {kLatency.spec(), kRequests.spec(), kBatches.spec(), KindsSpec(), SizesSpec()},
          .work = Start<Inference>,
          .reads = WithArguments,
          .screen = {.defaults = {{"top", "30"}}, .preferred = {"kinds", "sizes"}},
          // The steps of a training job have a latency too.
          .contents = {[](const Result& result) { return HasRows(result, kLatency.spec()); }}};
}

}  // namespace stepscope
