#include <algorithm>
#include <map>

#include "analysis/analysis.h"
#include "base/statistics.h"
#include "table/schema.h"

namespace stepscope {
namespace {

struct ServedRow {
  std::string host;
  std::string_view level;
  std::string model;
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

struct GroupRow {
  std::tuple<std::string_view, std::string, std::optional<int64_t>> key;
  std::vector<double> latencies;
};

using Row = const GroupRow&;
auto At(double share) {
  return [share](Row row) { return Percentile(row.latencies, share); };
}

const Schema<GroupRow> kLatency{
    "latency",
    "For each model, over all requests and then by batch size. Where a profile has no requests, "
    "its steady steps stand in, by kind.",
    {{"level", Unit::kText, [](Row r) { return std::get<0>(r.key); }, "request, batch or step."},
     {"model", Unit::kText, [](Row r) { return std::string_view(std::get<1>(r.key)); },
      "Its id, or the steps' kind."},
     {"batch_size", Unit::kInteger, [](Row r) { return std::get<2>(r.key); },
      "Null in the row for all sizes."},
     {"count", Unit::kInteger, [](Row r) { return r.latencies.size(); }, "How many."},
     {"mean_ms", Unit::kMs, [](Row r) { return Describe(r.latencies).mean; },
      "Their mean latency."},
     {"p50_ms", Unit::kMs, At(0.5), "The latency that half of them do not exceed."},
     {"p75_ms", Unit::kMs, At(0.75), "Likewise."},
     {"p90_ms", Unit::kMs, At(0.9), "Likewise."},
     {"p99_ms", Unit::kMs, At(0.99), "Likewise."},
     {"p999_ms", Unit::kMs, At(0.999), "Likewise, for 99.9%."}}};

class Inference {
 public:
  using Summary = std::vector<ServedRow>;

  explicit Inference(const Request& request) : steps_(request) {}

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    const auto in_ms = [](std::optional<Picos> time) {
      return time ? std::optional(ToMs(*time)) : std::nullopt;
    };
    Summary served;
    for (const Served& each : trace.served) {
      const TimeRange time = trace.events.time(each.event);
      if (!selected.HasHostTime(time)) continue;
      served.push_back({trace.host, each.is_batch ? "batch" : "request", each.model,
                        ToMs(time.start - trace.extent.start), ToMs(time.duration()),
                        in_ms(each.device_time), in_ms(each.batching_delay), each.batch_size,
                        each.padding});
    }
    std::stable_sort(served.begin(), served.end(),
                     [](auto& a, auto& b) { return a.start < b.start; });
    if (!trace.served.empty()) return served;
    for (const Step& step : trace.steps) {
      if (step.phase == Phase::kSteady && steps_.Keeps(step))
        served.push_back({.level = "step",
                          .model = std::string(step.kind),
                          .latency = ToMs(step.time.duration())});
    }
    return served;
  }

  void Merge(const Summary& host) {
    for (const ServedRow& row : host) {
      if (row.level == "request") kRequests.Append(requests_, row);
      if (row.level == "batch") kBatches.Append(batches_, row);
      groups_[{row.level, row.model, std::nullopt}].push_back(row.latency);
      if (row.batch_size) groups_[{row.level, row.model, row.batch_size}].push_back(row.latency);
    }
  }

  void Finish(Result& result) {
    std::vector<GroupRow> rows;
    rows.reserve(groups_.size());
    for (auto& [key, latencies] : groups_) rows.push_back({key, std::move(latencies)});
    std::stable_partition(rows.begin(), rows.end(),
                          [](Row r) { return std::get<0>(r.key) == "request"; });
    result.caveats.Add(
        "no-requests",
        steps_.Absence("No request of TensorFlow Serving is in the profile; they need "
                       "host_tracer_level 2. With another server, mark each request as a step."),
        requests_.rows() + batches_.rows() == 0 ? 1 : 0);
    result.tables = {kLatency.Fill(rows), std::move(requests_), std::move(batches_)};
  }

 private:
  StepFilter steps_;
  std::map<decltype(GroupRow::key), std::vector<double>> groups_;
  Table requests_{*kRequests.spec()};
  Table batches_{*kBatches.spec()};
};

}  // namespace

Command DeclareInference() {
  return {.name = "inference",
          .summary = "Latency percentiles by request and by batch.",
          .tables = {kLatency.spec(), kRequests.spec(), kBatches.spec()},
          .work = Start<Inference>,
          .reads = WithArguments};
}

}  // namespace stepscope
